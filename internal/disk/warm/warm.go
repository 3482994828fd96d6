// Package warm fills the kernel's caches of a FUSE mount before a command needs them.
//
// The first git status looks every tracked file up, at the cost of a request each, while
// one listing describes a whole directory. A FUSE server cannot offer a listing unasked,
// and must not use its own mount. So it names the directories, and the sandbox's helper
// lists them. No file is opened.
package warm

// MaxEntries is about the most that is listed of one directory.
const MaxEntries = 4096

// Step is a directory to list, relative to the mount.
type Step struct {
	Dir string
	// Names are then looked up in it, so that the kernel remembers even those that are missing.
	Names []string
}

// Source is the mount's server. One goroutine uses it.
type Source interface {
	// Next returns a few milliseconds' work for an idle sandbox, and whether to ask again.
	Next() (steps []Step, more bool)
	// Wanted receives a value when Urgent should be called.
	Wanted() <-chan struct{}
	// Urgent returns the listings for which a command is waiting.
	Urgent() []Step
	// Done follows the listing of what Next or Urgent returned.
	Done()
}
