//go:build linux

package history

import (
	"time"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// expireLocked drops what is over the limits. Each commit is visited at most
// twice in its life, so the cost per commit does not grow with the history.
// A failure only leaves more kept than was asked, and is met again next time.
func (s *Store) expireLocked() {
	h := &s.head
	latest := h.Next - 1
	cutoff := time.Now().Add(-s.options.MaxAge)
	h.Stripped = max(h.Stripped, h.First)
	for ; h.Bytes > s.options.MaxBytes && h.Stripped < latest; h.Stripped++ {
		if s.stripIgnored(h.Stripped) != nil {
			return
		}
	}
	for h.First < latest && (h.Bytes > s.options.MaxBytes || h.Oldest <= cutoff.Unix()) {
		rec, err := readRecord(s.inCommit(h.First, recordFile), true)
		switch {
		case gone(err):
			err = s.salvage(h.First, File{s.commits, commitID(h.First)})
		case err == nil && h.Bytes <= s.options.MaxBytes && rec.Time.After(cutoff):
			h.Oldest = rec.Time.Unix()
			return
		case err == nil:
			err = s.drop(rec)
		}
		if err != nil {
			return
		}
		h.First++
	}
}

func (s *Store) stripIgnored(seq uint64) error {
	rec, err := readRecord(s.inCommit(seq, recordFile), false)
	if err == nil && rec.IgnoredBytes > 0 {
		rec, err = readRecord(s.inCommit(seq, recordFile), true)
	}
	if gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, e := range rec.entries {
		if e.Ignored {
			if err := s.dropSlot(seq, e); err != nil {
				return err
			}
		}
	}
	s.head.Bytes -= rec.IgnoredBytes
	return nil
}

func (s *Store) drop(rec *record) error {
	for _, e := range rec.entries {
		if err := s.dropSlot(rec.Seq, e); err != nil {
			return err
		}
	}
	if err := s.commits.RemoveAll(commitID(rec.Seq)); err != nil {
		return err
	}
	s.head.Bytes -= rec.Bytes
	if rec.Seq < s.head.Stripped {
		s.head.Bytes += rec.IgnoredBytes
	}
	return nil
}

// dropSlot deletes a displaced file, unless a save reached it after it left the
// folder: an editor had found it by name just before, and opened it just after.
func (s *Store) dropSlot(seq uint64, e *entry) error {
	if !e.displaces() {
		return nil
	}
	slot := s.inCommit(seq, e.slot)
	stat, err := slot.Root.Lstat(slot.Path)
	if beneath.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if e.Status != Overwrote && stat.Nlink == 1 && !alike(Identify(&stat), e.Before) {
		return s.keep(seq, slot, e.path(), s.moveOut)
	}
	return slot.remove()
}

// alike is sameData for a file and what may be a copy of it.
func alike(a, b Identity) bool {
	a.Ino = b.Ino
	return sameData(a, b)
}
