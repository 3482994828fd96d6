//go:build linux

package history

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	sidecarSuffixes    = []string{"-wal", "-shm", "-journal", ".wal"}
	databaseExtensions = []string{".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".bolt"}
)

// guardDatabases refuses a database, with its sidecars, that a host process has
// open: that process would go on writing to a file that has left the folder. It
// also refuses to pair one side's database with the other side's log. It returns
// how many databases it refused.
func (j *judge) guardDatabases() (refused int) {
	groups := map[string][]*entry{}
	for _, e := range j.record.entries {
		if !e.installs() && !e.displaces() {
			continue
		}
		main := e.path()
		for _, suffix := range sidecarSuffixes {
			main = strings.TrimSuffix(main, suffix)
		}
		groups[main] = append(groups[main], e)
	}
	for main, entries := range groups {
		file := File{j.folder, main}
		var now Identity
		if e := j.byPath[main]; e != nil {
			now = e.Before
		} else {
			now, _ = file.identify()
		}
		if !now.isRegular() || !isDatabase(file, now.Size) {
			continue
		}
		reason := ""
		hasSidecar := len(entries) > 1 || entries[0].path() != main
		if file.hasWriter() || isLocked(file) {
			reason = fmt.Sprintf("a process on the host has the database %q open", main)
		} else if hasSidecar && slices.ContainsFunc(entries, func(e *entry) bool { return e.Status == Overwrote }) {
			reason = fmt.Sprintf("the database %q has changed in the folder", main)
		}
		if reason != "" {
			refused++
			refuseAll(entries, reason)
		}
		for _, e := range entries {
			e.Guarded = true
		}
	}
	return refused
}

func isDatabase(f File, size int64) bool {
	if slices.Contains(databaseExtensions, path.Ext(f.Path)) {
		return true
	}
	const magic, smallestPage = "SQLite format 3\x00", 512
	if size == 0 || size%smallestPage != 0 {
		return false
	}
	file, err := f.open()
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}

// isLocked finds a read-only SQLite connection, and works where leases do not.
func isLocked(f File) bool {
	file, err := f.open()
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
