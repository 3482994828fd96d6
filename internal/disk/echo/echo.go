// Package echo makes inotify fire on a FUSE mount for changes that did not come through it.
//
// The kernel raises an event only when a system call succeeds, and gives a FUSE server
// no way to raise one. So one thread in the sandbox, the [Player], repeats each change
// as a system call: an echo. The server knows that thread by the ID in its requests,
// and answers them with success without changing anything.
//
// The thread proves itself once, by looking up a secret name, the key. No command can
// share its ID, so no command's write is ever taken for an echo.
package echo

// Op is the kind of an echo.
type Op uint8

// The kinds of echo, with the events that each raises.
const (
	Create Op = iota + 1 // IN_CREATE
	Modify               // IN_MODIFY, and IN_CLOSE_WRITE if the file is writable
	Attrib               // IN_ATTRIB
	Delete               // IN_DELETE and IN_DELETE_SELF
	Rename               // IN_MOVED_FROM, IN_MOVED_TO and IN_MOVE_SELF
)

// Step is one echo. Its paths are relative to the mount.
type Step struct {
	Key      string
	Op       Op
	Path, To string
	IsDir    bool
}

// Source is the mount's server, which knows what has changed.
type Source interface {
	// Listen says whether any process might be watching. While none is, nothing is recorded.
	Listen(on bool)
	// Ready receives a value after a change has been recorded.
	Ready() <-chan struct{}
	// Pending reports whether Next may have a step.
	Pending() bool
	// Next prepares the server for the next step, which must be played before the
	// next call. It reports false if there is none.
	Next() (Step, bool)
}
