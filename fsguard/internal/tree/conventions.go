package tree

import "io"

// Conventions tells a Tree how the programs that keep state in the folder treat
// their files. All methods but Amend run under the tree's locks, so they may use
// only [Tree.Bare] and [Tree.Level].
type Conventions interface {
	// LockTarget reports whether path is a lock file, and for which file.
	LockTarget(path string) (target string, ok bool)
	// Mergeable reports whether two edits of path may be merged line by line. A file that
	// may not is guarded by its lock file instead.
	Mergeable(path string) bool
	// Filters reports, by name alone, whether Filter might replace a file's content.
	// It is asked on every lookup, so it must be quick.
	Filters(path string) bool
	// Filter returns what the agent reads in place of the folder's file, or nil if
	// it reads the file itself.
	Filter(path string, content io.Reader, size int64) []byte
	// Amend returns what a lock file must hold before the agent renames it over its
	// target, or nil to leave it as it is. No lock is held.
	Amend(lockPath string) []byte
}
