//go:build linux

package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/guard"
)

// gather takes the selected commits, the latest first.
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
		selected, only := u.selects(rec, named)
		spent := rec.Undoes == nil && len(undone) >= rec.Count
		unasked := latestOnly && rec.Background
		selected = selected && !spent && !unasked
		if !selected && !rec.Reuses {
			return true, nil
		}
		rec, err := readRecord(u.inCommit(rec.Seq, recordFile), true)
		if err != nil {
			return false, err
		}
		u.lineage.learn(rec)
		if !selected {
			return true, nil
		}
		u.taken = append(u.taken, rec.header)
		found, err := u.take(rec, undone, only)
		if latestOnly && len(undone) > 0 && u.isAllMissing() {
			// What an earlier undo had to leave must not block the commits before it.
			clear(u.paths)
			clear(u.undoes)
			u.merger, _ = u.newMerger()
			return true, err
		}
		return !found || !latestOnly, err
	})
}

// selects reports whether to take a commit back. Unless only is nil, that goes for just those paths.
func (u *undoing) selects(rec *record, named uint64) (selected bool, only map[name]bool) {
	if !u.Redo {
		tooLate := !u.Until.IsZero() && rec.Time.After(u.Until)
		// An undo is itself undone only by name.
		return (rec.Seq == named || named == 0 && rec.Undoes == nil) && u.matches(rec.Label) && !tooLate, nil
	}
	if rec.Undoes == nil || rec.Redo || u.Session != "" && rec.Session != u.Session {
		return false, nil
	}
	if rec.Seq == named || named == 0 && u.Task == "" {
		return true, nil
	}
	only = map[name]bool{}
	for seq, paths := range rec.Undoes {
		if seq == named || named == 0 && u.TaskOf(commitID(seq)) == u.Task {
			for _, p := range paths {
				only[p] = true
			}
		}
	}
	return len(only) > 0, only
}

func (u *undoing) matches(label Label) bool {
	return (u.Task == "" || label.Task == u.Task) && (u.Session == "" || label.Session == u.Session)
}

// TaskOf returns a commit's task, or "" if the commit is no longer kept.
func (s *Store) TaskOf(id string) string {
	rec, err := readRecord(File{s.commits, id + "/" + recordFile}, false)
	if err != nil {
		return ""
	}
	return rec.Task
}

// take winds back the selected paths of one commit, and reports whether it had any.
func (u *undoing) take(rec *record, undone, only map[name]bool) (found bool, err error) {
	wanted := u.wantedIn(rec, undone, only)
	denials := u.denialsIn(rec, wanted)
	var inRepositories []*entry
	for _, e := range rec.entries {
		if !e.Status.changed() || !wanted(e.Path) {
			continue
		}
		if reason := denials[e]; reason != "" {
			// What an earlier undo had to leave must not block the commits before it.
			if len(undone) == 0 {
				found = true
				u.skip(e, reason)
			}
			continue
		}
		found = true
		u.undoes[rec.Seq] = append(u.undoes[rec.Seq], e.Path)
		if inRepository(e.path()) && !e.InPlace {
			inRepositories = append(inRepositories, e)
		} else if err := u.stepBack(rec, e, undone); err != nil {
			return false, err
		}
	}
	for _, p := range rec.markedOnly() {
		if wanted(p) {
			found = true
			u.undoes[rec.Seq] = append(u.undoes[rec.Seq], p)
		}
	}
	return found, u.stepBackRepositories(rec, inRepositories, undone)
}

// wantedIn returns the test for the paths to take back. Any part of a repository's state stands for all of it.
func (u *undoing) wantedIn(rec *record, undone, only map[name]bool) func(name) bool {
	isChosen := func(p name) bool { return !undone[p] && (only == nil || only[p]) && u.covers(string(p)) }
	repositories := map[string]bool{}
	for _, e := range rec.entries {
		if e.Status.changed() && isChosen(e.Path) {
			repositories[guard.StateOf(e.path())] = true
		}
	}
	delete(repositories, "")
	// A repository that is made or removed is nothing without its settings.
	whole := map[string]bool{}
	for _, e := range rec.entries {
		if repositories[e.path()] && e.Before.isDir() != e.After.isDir() {
			whole[e.path()] = true
		}
	}
	return func(p name) bool {
		isBound := repositories[guard.StateOf(string(p))] || whole[guard.Classify(string(p)).Repository]
		return isChosen(p) || isBound && !undone[p]
	}
}

// denialsIn says why each wanted entry must stay, if it must. A repository's state stays as a whole.
func (u *undoing) denialsIn(rec *record, wanted func(name) bool) map[*entry]string {
	denials, repositories := map[*entry]string{}, map[string]string{}
	for _, e := range rec.entries {
		if !e.Status.changed() || !wanted(e.Path) {
			continue
		}
		if reason := u.denial(rec, e); reason != "" {
			denials[e] = reason
			repositories[guard.StateOf(e.path())] = "git's state is undone as a whole, and part of it may not be changed"
		}
	}
	delete(repositories, "")
	for _, e := range rec.entries {
		if reason := repositories[guard.StateOf(e.path())]; reason != "" && denials[e] == "" {
			denials[e] = reason
		}
	}
	return denials
}

// markedOnly returns the paths that an undo counted as taken back without changing them, as
// with git's objects. A redo must count them as back in effect.
func (r *record) markedOnly() []name {
	if r.Undoes == nil {
		return nil
	}
	marked := map[name]bool{}
	for _, paths := range r.Undoes {
		for _, p := range paths {
			marked[p] = true
		}
	}
	for _, e := range r.entries {
		if e.Status.changed() {
			delete(marked, e.Path)
		}
	}
	return slices.Sorted(maps.Keys(marked))
}

func (u *undoing) covers(p string) bool { return len(u.chosen) == 0 || u.chosen.Covers(p) }

// describe returns a summary that says what is taken back, and whether that is an undo's work.
func (u *undoing) describe() (summary string, isRedo bool) {
	taken := slices.DeleteFunc(slices.Clone(u.taken), func(h header) bool { return u.undoes[h.Seq] == nil })
	first := taken[0]
	isRedo = first.Undoes != nil && !first.Redo
	verb := "undo of "
	if isRedo {
		verb = "redo of "
	}
	_, earlier, isDescribed := strings.Cut(first.Summary, "do of ")
	switch {
	case u.Task != "":
		summary = fmt.Sprintf("task %q", u.Task)
	case len(taken) > 1:
		summary = fmt.Sprintf("%d commits, from %d to %d", len(taken), taken[len(taken)-1].Seq, first.Seq)
	case first.Undoes != nil && isDescribed:
		summary = earlier
	default:
		summary = fmt.Sprintf("commit %d (%.200s)", first.Seq, first.Summary)
	}
	if len(u.Paths) > 0 {
		summary += fmt.Sprintf(", only %.200s", strings.Join(u.Paths, ", "))
	}
	return verb + summary, isRedo
}
