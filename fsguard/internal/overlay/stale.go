//go:build linux

package overlay

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
)

// sightings tells which of the owner's saves the running commands cannot have seen.
// A formatter reads a file and writes it later, and the kernel does not say when a
// cached file is read. But the first read after a save does come as a request.
type sightings struct {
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
		t.sightings = sightings{}
	} else {
		t.sightings.since = began.UnixNano()
	}
}

func (s *sightings) add(version history.Identity) {
	if s.since == 0 {
		return
	}
	if s.known == nil {
		s.known = map[history.Identity]struct{}{}
	}
	s.known[version] = struct{}{}
}

func (s *sightings) read(v version) {
	if v.ctime >= s.since {
		s.add(history.Identity{Mode: v.mode, Ino: v.backing, Size: v.size, Mtime: v.mtime})
	}
}

// missed reports whether the folder's file was saved while a command ran, and not read since.
func (s *sightings) missed(stat *unix.Stat_t) bool {
	saved := stat.Ctim.Nano()
	// A time in the future comes from another machine's clock, and says nothing.
	if s.since == 0 || saved < s.since || saved > time.Now().UnixNano() || stat.Size == 0 {
		return false
	}
	_, known := s.known[history.Identify(stat)]
	return !known
}

// overwrites follows a put by which a command destroys what path holds. If that is
// a save that it missed, the base becomes one that matches no file, so that the
// commit finds a conflict. Git's files have their locks instead.
func (c *change) overwrites(path string) {
	t, e := c.t, c.batch[path]
	if _, inGit := GitDir(path); inGit || t.sightings.since == 0 || e == nil || !IsRegular(e.Base.Mode) || t.Delta.Get(path) != nil {
		return
	}
	if stat, err := t.Folder.Lstat(path); err == nil && t.sightings.missed(&stat) {
		e.Base, e.BaseFile = history.Identity{Mode: e.Base.Mode}, nil
	}
}
