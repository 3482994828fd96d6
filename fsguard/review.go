//go:build linux

package fsguard

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/overlay"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

var errNoGroup = fmt.Errorf("%w: those set-aside changes are no longer there", ErrConflict)

// Under returns the changes at or beneath any of the paths, or all if there are none.
func Under(changes []Change, paths ...string) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(dir string) bool { return subpath.Within(c.Path, dir) })
	})
}

// Apply moves changes into the folder. They come from [Ledger.Changes]; applying a
// conflict copy brings the owner's version back. If any has another Fingerprint by
// now, it gives ErrConflict and does nothing. An empty Fingerprint matches any.
//
// The pending and held changes make one commit, and each set-aside group another.
// A commit gives ErrConflict if the owner's edits to a file cannot be merged; the
// Outcome then reports those before it.
func (w *Workspace) Apply(changes []Change) (outcome Outcome, err error) {
	err = w.review(changes, func(tx *overlay.Tx, d *delta.Delta, paths []string) error {
		paths = withParents(d, paths)
		label := history.Label{Session: w.config.Session, Task: d.About.Task, Summary: cmp.Or(d.About.Summary, "apply")}
		if d != w.delta || len(w.holds(paths)) > 0 {
			label.Session = w.ownerSession()
		}
		applied, err := w.commit(tx, d, label, history.Stop, paths)
		outcome.add(applied)
		return err
	}, func(tx *overlay.Tx, conflict history.Conflict) error {
		restored, err := w.restore(tx, conflict)
		outcome.add(restored)
		return err
	})
	return outcome, err
}

func (o *Outcome) add(other Outcome) {
	o.State, o.Commit = cmp.Or(other.State, o.State), cmp.Or(other.Commit, o.Commit)
	o.Changed = slices.Compact(slices.Sorted(slices.Values(append(o.Changed, other.Changed...))))
	o.Conflicts = append(o.Conflicts, other.Conflicts...)
	o.Notes = append(o.Notes, other.Notes...)
}

// Discard drops changes for good. They are checked as for Apply.
func (w *Workspace) Discard(changes []Change) error {
	return w.review(changes, func(tx *overlay.Tx, d *delta.Delta, paths []string) error {
		// A file cannot come back to a directory that stays deleted.
		for _, path := range paths {
			for dir := range delta.Parents(path) {
				if e := d.Get(dir); e != nil && e.Mode == 0 {
					paths = append(paths, dir)
				}
			}
		}
		if d != w.delta {
			return w.clearGroup(d, paths)
		}
		return w.revert(tx, paths, func() error { return d.Clear(paths) })
	}, func(_ *overlay.Tx, conflict history.Conflict) error { return w.history.DropConflict(conflict.ID) })
}

// review checks that changes are as the owner saw them, and then hands them over
// by where they are stored.
func (w *Workspace) review(changes []Change, entries func(*overlay.Tx, *delta.Delta, []string) error, conflict func(*overlay.Tx, history.Conflict) error) error {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)

	groups, byGroup := []string{""}, map[string][]Change{}
	var conflicts []history.Conflict
	for _, c := range changes {
		switch c.State {
		case Conflict:
			found, err := w.findConflict(c)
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
	for _, checking := range []bool{true, false} {
		for _, id := range groups {
			err := w.inGroup(id, func(d *delta.Delta) error {
				paths, err := checkFingerprints(d, byGroup[id], checking)
				if err != nil || checking || len(paths) == 0 {
					return err
				}
				return entries(tx, d, paths)
			})
			if err != nil {
				return err
			}
		}
	}
	for _, found := range conflicts {
		if err := conflict(tx, found); err != nil {
			return err
		}
	}
	return nil
}

func checkFingerprints(d *delta.Delta, changes []Change, content bool) (paths []string, err error) {
	for _, c := range changes {
		e, now := d.Get(c.Path), c.Fingerprint
		if e != nil && content && now != "" {
			if now, err = fingerprint(d, e); err != nil {
				return nil, err
			}
		}
		if e == nil || now != c.Fingerprint {
			return nil, fmt.Errorf("%w: the change to %q is no longer the one that was shown; look at it again", ErrConflict, c.Path)
		}
		paths = append(paths, c.Path)
	}
	return paths, nil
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

// inGroup calls do with a set-aside group, or for "", the live delta.
func (w *Workspace) inGroup(id string, do func(*delta.Delta) error) error {
	if id == "" {
		return do(w.delta)
	}
	if _, err := os.Lstat(w.groupDir(id)); errors.Is(err, fs.ErrNotExist) || strings.ContainsAny(id, "/.") {
		return errNoGroup
	}
	group, _, err := delta.Open(w.groupDir(id))
	if err != nil {
		return err
	}
	defer group.Close()
	return do(group)
}

func (w *Workspace) groupIDs() (ids []string, err error) {
	entries, err := os.ReadDir(w.groupDir(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// clearGroup takes paths out of a set-aside group, and removes it once it is empty.
func (w *Workspace) clearGroup(group *delta.Delta, paths []string) error {
	if err := group.Clear(paths); group.Len() > 0 {
		return err
	}
	gone := filepath.Join(w.config.StateDir, "discarded")
	return cmp.Or(os.RemoveAll(gone), os.Rename(w.groupDir(group.About.ID), gone), os.RemoveAll(gone))
}

func (w *Workspace) findConflict(c Change) (history.Conflict, error) {
	conflicts, err := w.history.Conflicts()
	for _, conflict := range conflicts {
		if conflict.Path == c.Path && conflict.Commit == c.Group && (c.Fingerprint == "" || c.Fingerprint == conflict.ID) {
			return conflict, nil
		}
	}
	return history.Conflict{}, cmp.Or(err, fmt.Errorf("%w: that conflict copy of %q is no longer there", ErrConflict, c.Path))
}

// restore commits a conflict copy over whatever is at its path.
func (w *Workspace) restore(tx *overlay.Tx, conflict history.Conflict) (Outcome, error) {
	if err := w.acknowledge(); err != nil {
		return Outcome{}, err
	}
	content, err := w.history.OpenConflict(conflict.ID)
	if err != nil {
		return Outcome{}, err
	}
	defer content.Close()
	var file *delta.File
	if overlay.IsRegular(conflict.Mode) {
		file, err = w.delta.Store(content, conflict.Mode, nil)
	} else if target, readErr := io.ReadAll(content); readErr != nil {
		err = readErr
	} else {
		file, err = w.delta.Special(conflict.Mode, string(target))
	}
	if err != nil {
		return Outcome{}, err
	}
	defer w.delta.Abandon(file)
	change := history.Change{Path: conflict.Path, Mode: conflict.Mode, Source: history.File{Root: w.delta.Files, Path: file.Name()}}
	if stat, err := w.folder.Lstat(conflict.Path); err == nil {
		change.Base = history.Identify(&stat)
	}
	label := history.Label{Session: w.ownerSession(), Summary: "restore a conflict copy"}
	result, err := w.history.Commit(history.Plan{Label: label, Policy: history.Stop, Changes: []history.Change{change}})
	if err != nil {
		return Outcome{}, conflictError(err)
	}
	w.announce(tx, result)
	w.unacknowledged = label.Session
	return summarize(result), errors.Join(w.acknowledge(), w.history.DropConflict(conflict.ID))
}
