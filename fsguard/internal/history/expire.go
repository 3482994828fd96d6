//go:build linux

package history

import (
	"errors"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Both kinds of expiry are done in batches, so that the cost per commit does not grow with the history.

func (h *head) isOverAge(limits Limits) bool {
	return h.Oldest <= time.Now().Add(-limits.Age).Add(-limits.Age/100).Unix()
}

func (h *head) isOverSize(limits Limits) bool {
	return h.Bytes > limits.Bytes && h.Bytes > h.Trimmed+limits.Bytes/8
}

// checkLimitsLocked asks for an Expire if the latest commit has made one due.
func (s *Store) checkLimitsLocked(latest *record) {
	h := &s.head
	if latest.Seq == h.First {
		h.Oldest = latest.Time.Unix()
	}
	h.Trimmed = min(h.Trimmed, h.Bytes)
	limits, err := s.Limits()
	if err != nil {
		s.warnOnce("limits", "Nothing is dropped from the history, since its limits cannot be read: "+err.Error()+".")
		return
	}
	if s.options.OverLimits != nil && (h.isOverAge(limits) || h.isOverSize(limits)) {
		s.options.OverLimits()
	}
}

// Expire drops what is over the limits, which can take many seconds. It holds the lock for
// one file or one commit at a time, so commits and undos go on meanwhile. A failure only
// leaves more kept than was asked.
func (s *Store) Expire() error {
	limits, err := s.Limits()
	if err != nil {
		return err
	}
	h, err := s.currentHead()
	if err != nil {
		return err
	}
	var ageErr error
	if h.isOverAge(limits) {
		ageErr = s.dropOlderThan(time.Now().Add(-limits.Age), h)
		h, err = s.currentHead()
	}
	if err == nil && h.isOverSize(limits) {
		err = s.trim(limits)
	}
	return errors.Join(ageErr, err)
}

// dropOlderThan drops the commits of h from before cutoff, but for the latest of all.
func (s *Store) dropOlderThan(cutoff time.Time, h head) error {
	var old []header
	for ; h.First < h.Next-1; h.First++ {
		rec, err := readRecord(s.inCommit(h.First, recordFile), false)
		if gone(err) {
			if err := s.drop(h.First); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		if rec.Time.After(cutoff) {
			h.Oldest = rec.Time.Unix()
			break
		}
		old = append(old, rec.header)
	}
	if err := s.dropCommits(old); err != nil {
		return err
	}
	return s.locked(func() error {
		if h.First >= s.head.First { // another store may have got further
			s.head.First, s.head.Oldest = h.First, h.Oldest
		}
		return nil
	})
}

// dropCommits removes commits whole, once it has noted the gap that they leave.
func (s *Store) dropCommits(commits []header) error {
	if len(commits) == 0 {
		return nil
	}
	if err := s.locked(func() error { return s.noteGaps(commits) }); err != nil {
		return err
	}
	// The latest first: without the record of its making, an agent's version would pass for the owner's.
	for _, commit := range slices.Backward(commits) {
		if err := s.step("drop commit"); err != nil {
			return err
		}
		if err := s.drop(commit.Seq); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) drop(seq uint64) error {
	return s.locked(func() error { return s.dropLocked(seq) })
}

func (s *Store) dropLocked(seq uint64) error {
	dir := File{s.commits, commitID(seq)}
	rec, err := readRecord(s.inCommit(seq, recordFile), true)
	if gone(err) {
		return s.salvage(seq, dir)
	}
	if err != nil {
		return err
	}
	freed := s.recordBytes(seq) + s.inCommit(seq, afterFile).disk()
	for _, e := range rec.entries {
		bytes, err := s.dropSlot(rec, e)
		if err != nil {
			return err
		}
		freed += bytes
	}
	s.head.Bytes = max(0, s.head.Bytes-freed)
	return dir.remove()
}

// recordBytes returns the disk that a commit uses besides its content.
func (s *Store) recordBytes(seq uint64) int64 {
	return File{s.commits, commitID(seq)}.disk() + s.inCommit(seq, recordFile).disk()
}

// dropSlot deletes a displaced file, unless a save reached it after it left the
// folder: an editor had found it by name just before, and opened it just after.
func (s *Store) dropSlot(rec *record, e *entry) (freed int64, err error) {
	if !e.displaces() {
		return 0, nil
	}
	slot := s.inCommit(rec.Seq, e.slot)
	stat, err := slot.Root.Lstat(slot.Path)
	if beneath.Absent(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if stat.Nlink > 1 {
		return 0, slot.remove()
	}
	if e.Status != Overwrote && !rec.moves(e) && !alike(Identify(&stat), e.Before) {
		return diskOf(&stat), s.keep(rec.Seq, slot, e.path(), s.moveOut)
	}
	return diskOf(&stat), slot.remove()
}

// alike is sameData for a file and what may be a copy of it.
func alike(a, b Identity) bool {
	a.Ino = b.Ino
	return sameData(a, b)
}
