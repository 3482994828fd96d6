//go:build linux

package guard

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

var (
	sidecarSuffixes    = []string{"-wal", "-shm", "-journal", ".wal"}
	databaseExtensions = []string{".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".bolt"}
)

// guardDatabases refuses a database, with its sidecars, that a host process has
// open: that process would go on writing to a file that has left the folder. It
// also refuses to pair one side's database with the other side's log.
func guardDatabases(folder *beneath.Root, changes []Change) {
	groups := map[string][]*Change{}
	for i := range changes {
		if c := &changes[i]; c.movesFile() {
			main := withoutSidecarSuffix(c.Path)
			groups[main] = append(groups[main], c)
		}
	}
	for main, group := range groups {
		hasSidecar := len(group) > 1 || group[0].Path != main
		mode, size := group[0].Before, group[0].Size
		if hasSidecar {
			stat, _ := folder.Lstat(main) // an absent file has mode 0
			mode, size = stat.Mode, stat.Size
		}
		if mode&unix.S_IFMT != unix.S_IFREG || !isDatabase(folder, main, size) {
			continue
		}
		clashes := slices.ContainsFunc(group, func(c *Change) bool { return c.Verdict == Overwrite })
		if isInUse(folder, main) {
			refuseAll(group, fmt.Sprintf("a process on the host has the database %q open", main))
		} else if hasSidecar && clashes {
			refuseAll(group, fmt.Sprintf("the database %q has changed in the folder", main))
		}
		for _, c := range group {
			c.Exact = true
		}
	}
}

// isInUse reports whether a host process has a database open, or wrote to it while it was waited
// for. The changes were judged before that wait, so they know nothing of such a write.
func isInUse(folder *beneath.Root, main string) bool {
	before := stampsOf(folder, main)
	return isLocked(folder, main) || folder.HasWriter(main) || !slices.Equal(before, stampsOf(folder, main))
}

// stamp tells one version of a file from another. It is zero for an absent file.
type stamp struct {
	inode       uint64
	size, mtime int64
}

// stampsOf returns those of a database and its sidecars.
func stampsOf(folder *beneath.Root, main string) (stamps []stamp) {
	for _, suffix := range append([]string{""}, sidecarSuffixes...) {
		stat, _ := folder.Lstat(main + suffix)
		stamps = append(stamps, stamp{stat.Ino, stat.Size, stat.Mtim.Nano()})
	}
	return stamps
}

func withoutSidecarSuffix(name string) string {
	for _, suffix := range sidecarSuffixes {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

func isDatabase(folder *beneath.Root, name string, size int64) bool {
	if slices.Contains(databaseExtensions, path.Ext(name)) {
		return true
	}
	const magic, smallestPage = "SQLite format 3\x00", 512
	if size == 0 || size%smallestPage != 0 {
		return false
	}
	file, err := folder.OpenFile(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}

// isLocked finds a read-only SQLite connection, and works where leases do not.
func isLocked(folder *beneath.Root, name string) bool {
	file, err := folder.OpenFile(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock)
	return err == nil && lock.Type != unix.F_UNLCK
}
