//go:build linux

package fsguard

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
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
// conflict copy brings the owner's version back. If any has another Fingerprint by
// now, it gives ErrConflict and does nothing. An empty Fingerprint matches any.
//
// The pending and held changes make one commit, and each set-aside group another.
// A commit gives ErrConflict if the owner's edits to a file cannot be merged; the
// Outcome then reports those before it.
func (w *Workspace) Apply(changes []Change) (Outcome, error) {
	var outcomes []Outcome
	applyPaths := func(tx *tree.Tx, d *delta.Delta, paths []string) error {
		paths = withParents(d, paths)
		label := history.Label{Session: w.config.Session, Task: d.About.Task, Summary: cmp.Or(d.About.Summary, "apply")}
		if d == w.delta {
			label.Task = w.commonTask(paths)
		}
		if d != w.delta || len(w.holds(paths)) > 0 {
			label.Session = w.ownerSession()
		}
		applied, err := w.commit(tx, d, label, history.Stop, paths)
		outcomes = append(outcomes, applied)
		return err
	}
	applyConflict := func(tx *tree.Tx, conflict history.Conflict) error {
		restored, err := w.restore(tx, conflict)
		outcomes = append(outcomes, restored)
		return err
	}
	err := w.review(changes, applyPaths, applyConflict)
	return combine(outcomes), err
}

// Discard drops changes for good. They are checked as for Apply.
func (w *Workspace) Discard(changes []Change) error {
	discardPaths := func(tx *tree.Tx, d *delta.Delta, paths []string) error {
		paths = addParents(d, paths, func(e *delta.Entry) bool { return e.Mode == 0 })
		if d != w.delta {
			return w.clearGroup(d, paths)
		}
		return w.revert(tx, paths, func() error { return d.Clear(paths) })
	}
	discardConflict := func(_ *tree.Tx, conflict history.Conflict) error {
		return w.history.DropConflict(conflict.ID)
	}
	return w.review(changes, discardPaths, discardConflict)
}

// review checks that all changes are as the owner saw them. It then hands them to
// onPaths, a delta at a time, and to onConflict.
func (w *Workspace) review(
	changes []Change,
	onPaths func(*tree.Tx, *delta.Delta, []string) error,
	onConflict func(*tree.Tx, history.Conflict) error,
) error {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	_ = w.retrySetAside(tx) // if it fails, discarding may free the space that it needs

	groups := []string{""}
	byGroup := map[string][]Change{}
	var conflicts []history.Conflict
	copies := conflictFinder{history: w.history}
	for _, c := range changes {
		switch c.State {
		case Conflict:
			found, err := copies.find(c)
			if err != nil {
				return err
			}
			conflicts = append(conflicts, found)
		case Committed:
			return fmt.Errorf("%q is already committed: %w", c.Path, unix.EINVAL)
		default:
			if c.Group != "" && byGroup[c.Group] == nil {
				groups = append(groups, c.Group)
			}
			byGroup[c.Group] = append(byGroup[c.Group], c)
		}
	}
	for _, id := range groups {
		err := w.inGroup(id, func(d *delta.Delta) error { return checkFingerprints(d, byGroup[id]) })
		if err != nil {
			return err
		}
	}
	for _, id := range groups {
		if len(byGroup[id]) == 0 {
			continue
		}
		err := w.inGroup(id, func(d *delta.Delta) error { return onPaths(tx, d, pathsOf(byGroup[id])) })
		if err != nil {
			return err
		}
	}
	for _, found := range conflicts {
		if err := onConflict(tx, found); err != nil {
			return err
		}
	}
	return nil
}

func pathsOf(changes []Change) []string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.Path
	}
	return paths
}

// checkFingerprints gives ErrConflict unless d holds each change as it was listed.
func checkFingerprints(d *delta.Delta, changes []Change) error {
	for _, c := range changes {
		e := d.Get(c.Path)
		if e == nil {
			return staleChange(c)
		}
		if c.Fingerprint == "" {
			continue
		}
		now, err := fingerprint(d, e)
		if err != nil {
			return err
		}
		if now != c.Fingerprint {
			return staleChange(c)
		}
	}
	return nil
}

func staleChange(c Change) error {
	return fmt.Errorf("%w: the change to %q is no longer the one that was shown; look at it again", ErrConflict, c.Path)
}

func fingerprint(d *delta.Delta, e *delta.Entry) (_ string, err error) {
	content := ""
	switch e.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		content, err = d.Sum(e.File)
	case unix.S_IFLNK:
		content, err = d.Files.Readlink(e.File.Name())
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%o %v %s", e.Mode, e.Base, content))
	return hex.EncodeToString(sum[:16]), err
}
