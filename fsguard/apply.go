//go:build linux

package fsguard

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// applying is one call of Apply or Overwrite.
type applying struct {
	*Workspace
	tx       *tree.Tx
	outcomes []Outcome
	// clashes holds why each path has to stay, apart from those that only wait for another.
	clashes history.ConflictError
}

func (a *applying) run(chosen *choice, overwrite bool) error {
	if overwrite {
		if err := a.checkOverwritten(chosen); err != nil {
			return err
		}
	}
	a.outcomes = append(a.outcomes, Outcome{Notes: chosen.notes})
	for _, p := range chosen.parts {
		over := map[string]bool{}
		for _, c := range p.listed {
			over[c.Path] = overwrite
		}
		if err := a.inGroup(p.group, func(d *delta.Delta) error { return a.landPart(d, p.paths, over) }); err != nil {
			return err
		}
	}
	for _, conflict := range newestCopies(chosen.conflicts) {
		restored, err := a.restore(a.tx, conflict)
		a.outcomes = append(a.outcomes, restored)
		if err != nil {
			return err
		}
	}
	switch {
	case len(a.clashes.Paths) == 0:
		return nil
	case combine(a.outcomes).Commit == "":
		return conflictError(&a.clashes)
	}
	return fmt.Errorf("%w: the rest was applied, but not %s", ErrConflict, a.clashes.List())
}

func (a *applying) checkOverwritten(chosen *choice) error {
	for _, p := range chosen.parts {
		for _, c := range p.listed {
			if err := a.checkReplaced(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// landPart commits a set-aside group's paths together, and the live delta's by task.
func (a *applying) landPart(d *delta.Delta, paths []string, overwrite map[string]bool) error {
	if d != a.delta {
		return a.land(d, paths, overwrite)
	}
	for _, paths := range a.byTask(paths) {
		if err := a.land(d, inDelta(d, paths), overwrite); err != nil {
			return err
		}
	}
	return nil
}

// land commits those of the paths that no clash holds up.
func (a *applying) land(d *delta.Delta, paths []string, overwrite map[string]bool) error {
	for len(paths) > 0 {
		all := withParents(d, paths)
		outcome, err := a.commit(a.tx, d, a.appliedLabel(d, paths, all), history.Stop, all, overwrite)
		clash, ok := errors.AsType[*history.ConflictError](err)
		if !ok {
			a.outcomes = append(a.outcomes, outcome)
			return err
		}
		blocked := blockedBy(d, clash)
		stay := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return blocked[path] == "" })
		if len(stay) == 0 {
			return err
		}
		a.clashes.Paths = append(a.clashes.Paths, clash.Paths...)
		a.clashes.Reasons = append(a.clashes.Reasons, clash.Reasons...)
		a.outcomes = append(a.outcomes, Outcome{Conflicts: leaves(stay)})
		paths = slices.DeleteFunc(paths, func(path string) bool { return blocked[path] != "" })
	}
	return nil
}

// appliedLabel names the work that paths hold. All has their parents too.
func (w *Workspace) appliedLabel(d *delta.Delta, paths, all []string) history.Label {
	label := history.Label{Session: w.config.Session, Task: d.About.Task, Summary: d.About.Summary}
	label.AppliedFrom = w.config.Session
	if d != w.delta || len(w.holds(all)) > 0 {
		label.Session = w.ownerSession()
	}
	if d == w.delta {
		authors := w.authorsOf(paths)
		label.Summary = listSummaries(authors)
		if len(authors) > 0 {
			label.Task = authors[len(authors)-1].Task
		}
	}
	label.Summary = strings.TrimSuffix("apply: "+label.Summary, ": ")
	return label
}

// byTask splits sorted paths of the live delta by the task that last changed them, in the order
// in which the tasks ended. What must land together goes with the latest of its tasks.
func (w *Workspace) byTask(paths []string) (split [][]string) {
	tasks := map[string][]string{}
	ended := map[string]time.Time{}
	for _, u := range w.unitsOf(paths) {
		chosen := slices.DeleteFunc(u.paths, func(path string) bool {
			_, found := slices.BinarySearch(paths, path)
			return !found
		})
		var latest delta.About
		for _, path := range chosen {
			if a := w.lastAuthor(path); a != nil && a.Time.After(latest.Time) {
				latest = a.About
			}
		}
		tasks[latest.Task] = append(tasks[latest.Task], chosen...)
		if latest.Time.After(ended[latest.Task]) {
			ended[latest.Task] = latest.Time
		}
	}
	byEnd := func(a, b string) int { return ended[a].Compare(ended[b]) }
	for _, task := range slices.SortedFunc(maps.Keys(tasks), byEnd) {
		slices.Sort(tasks[task])
		split = append(split, tasks[task])
	}
	return split
}
