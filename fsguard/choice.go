//go:build linux

package fsguard

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// purpose is what the owner chose some changes for.
type purpose int

const (
	toApply purpose = iota
	toDiscard
)

// choice is what the owner's list of changes stands for.
type choice struct {
	// parts has the live delta's first.
	parts     []part
	conflicts []history.Conflict
	// notes say where that is more, or less, than the owner may expect.
	notes []string
}

// part is what was chosen of the live delta, or of one set-aside group.
type part struct {
	group  string
	listed []Change
	// paths are those of listed, and all that they stand for, sorted.
	paths []string
}

// byGroup sorts waiting changes into parts, without their paths. It passes over the rest.
func byGroup(changes []Change) []part {
	parts := []part{{}}
	indexes := map[string]int{"": 0}
	for _, c := range changes {
		if c.State == Conflict || c.State == Committed {
			continue
		}
		i, known := indexes[c.Group]
		if !known {
			i, indexes[c.Group] = len(parts), len(parts)
			parts = append(parts, part{group: c.Group})
		}
		parts[i].listed = append(parts[i].listed, c)
	}
	return slices.DeleteFunc(parts, func(p part) bool { return len(p.listed) == 0 })
}

// choose gives ErrConflict unless all changes are as the owner saw them. It needs the Tx.
func (w *Workspace) choose(changes []Change, aim purpose) (*choice, error) {
	chosen := &choice{parts: byGroup(changes)}
	copies := conflictFinder{history: w.history}
	for _, c := range changes {
		if c.State == Committed {
			return nil, fmt.Errorf("%q is already committed: %w", c.Path, unix.EINVAL)
		}
		if c.State != Conflict {
			continue
		}
		found, err := copies.find(c)
		if err == nil && aim == toApply {
			err = w.checkReplaced(c)
		}
		if err != nil {
			return nil, err
		}
		chosen.conflicts = append(chosen.conflicts, found)
	}
	for i, p := range chosen.parts {
		err := w.inGroup(p.group, func(d *delta.Delta) error {
			if err := checkFingerprints(d, p.listed); err != nil {
				return err
			}
			x := w.newExpansion(d, p.listed, aim)
			err := x.run()
			chosen.parts[i].paths = slices.Sorted(maps.Keys(x.paths))
			chosen.notes = append(chosen.notes, x.notes...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return chosen, nil
}
