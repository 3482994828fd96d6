//go:build linux

package fsguard

import (
	"errors"
	"fmt"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// Clashes returns those of the waiting changes that [Workspace.Apply] would not land now.
// It changes nothing, and passes over changes that no longer wait.
func (l Ledger) Clashes(changes []Change) (clashes []Clash, err error) {
	w := l.w
	tx, err := w.tree.Begin()
	if err != nil {
		return nil, err
	}
	defer w.end(tx)
	for _, p := range byGroup(changes) {
		err := w.inGroup(p.group, func(d *delta.Delta) error {
			found, err := l.clashesIn(d, p.listed)
			clashes = append(clashes, found...)
			return err
		})
		if err != nil && !errors.Is(err, errNoGroup) {
			return nil, err
		}
	}
	return clashes, nil
}

func (l Ledger) clashesIn(d *delta.Delta, listed []Change) (clashes []Clash, err error) {
	w := l.w
	planned, temporary, err := w.plan(d, withParents(d, inDelta(d, pathsOf(listed))))
	defer d.Abandon(temporary...)
	if err != nil {
		return nil, err
	}
	label := history.Label{AppliedFrom: w.config.Session}
	err = w.history.Preview(history.Plan{Label: label, Policy: history.Stop, Changes: planned})
	conflict, ok := errors.AsType[*history.ConflictError](err)
	if !ok {
		return nil, err
	}
	blocked := blockedBy(d, conflict)
	for _, c := range listed {
		e := d.Get(c.Path)
		if e == nil || blocked[c.Path] == "" || !l.shows(c.Path, e.Base.Mode, e.Mode) {
			continue
		}
		if conflict.Overwritable[c.Path] {
			marks := parseFingerprint(c)
			marks.replaced = w.folderFingerprint(c.Path)
			c.Fingerprint = marks.String()
		}
		clashes = append(clashes, Clash{c, blocked[c.Path], conflict.Overwritable[c.Path]})
	}
	return clashes, nil
}

// blockedBy returns why each path of d cannot land: it clashes, or belongs with one that does.
func blockedBy(d *delta.Delta, conflict *history.ConflictError) map[string]string {
	reasons := map[string]string{}
	units := newUnitFinder(d, len(conflict.Paths))
	for _, cause := range conflict.Paths {
		bound := d.Beneath(nil, cause)
		if old := oldName(d, cause); old != "" {
			bound = append(bound, old)
			bound = addParents(d, bound, func(e *delta.Entry) bool { return e.Mode == 0 })
		}
		if !guard.IsSetting(cause) {
			bound = append(bound, units.gather(cause).paths...)
		}
		for _, path := range bound {
			reasons[path] = fmt.Sprintf("it belongs with the change to %q, which clashes", cause)
		}
	}
	for i, path := range conflict.Paths {
		reasons[path] = conflict.Reasons[i]
	}
	return reasons
}

// oldName returns the path that d deletes by renaming the folder's file to path, or "". Landing that
// alone would take the file out of the folder.
func oldName(d *delta.Delta, path string) string {
	e := d.Get(path)
	if e == nil || e.File == nil || e.File.Origin == nil {
		return ""
	}
	if old := d.Get(e.File.Origin.Path); old == nil || old.Mode != 0 {
		return ""
	}
	return e.File.Origin.Path
}
