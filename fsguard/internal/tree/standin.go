//go:build linux

package tree

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

// standInInode sets a stand-in's inode number apart from that of its directory.
const standInInode = 1 << 60

// standIn returns the file that the conventions supply where the folder has
// none, and describes it. The content is nil if there is none. It needs no lock.
func (t *Tree) standIn(path string) (content []byte, stat unix.Stat_t) {
	supplier, ok := t.Conventions.(standIns)
	if !ok {
		return nil, stat
	}
	content = supplier.StandIn(path)
	if content == nil {
		return nil, stat
	}
	dir, _ := delta.Split(path)
	parent, err := t.Folder.Lstat(dir)
	if err != nil {
		return nil, stat
	}
	stat = unix.Stat_t{Dev: parent.Dev, Ino: parent.Ino | standInInode, Mode: unix.S_IFREG | 0o444, Nlink: 1}
	stat.Size = int64(len(content))
	stat.Atim, stat.Mtim, stat.Ctim = t.opened, t.opened, t.opened
	return content, stat
}

// standIns is implemented by Conventions that add files to the agent's view.
type standIns interface {
	// StandIn returns the content of a read-only, unlisted file that the agent finds at
	// a path where the folder has none, or nil. It is asked on every failed lookup.
	StandIn(path string) []byte
}
