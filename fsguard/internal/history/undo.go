//go:build linux

package history

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/merge"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Undo takes commits back by making a new one, which keeps what it displaces and
// can be undone in turn. Later edits to the same files are kept: where they
// cannot be merged, Undo changes nothing and returns a *[ConflictError].
// Git-ignored files whose old version has expired are reported as Refused.
func (s *Store) Undo(selection Selection, label Label) (result *Result, err error) {
	u := &undoing{
		Store: s, Selection: selection, chosen: subpath.Set{},
		paths: map[string]*rewind{}, undoes: map[uint64][]name{}, skipped: map[string]Outcome{},
	}
	for _, p := range selection.Paths {
		u.chosen[path.Clean(p)] = struct{}{}
	}
	err = s.locked(func() error {
		result, err = u.runLocked(label)
		return err
	})
	return result, err
}

func (u *undoing) runLocked(label Label) (*Result, error) {
	if err := u.gather(); err != nil {
		return nil, err
	}
	if len(u.undoes) == 0 && len(u.skipped) == 0 {
		return nil, ErrNothingToUndo
	}
	result := &Result{}
	if len(u.undoes) > 0 {
		plan, err := u.plan(label)
		if err != nil {
			return nil, err
		}
		result, err = u.commitLocked(plan, u.undoes)
		if err != nil {
			return nil, err
		}
	}
	for _, outcome := range u.skipped {
		result.Outcomes = append(result.Outcomes, outcome)
	}
	slices.SortFunc(result.Outcomes, func(a, b Outcome) int { return strings.Compare(a.Path, b.Path) })
	return result, nil
}

// undoing winds each selected path back, commit by commit, without touching the folder.
type undoing struct {
	*Store
	Selection
	chosen  subpath.Set
	paths   map[string]*rewind
	undoes  map[uint64][]name
	skipped map[string]Outcome
}

// rewind is one path on its way back.
type rewind struct {
	start Identity // what the folder holds
	// The version reached so far: its identity, and a file or merged text.
	Identity
	file    File
	text    []byte
	ignored bool
	stuck   bool // a later edit cannot be merged
}

func (r *rewind) content() ([]byte, bool) {
	if r.file.Root == nil {
		return r.text, r.isRegular()
	}
	return r.file.content()
}

func (u *undoing) gather() error {
	var named uint64
	if u.Selection.Commit != "" {
		rec, err := u.find(u.Selection.Commit)
		if err != nil {
			return err
		}
		named = rec.Seq
	}
	latestOnly := named == 0 && u.Task == "" && u.Since.IsZero()
	return u.walk(u.head, func(rec *record, undone map[name]bool) (bool, error) {
		if rec.Seq < named || rec.Time.Before(u.Since) {
			return false, nil
		}
		// An undo is itself undone only by name.
		selected := rec.Seq == named || named == 0 && rec.Undoes == nil
		if !selected || !u.matches(rec.Label) || len(undone) >= rec.Count {
			return true, nil
		}
		rec, err := readRecord(u.inCommit(rec.Seq, recordFile), true)
		if err != nil {
			return false, err
		}
		found, err := u.take(rec, undone)
		return !found || !latestOnly, err
	})
}

func (u *undoing) matches(label Label) bool {
	return (u.Task == "" || label.Task == u.Task) && (u.Session == "" || label.Session == u.Session)
}

// take winds back the selected paths of one commit, and reports whether it had any.
func (u *undoing) take(rec *record, undone map[name]bool) (found bool, err error) {
	for _, e := range rec.entries {
		if !e.Status.changed() || undone[e.Path] || !u.covers(e.path()) {
			continue
		}
		if reason := u.denial(rec, e); reason != "" {
			// What an earlier undo had to leave must not block the commits before it.
			if len(undone) == 0 {
				found = true
				u.skip(e, reason)
			}
			continue
		}
		found = true
		u.undoes[rec.Seq] = append(u.undoes[rec.Seq], e.Path)
		if err := u.stepBack(rec.Seq, e); err != nil {
			return false, err
		}
	}
	return found, nil
}

func (u *undoing) covers(p string) bool { return len(u.chosen) == 0 || u.chosen.Covers(p) }

// denial says why the undo may not touch an entry's path, or returns "".
func (u *undoing) denial(rec *record, e *entry) string {
	if u.Allow != nil && !u.Allow(e.path(), e.Before.isDir() || e.After.isDir()) {
		return "it may not be changed"
	}
	if u.ByAgent && (u.isPrivate(rec, e) || u.isSecret(File{u.folder, u.stored(e)})) {
		return "it may hold the content of a hidden file by now, so only the owner can restore it"
	}
	return ""
}

func (u *undoing) stored(e *entry) string {
	if u.Stored == nil {
		return e.path()
	}
	return u.Stored(e.path())
}

func (u *undoing) skip(e *entry, reason string) {
	u.skipped[u.stored(e)] = Outcome{Path: e.path(), Status: Refused, Reason: reason, Before: e.After, After: e.After}
}

func (u *undoing) stepBack(seq uint64, e *entry) error {
	p := u.stored(e)
	r := u.paths[p]
	if r == nil {
		place := File{u.folder, p}
		now, err := place.identify()
		if err != nil {
			return err
		}
		r = &rewind{start: now, Identity: now, file: place, ignored: e.Ignored}
		u.paths[p] = r
	}
	if _, skipped := u.skipped[p]; skipped || r.stuck {
		return nil
	}
	old := rewind{Identity: e.Before}
	if e.displaces() {
		old.file = u.inCommit(seq, e.slot)
		if kept, err := old.file.identify(); err != nil {
			return err
		} else if !kept.exists() {
			u.skip(e, "its old version is no longer kept")
			return nil
		}
	}
	if e.Before.kind() == e.After.kind() && r.kind() == e.After.kind() && !samePermissions(r.Identity, e.After) {
		old.Mode = r.Mode // keep a later chmod
	}

	var ours []byte
	base, haveBase := u.saved(seq, e)
	haveOurs := false
	if r.hasContent() && (haveBase || !alike(r.Identity, e.After)) {
		ours, haveOurs = r.content()
	}
	asCommitted := r.kind() == e.After.kind()
	if asCommitted && haveBase && haveOurs {
		asCommitted = guard.SameContent(e.path(), base, ours)
	} else if asCommitted && r.hasContent() && !isObject(e.path()) {
		asCommitted = alike(r.Identity, e.After)
	}
	switch {
	case asCommitted:
		r.Identity, r.file, r.text = old.Identity, old.file, nil
		return nil
	case r.kind() == old.kind() && (!r.hasContent() || alike(r.Identity, old.Identity)):
		return nil // it is already back
	case !r.exists() && old.isDir() && e.After.isDir():
		return nil // the commit changed a directory's mode, and the directory has gone since
	}
	theirs, haveTheirs := old.file.content()
	if !haveOurs || !haveTheirs || r.kind() != old.kind() {
		r.stuck = true
		return nil
	}
	if guard.SameContent(e.path(), ours, theirs) {
		return nil
	}
	r.stuck = inRepository(e.path()) || !haveBase || !r.isRegular() || !e.After.isRegular()
	if !r.stuck {
		merged, clean := merge.Text(base, ours, theirs)
		r.Identity = Identity{Mode: old.Mode, Size: int64(len(merged))}
		r.file, r.text = File{}, merged
		r.stuck = !clean
	}
	return nil
}

func (u *undoing) plan(label Label) (*Plan, error) {
	plan := &Plan{Label: label, Policy: Stop}
	var stuck []string
	for p, r := range u.paths {
		if _, skipped := u.skipped[p]; skipped {
			continue
		}
		if r.stuck {
			stuck = append(stuck, p)
			continue
		}
		if r.Identity == r.start || !r.exists() && u.keepsObject(p) {
			continue
		}
		change := Change{Path: p, Base: r.start, Mode: r.Mode, Ignored: r.ignored}
		if r.isLeaf() {
			// A copy, so that the owner's next edit does not reach into the history.
			change.Source, change.Content, change.Copy = r.file, r.text, true
		}
		plan.Changes = append(plan.Changes, change)
	}
	if stuck == nil {
		return plan, nil
	}
	slices.Sort(stuck)
	conflict := &ConflictError{}
	for _, p := range stuck {
		conflict.add(p, "it has changed since, in a way that cannot be merged")
	}
	return nil, conflict
}

// keepsObject reports a git object in a repository that stays. The owner's later
// commits may rest on it, and git prunes it by itself if not.
func (u *undoing) keepsObject(p string) bool {
	class := guard.Classify(p)
	repository := u.paths[class.Repository]
	return class.Role == guard.Object && (repository == nil || repository.kind() == unix.S_IFDIR)
}
