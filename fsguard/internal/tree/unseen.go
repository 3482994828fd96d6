//go:build linux

package tree

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// seenVersions tells which of the owner's saves a running command cannot be known to have
// seen. A formatter reads a file and writes it later, and the kernel does not say when a
// cached file is read. So a command is taken to have the version from its start, unless
// its own read of a later one came as a request.
type seenVersions struct {
	// since is when the oldest running command began, or 0 if none runs.
	since int64
	// read holds the versions since then that commands have read.
	read map[reading]struct{}
	// landed holds the versions since then that the agent has committed, each with the
	// time of the owner's last save before it.
	landed map[history.Identity]int64
}

type reading struct {
	version history.Identity
	mark    uint64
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

func (s *seenVersions) noteLanded(outcome history.Outcome) {
	if s.since == 0 || outcome.Status != history.Applied && outcome.Status != history.Overwrote {
		return
	}
	saved, isAgents := s.landed[outcome.Before]
	if !isAgents && outcome.Status == history.Applied {
		saved = outcome.Before.Mtime
	}
	if s.landed == nil {
		s.landed = map[history.Identity]int64{}
	}
	s.landed[outcome.After] = saved
}

// IsRecentLocked reports whether a file with that ctime has changed while a command ran.
func (t *Tree) IsRecentLocked(ctime int64) bool { return t.seen.since != 0 && ctime >= t.seen.since }

// NoteReaderLocked says that a process has read a recent version of a file.
func (t *Tree) NoteReaderLocked(version history.Identity, reader Caller) {
	if t.seen.read == nil {
		t.seen.read = map[reading]struct{}{}
	}
	t.seen.read[reading{version, reader.Mark}] = struct{}{}
}

// missed reports whether the folder's file holds a save from after a command began,
// which none of its processes has read.
func (s *seenVersions) missed(stat *unix.Stat_t, began int64, mark uint64) bool {
	version := history.Identify(stat)
	saved, isAgents := s.landed[version]
	if !isAgents {
		saved = stat.Ctim.Nano()
	}
	// A time in the future comes from another machine's clock, and says nothing.
	if saved < began || saved > time.Now().UnixNano() || stat.Size == 0 {
		return false
	}
	_, read := s.read[reading{version, mark}]
	return !read
}

// OverwritesLocked follows a Put by which a command destroys what path holds. If that
// is a save that the command missed, the base becomes one that matches no file, so that
// the commit finds a conflict.
func (c *Change) OverwritesLocked(path string) {
	t, e := c.t, c.batch[path]
	if t.seen.since == 0 || e == nil || !IsRegular(e.Base.Mode) || !t.Conventions.Mergeable(path) {
		return
	}
	authors := t.Delta.Acting()
	if len(authors) == 0 || authors[0].Status != delta.Running || t.Delta.Claimed(path) {
		return
	}
	stat, err := t.Folder.Lstat(path)
	// If the base is another version, the commit sees the save by itself.
	if err != nil || history.Identify(&stat) != e.Base {
		return
	}
	if t.seen.missed(&stat, authors[0].Time.UnixNano(), t.caller.Mark) {
		e.Base, e.BaseFile = history.Identity{Mode: e.Base.Mode}, nil
	}
}
