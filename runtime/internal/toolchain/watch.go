//go:build unix

package toolchain

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A watchList holds what a plan was made from. Comparing it costs one stat a path, and needs
// neither a goroutine nor one of the owner's inotify watches.
type watchList map[string]stamp

// A stamp changes with a file's content or a directory's entries, and when a link leads elsewhere.
// That of an absent path is zero.
type stamp struct {
	inode   uint64
	changed unix.Timespec
}

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return stamp{}
	}
	return stamp{inode: stat.Ino, changed: stat.Ctim}
}

// Inode tells a file from one that has replaced it. It is 0 for an absent one.
func Inode(path string) uint64 { return stampOf(path).inode }

// add watches a path, and is called before reading it. Absent paths share the watch of the
// nearest directory above them.
func (w watchList) add(path string) {
	for filepath.IsAbs(path) {
		if _, watched := w[path]; watched {
			return
		}
		now := stampOf(path)
		if now != (stamp{}) || path == "/" {
			w[path] = now
			return
		}
		path = filepath.Dir(path)
	}
}

func (w watchList) changed() bool {
	for path, before := range w {
		if stampOf(path) != before {
			return true
		}
	}
	return false
}
