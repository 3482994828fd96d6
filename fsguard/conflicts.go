//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// conflictFinder finds the conflict copies that changes name. It lists the
// history's copies once, when it is first asked.
type conflictFinder struct {
	history *history.Store
	copies  map[conflictKey][]history.Conflict
}

type conflictKey struct{ commit, path string }

func (f *conflictFinder) find(c Change) (history.Conflict, error) {
	if f.copies == nil {
		all, err := f.history.Conflicts()
		if err != nil {
			return history.Conflict{}, err
		}
		f.copies = map[conflictKey][]history.Conflict{}
		for _, conflict := range all {
			key := conflictKey{conflict.Commit, conflict.Path}
			f.copies[key] = append(f.copies[key], conflict)
		}
	}
	for _, conflict := range f.copies[conflictKey{c.Group, c.Path}] {
		if id := parseFingerprint(c).own; id == "" || id == conflict.ID {
			return conflict, nil
		}
	}
	return history.Conflict{}, fmt.Errorf("%w: that conflict copy of %q is no longer there", ErrConflict, c.Path)
}

// conflictFingerprint covers the file that restoring the copy would replace, too.
func (w *Workspace) conflictFingerprint(conflict history.Conflict) string {
	return fingerprintParts{own: conflict.ID, replaced: w.folderFingerprint(conflict.Path)}.String()
}

// newestCopies returns the latest of the copies for each path. The others would only be replaced by it.
func newestCopies(conflicts []history.Conflict) []history.Conflict {
	slices.SortFunc(conflicts, func(a, b history.Conflict) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), history.LatestFirst(a, b))
	})
	return slices.CompactFunc(conflicts, func(a, b history.Conflict) bool { return a.Path == b.Path })
}

// restore commits a conflict copy over whatever is at its path.
func (w *Workspace) restore(tx *tree.Tx, conflict history.Conflict) (Outcome, error) {
	file, err := w.copyConflict(conflict)
	if err != nil {
		return Outcome{}, err
	}
	defer w.delta.Abandon(file)
	source := history.File{Root: w.delta.Files, Path: file.Name()}
	change := history.Change{Path: conflict.Path, Mode: conflict.Mode, Source: source}
	if stat, err := w.folder.Lstat(conflict.Path); err == nil {
		change.Base = history.Identify(&stat)
	}
	label := history.Label{Session: w.ownerSession(), Summary: "restore a conflict copy of " + conflict.Path}
	label.Task = w.history.TaskOf(conflict.Commit)
	result, err := w.commitPlan(history.Plan{Label: label, Policy: history.Stop, Changes: []history.Change{change}})
	if err != nil {
		return Outcome{}, err
	}
	w.announce(tx, result)
	w.unacknowledged = label.Session
	acknowledgeErr := w.acknowledge()
	dropErr := w.history.DropConflict(conflict.ID)
	return summarize(result), errors.Join(acknowledgeErr, dropErr)
}

// copyConflict makes a file of the delta from a conflict copy. The caller abandons it.
func (w *Workspace) copyConflict(conflict history.Conflict) (*delta.File, error) {
	content, err := w.history.OpenConflict(conflict.ID)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if tree.IsRegular(conflict.Mode) {
		return w.delta.Store(content, conflict.Mode, nil)
	}
	target, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	return w.delta.Special(conflict.Mode, string(target))
}
