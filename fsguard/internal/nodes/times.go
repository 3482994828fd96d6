//go:build linux

package nodes

import (
	"time"

	"golang.org/x/sys/unix"
)

// times holds what commands did to a node's times that leaves no trace in the delta, such
// as a rename, or making a directory and removing it again. It lasts as long as the node.
type times struct {
	// changed is the least change time to report, and emptied when a directory last lost a name.
	changed, emptied int64
	// accessed is the access time that a directory was given, if any.
	accessed *unix.Timespec
}

// noteChange follows a change to the node itself. N may be nil.
func (n *node) noteChange() {
	if n != nil {
		n.note().times.changed = time.Now().UnixNano()
	}
}

// noteRemoval follows a directory's loss of a name. N may be nil.
func (n *node) noteRemoval() {
	if n != nil {
		n.noteChange()
		n.rare.times.emptied = n.rare.times.changed
	}
}

// noteUpdate follows the setting of a directory's attributes.
func (n *node) noteUpdate(u *Update) {
	n.noteChange()
	if u.Mtime.Nsec != unix.UTIME_OMIT {
		n.rare.times.emptied = 0
	}
	switch u.Atime.Nsec {
	case unix.UTIME_OMIT:
	case unix.UTIME_NOW:
		n.rare.times.accessed = new(unix.NsecToTimespec(n.rare.times.changed))
	default:
		n.rare.times.accessed = new(u.Atime)
	}
}

// overlay adds the times to the tree's stat, except where that knows of something later.
func (t *times) overlay(stat *unix.Stat_t) {
	if t.emptied != 0 && t.emptied > stat.Ctim.Nano() {
		stat.Mtim = unix.NsecToTimespec(t.emptied)
	}
	if t.changed != 0 && t.changed > stat.Ctim.Nano() {
		stat.Ctim = unix.NsecToTimespec(t.changed)
	}
	if t.accessed != nil {
		stat.Atim = *t.accessed
	}
}
