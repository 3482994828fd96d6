//go:build linux

package tree

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
)

// seenVersions tells which of the owner's saves the running commands cannot have seen.
// A formatter reads a file and writes it later, and the kernel does not say when a
// cached file is read. But the first read after a save does come as a request.
type seenVersions struct {
	// since is when the oldest running command began, or 0 if none runs.
	since int64
	// known holds the versions since then that the agent has read or made.
	known map[history.Identity]struct{}
}

// RunningSince says when the oldest running command began. Zero means that none runs.
func (tx *Tx) RunningSince(began time.Time) {
	t := tx.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if began.IsZero() || t.Exclusive {
		t.seen = seenVersions{}
	} else {
		t.seen.since = began.UnixNano()
	}
}

func (s *seenVersions) add(version history.Identity) {
	if s.since == 0 {
		return
	}
	if s.known == nil {
		s.known = map[history.Identity]struct{}{}
	}
	s.known[version] = struct{}{}
}

// NoteReadLocked says that a command has read a version of a file, which has that ctime.
func (t *Tree) NoteReadLocked(version history.Identity, ctime int64) {
	if ctime >= t.seen.since {
		t.seen.add(version)
	}
}

// missed reports whether the folder's file was saved while a command ran, and not read since.
func (s *seenVersions) missed(stat *unix.Stat_t) bool {
	saved := stat.Ctim.Nano()
	// A time in the future comes from another machine's clock, and says nothing.
	if s.since == 0 || saved < s.since || saved > time.Now().UnixNano() || stat.Size == 0 {
		return false
	}
	_, known := s.known[history.Identify(stat)]
	return !known
}

// OverwritesLocked follows a Put by which a command destroys what path holds. If that
// is a save that the command missed, the base becomes one that matches no file, so that
// the commit finds a conflict.
func (c *Change) OverwritesLocked(path string) {
	t, e := c.t, c.batch[path]
	isFirstChange := e != nil && t.Delta.Get(path) == nil
	if t.seen.since == 0 || !isFirstChange || !IsRegular(e.Base.Mode) || !t.Conventions.Mergeable(path) {
		return
	}
	stat, err := t.Folder.Lstat(path)
	if err == nil && t.seen.missed(&stat) {
		e.Base, e.BaseFile = history.Identity{Mode: e.Base.Mode}, nil
	}
}
