//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Ledger shows what has changed, as the owner or the agent may see it.
type Ledger struct {
	w     *Workspace
	agent bool
}

// Owner returns a Ledger of this session's changes and every session's commits.
func (w *Workspace) Owner() Ledger { return Ledger{w: w} }

// Agent returns a Ledger of this session's own work. It shows only paths that the
// agent may read, and undoes only those that it could have changed unasked.
func (w *Workspace) Agent() Ledger { return Ledger{w: w, agent: true} }

func (l Ledger) shows(path string, modes ...uint32) bool {
	return !l.agent || !slices.ContainsFunc(modes, func(mode uint32) bool {
		return mode != 0 && l.w.unreadable(path, tree.IsDir(mode))
	})
}

// withheld stands for a summary or a reason that may name a path which is now hidden.
const withheld = "(not shown, since the rules now hide some of its paths)"

func kindOf(before, after bool) Kind {
	switch {
	case !before:
		return Added
	case !after:
		return Deleted
	}
	return Modified
}

func changeOf(path string, before, after uint32, state State, group string) Change {
	isDir := tree.IsDir(cmp.Or(after, before))
	return Change{Path: path, Kind: kindOf(before != 0, after != 0), IsDir: isDir, State: state, Group: group}
}

// Changes lists what is not in the folder: the pending and held changes, then the
// set-aside groups from oldest to newest, then the conflict copies.
func (l Ledger) Changes() (changes []Change, err error) {
	steps, err := l.Waiting(true)
	for _, step := range steps {
		changes = append(changes, step.Change)
	}
	return changes, err
}

// Waiting is [Ledger.Changes], with who made each change. Lasting Fingerprints cost a reading of
// every file. The others hold only while the Workspace is open, and may differ though the content is the same.
func (l Ledger) Waiting(lasting bool) ([]Step, error) {
	w := l.w
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return nil, err
	}
	defer w.end(tx)

	paths := slices.DeleteFunc(w.delta.Paths(), w.isLock)
	changes, err := l.list(w.delta, paths, Pending, lasting)
	if err != nil {
		return nil, err
	}
	held := w.holds(paths)
	for i, c := range changes {
		if reason := held[c.Path]; reason != "" {
			changes[i].State, changes[i].Reason = Held, reason
		}
	}
	aside, err := l.setAside(lasting)
	if err != nil {
		return nil, err
	}
	conflicts, err := l.conflicts()
	return slices.Concat(changes, aside, conflicts), err
}

func (l Ledger) list(d *delta.Delta, paths []string, state State, lasting bool) (changes []Step, err error) {
	sums := newFingerprinter(d, !lasting)
	for _, path := range paths {
		e := d.Get(path)
		if !l.shows(path, e.Base.Mode, e.Mode) {
			continue
		}
		c := changeOf(path, e.Base.Mode, e.Mode, state, d.About.ID)
		c.Reason = d.About.Reason
		c.Fingerprint, err = sums.of(path)
		if err != nil {
			return nil, err
		}
		changes = append(changes, Step{Change: c, Before: e.Base.Mode, After: e.Mode, By: authorsOf(d, path)})
	}
	if len(changes) < len(paths) && state == SetAside {
		for i := range changes {
			changes[i].Reason, changes[i].By[0].Summary = withheld, withheld
		}
	}
	return changes, nil
}

func (l Ledger) setAside(lasting bool) (changes []Step, err error) {
	ids, err := l.w.groupIDs()
	if err != nil {
		return nil, err
	}
	made := map[string]int64{}
	for _, id := range ids {
		err := l.w.inGroup(id, func(group *delta.Delta) error {
			list, err := l.list(group, group.Paths(), SetAside, lasting)
			changes = append(changes, list...)
			made[id] = group.About.Time.UnixNano()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(changes, func(a, b Step) int { return cmp.Compare(made[a.Group], made[b.Group]) })
	return changes, nil
}

func (l Ledger) conflicts() (changes []Step, err error) {
	conflicts, err := l.w.history.Conflicts()
	if err != nil || len(conflicts) == 0 {
		return nil, err
	}
	own, err := l.ownCommits()
	for _, conflict := range conflicts {
		if l.shows(conflict.Path, conflict.Mode) && own(conflict.Commit) {
			change := Change{
				Path: conflict.Path, Kind: Modified, State: Conflict, Group: conflict.Commit,
				Fingerprint: l.w.conflictFingerprint(conflict),
				Reason:      "the owner's version, which commit " + conflict.Commit + " replaced",
			}
			by := []Author{{Time: conflict.Time}}
			changes = append(changes, Step{Change: change, Before: conflict.Mode, After: conflict.Mode, By: by})
		}
	}
	return changes, err
}

// ownCommits returns a test for the commits that the ledger may show.
func (l Ledger) ownCommits() (func(id string) bool, error) {
	if !l.agent {
		return func(string) bool { return true }, nil
	}
	commits, err := l.w.history.List(0, l.includes)
	ids := map[string]bool{}
	for _, commit := range commits {
		ids[commit.ID] = true
	}
	return func(id string) bool { return ids[id] }, err
}

func (l Ledger) includes(commit history.Commit) bool {
	return !l.agent || commit.Session == l.w.config.Session
}

// Commits returns up to limit commits, the latest first, or all if limit is 0.
func (l Ledger) Commits(limit int) ([]Commit, error) { return l.commits(limit, l.includes, nil) }

// Select returns the commits of a selection, the latest first. A Commit that is
// not kept gives fs.ErrNotExist.
func (l Ledger) Select(s Selection) ([]Commit, error) {
	limit := 0
	if s.Commit != "" || s.Task == "" && s.Since.IsZero() {
		limit = 1
	}
	commits, err := l.commits(limit, func(commit history.Commit) bool {
		if !s.Until.IsZero() && commit.Time.After(s.Until) {
			return false
		}
		if s.Commit != "" {
			return l.includes(commit) && commit.ID == s.Commit
		}
		inEffect := !commit.Undone && !commit.IsUndo && (limit != 1 || !commit.Background)
		return l.includes(commit) && inEffect && (s.Task == "" || commit.Task == s.Task) && !commit.Time.Before(s.Since)
	}, s.Paths)
	if err == nil && len(commits) == 0 && s.Commit != "" {
		err = notKept{fmt.Errorf("commit %q is not in the history", s.Commit)}
	}
	return commits, err
}

// notKept makes one of history's errors match fs.ErrNotExist.
type notKept struct{ error }

func (notKept) Unwrap() error { return unix.ENOENT }

func (l Ledger) commits(limit int, keep func(history.Commit) bool, paths []string) (commits []Commit, err error) {
	list, err := l.w.history.List(limit, keep)
	if err != nil {
		return nil, err
	}
	for _, past := range list {
		outcomes, err := l.w.history.Changes(past.ID)
		if errors.Is(err, history.ErrNotFound) {
			continue // it has just expired
		} else if err != nil {
			return nil, err
		}
		changes := []Change{}
		for _, o := range outcomes {
			if l.shows(o.Path, o.Before.Mode, o.After.Mode) {
				changes = append(changes, changeOf(o.Path, o.Before.Mode, o.After.Mode, Committed, past.ID))
			}
		}
		if len(changes) < len(outcomes) {
			past.Summary = withheld
		}
		commits = append(commits, Commit{
			ID: past.ID, Time: past.Time, Session: past.Session, Task: past.Task, Summary: past.Summary,
			Changes: Under(changes, paths...), Undone: past.Undone, Background: past.Background,
		})
	}
	return commits, nil
}
