//go:build linux

package fsguard

import (
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Under returns the changes at or beneath any of the paths, or all if there are none.
func Under(changes []Change, paths ...string) []Change {
	chosen := subpath.NewSet(paths)
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return len(paths) > 0 && !chosen.Covers(c.Path)
	})
}

// Apply moves changes into the folder. They come from [Ledger.Changes]; applying a
// conflict copy brings the owner's version back, the newest if there are several. If any
// has another Fingerprint by now, it gives ErrConflict and does nothing. An empty
// Fingerprint matches any.
//
// A directory that is given without anything in it stands for all that waits there, and
// any part of a repository's git state for the whole. Each task's changes make one commit,
// and each set-aside group another.
//
// A change that clashes with the owner's stays, with those that cannot land without it.
// The rest land. Apply then gives ErrConflict, and the Outcome's Conflicts name what stayed.
func (w *Workspace) Apply(changes []Change) (Outcome, error) { return w.apply(changes, false) }

// Overwrite is Apply, but a change that clashes replaces the owner's version, which becomes a
// conflict copy. If the change comes from [Ledger.Clashes] and the owner's version is another
// by now, it gives ErrConflict and does nothing.
func (w *Workspace) Overwrite(changes []Change) (Outcome, error) { return w.apply(changes, true) }

func (w *Workspace) apply(changes []Change, overwrite bool) (Outcome, error) {
	a := &applying{Workspace: w}
	err := w.review(changes, toApply, func(tx *tree.Tx, chosen *choice) error {
		a.tx = tx
		return a.run(chosen, overwrite)
	})
	return combine(a.outcomes), err
}

// Discard drops changes for good. They are checked, and stand for others, as for Apply.
func (w *Workspace) Discard(changes []Change) error {
	_, err := w.Drop(changes)
	return err
}

// Drop is Discard, and also says what went, and warns of what stays in the agent's git commits.
func (w *Workspace) Drop(changes []Change) (outcome Outcome, err error) {
	err = w.review(changes, toDiscard, func(tx *tree.Tx, chosen *choice) error {
		outcome.Notes = chosen.notes
		for _, part := range chosen.parts {
			err := w.inGroup(part.group, func(d *delta.Delta) error { return w.discard(tx, d, part.paths, &outcome) })
			if err != nil {
				return err
			}
		}
		for _, conflict := range chosen.conflicts {
			if err := w.history.DropConflict(conflict.ID); err != nil {
				return err
			}
			outcome.include(outcomeOf(Discarded, []string{conflict.Path}))
		}
		return nil
	})
	return outcome, err
}

func (w *Workspace) discard(tx *tree.Tx, d *delta.Delta, paths []string, outcome *Outcome) (err error) {
	paths = addParents(d, paths, func(e *delta.Entry) bool { return e.Mode == 0 })
	if d == w.delta {
		if tracked := w.git.Holds().StillTracked(paths); len(tracked) > 0 {
			outcome.notef("The agent also gave git its changes to %s, so they are still in its commits or "+
				"the index. To be rid of them, discard or undo its use of git too.", describePaths(tracked))
		}
		err = w.revert(tx, paths, func() error { return d.Clear(paths) })
	} else {
		err = w.clearGroup(d, paths)
	}
	outcome.include(outcomeOf(Discarded, paths))
	return err
}

// review checks that all changes are as the owner saw them, and then acts on them.
func (w *Workspace) review(changes []Change, aim purpose, act func(*tree.Tx, *choice) error) error {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	_ = w.retrySetAside(tx) // if it fails, discarding may free the space that it needs
	chosen, err := w.choose(changes, aim)
	if err != nil {
		return err
	}
	return act(tx, chosen)
}

func pathsOf(changes []Change) []string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.Path
	}
	return paths
}
