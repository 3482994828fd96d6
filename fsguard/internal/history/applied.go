//go:build linux

package history

import (
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/guard"
)

// standsAlone is false for git's state and for a database with a log, where one version's file must
// not meet another's.
func (j *judge) standsAlone(path string) bool {
	return guard.StateOf(path) == "" && !slices.ContainsFunc(guard.Companions(path), func(companion string) bool {
		now, _ := File{j.folder, companion}.identify() // what cannot be looked at fails the commit
		return companion != path && (now.exists() || j.byPath[companion] != nil)
	})
}

// wasApplied reports whether a path came from base to now by nothing but applies of the same session's
// changes. A waiting change that clashes with now then clashes with no work of the owner's.
func (j *judge) wasApplied(path string, base, now Identity) bool {
	if j.record.AppliedFrom == "" {
		return false
	}
	if j.applied == nil {
		j.readApplied()
	}
	for _, e := range j.applied[name(path)] {
		if e.Status != Applied || !sameData(e.After, now) {
			return false
		}
		now = e.Before
		if sameData(now, base) {
			return true
		}
	}
	return false
}

// readApplied looks only at recent applies, since a preview of clashes pays for it each time.
func (j *judge) readApplied() {
	const most = 20
	j.applied = map[name][]*entry{}
	read := 0
	// What cannot be read counts as a clash.
	_ = j.walk(j.head, func(rec *record, _ map[name]bool) (bool, error) {
		if rec.AppliedFrom != j.record.AppliedFrom {
			return j.head.Next-rec.Seq < 10*most, nil
		}
		rec, err := readRecord(j.inCommit(rec.Seq, recordFile), true)
		if err != nil {
			return false, err
		}
		for _, e := range rec.entries {
			if e.Status.changed() {
				j.applied[e.Path] = append(j.applied[e.Path], e)
			}
		}
		read++
		return read < most, nil
	})
}
