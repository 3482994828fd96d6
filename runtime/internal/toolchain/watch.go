//go:build unix

package toolchain

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A watchList holds what a plan was made from. Comparing it costs one stat a path, and needs
// neither a goroutine nor one of the owner's inotify watches.
type watchList map[string]watch

type watch struct {
	stamp stamp
	// read means that the plan depends on the path itself, and missing lists absent paths directly in it.
	read    bool
	missing []string
}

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
	missing := ""
	for filepath.IsAbs(path) {
		entry, watched := w[path]
		if !watched {
			entry.stamp = stampOf(path)
		}
		if entry.stamp == (stamp{}) && path != "/" {
			missing, path = path, filepath.Dir(path)
			continue
		}
		if missing == "" {
			entry.read = true
		} else if !slices.Contains(entry.missing, missing) {
			entry.missing = append(entry.missing, missing)
		}
		w[path] = entry
		return
	}
}

// changed overlooks other changes in a directory that is watched only for what it lacks. The home,
// the folder and /tmp are often such, and change all the time.
func (w watchList) changed() bool {
	appeared := func(path string) bool { return stampOf(path) != stamp{} }
	for path, entry := range w {
		if stampOf(path) != entry.stamp && (entry.read || slices.ContainsFunc(entry.missing, appeared)) {
			return true
		}
	}
	return false
}
