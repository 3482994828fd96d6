//go:build linux

package history

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// walk calls visit with each commit's header, the latest first, and those of
// its paths that have been undone, until visit returns false. An undo is later
// than what it undoes, so records never need rewriting.
func (s *Store) walk(h head, visit func(rec *record, undone map[name]bool) (bool, error)) error {
	undone := map[uint64]map[name]bool{}
	for seq := h.Next - 1; seq >= h.First; seq-- {
		rec, err := readRecord(s.inCommit(seq, recordFile), false)
		if gone(err) {
			continue
		} else if err != nil {
			return err
		}
		for target, paths := range rec.Undoes {
			if undone[target] == nil {
				undone[target] = map[name]bool{}
			}
			for _, path := range paths {
				if !undone[seq][path] {
					undone[target][path] = true
				}
			}
		}
		if more, err := visit(rec, undone[seq]); err != nil || !more {
			return err
		}
		delete(undone, seq)
	}
	return nil
}

// List returns up to limit commits, the latest first, or all if limit is 0. If
// keep is not nil, it chooses among them.
func (s *Store) List(limit int, keep func(Commit) bool) ([]Commit, error) {
	// Records never change, so reading them need not hold up a commit.
	var h head
	err := s.locked(func() error {
		h = s.head
		return nil
	})
	if err != nil {
		return nil, err
	}
	var commits []Commit
	err = s.walk(h, func(rec *record, undone map[name]bool) (bool, error) {
		commit := rec.describe()
		commit.Undone = rec.Count > 0 && len(undone) >= rec.Count
		if len(undone) > 0 {
			commit.UndonePaths = make(map[string]bool, len(undone))
		}
		for path := range undone {
			commit.UndonePaths[string(path)] = true
		}
		if keep == nil || keep(commit) {
			commits = append(commits, commit)
		}
		return limit <= 0 || len(commits) < limit, nil
	})
	return commits, err
}

func (h *header) describe() Commit {
	commit := Commit{
		Label: h.Label, ID: commitID(h.Seq), Time: h.Time,
		Count: h.Count, Paths: make([]string, len(h.Paths)), IsUndo: h.Undoes != nil,
	}
	for i, path := range h.Paths {
		commit.Paths[i] = string(path)
	}
	return commit
}

func (s *Store) find(id string) (*record, error) {
	if seq, err := strconv.ParseUint(id, 10, 64); err == nil {
		if rec, err := readRecord(s.inCommit(seq, recordFile), true); !gone(err) {
			return rec, err
		}
	}
	return nil, fmt.Errorf("commit %q: %w", id, ErrNotFound)
}

// Changes returns every path that a commit changed, sorted.
func (s *Store) Changes(id string) ([]Outcome, error) {
	rec, err := s.find(id)
	if err != nil {
		return nil, err
	}
	var changes []Outcome
	for _, e := range rec.entries {
		if e.Status.changed() {
			changes = append(changes, e.outcome())
		}
	}
	return changes, nil
}

// Version is a changed path with its content on both sides: a file's data or a
// link's target, and otherwise nothing.
type Version struct {
	Outcome
	Old, New []byte
	// OldOmitted and NewOmitted mean that a side is over MaxMergeSize, or is no longer kept.
	OldOmitted, NewOmitted bool
	// Private means that the agent must not see the content: the kept file has been
	// written to since the commit, or is now also a hidden file of the folder.
	Private bool
}

// Versions calls visit for each path of a commit that want accepts, or for all
// if want is nil. It holds no lock, and stops at visit's first error.
func (s *Store) Versions(id string, want func(path string) bool, visit func(Version) error) error {
	rec, err := s.find(id)
	if err != nil {
		return err
	}
	for _, e := range rec.entries {
		if !e.Status.changed() || want != nil && !want(e.path()) {
			continue
		}
		if err := visit(s.versionOf(rec, e)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) versionOf(rec *record, e *entry) Version {
	version := Version{Outcome: e.outcome()}
	if e.InPlace {
		return version // its content did not change
	}
	var read []File
	readSlot := func(of *entry) ([]byte, bool) {
		slot := s.inCommit(rec.Seq, of.slot)
		data, ok := slot.content()
		if ok {
			read = append(read, slot)
		}
		return data, ok
	}
	haveOld, haveNew := true, true
	if e.After.hasContent() {
		version.New, haveNew = s.installed(rec.Seq, e)
	}
	oldName := rec.movedFrom(e)
	if !haveNew && oldName != nil {
		version.New, haveNew = readSlot(oldName)
	}
	if e.Appended && haveNew && int64(len(version.New)) > e.Before.Size {
		version.Old = version.New[:e.Before.Size]
	} else if e.Before.hasContent() {
		version.Old, haveOld = readSlot(e)
	}
	_ = s.step("version read")
	// Asked after reading, so that no write slips in between.
	version.Private = s.isPrivate(rec, e, nil) || oldName != nil && s.isPrivate(rec, oldName, nil)
	for _, slot := range read {
		if kept, err := slot.identify(); err == nil && !kept.exists() {
			return s.versionOf(rec, e) // it was dropped meanwhile, so it could not show that it was private
		}
	}
	if !haveOld {
		version.Old, version.OldOmitted = nil, true
	}
	if !haveNew {
		version.New, version.NewOmitted = nil, true
	}
	return version
}

// movedFrom returns the entry for the old name of the file that e installed, or nil.
func (r *record) movedFrom(e *entry) *entry {
	if r.byOldInode == nil {
		r.byOldInode = map[uint64]*entry{}
		for _, other := range r.entries {
			if r.moves(other) {
				r.byOldInode[other.Before.Ino] = other
			}
		}
	}
	return r.byOldInode[e.After.Ino]
}

func (id Identity) hasContent() bool { return id.isRegular() || id.kind() == unix.S_IFLNK }

// installed returns what a commit wrote: as saved, or from the folder while it is there.
func (s *Store) installed(seq uint64, e *entry) ([]byte, bool) {
	if data, ok := s.saved(seq, e); ok {
		return data, true
	}
	place := File{s.folder, e.path()}
	data, ok := place.content()
	now, _ := place.identify()
	return data, ok && sameData(now, e.After)
}
