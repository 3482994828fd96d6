//go:build linux

package review

import (
	"path"
	"slices"

	"github.com/towline-dev/towline/fsguard"
)

// WithDirectories adds to the changes of some rows the directories around them, which have no rows of
// their own. A directory goes with the last of what waits in it.
func (s Source) WithDirectories(changes []fsguard.Change) ([]fsguard.Change, error) {
	waiting, err := s.Ledger.Waiting(false)
	if err != nil {
		return nil, err
	}
	chosen, entered, filled, shared := places{}, places{}, places{}, places{}
	for _, change := range changes {
		chosen[placeOf(change)] = true
		entered.addParents(change)
	}
	for _, step := range waiting {
		filled.addParents(step.Change)
	}
	var rowless []fsguard.Change
	for _, step := range waiting {
		keepsMode := step.Before == 0 || step.After == 0 || step.Before == step.After
		switch {
		case chosen[placeOf(step.Change)]:
		case step.IsDir && keepsMode && filled[placeOf(step.Change)]:
			rowless = append(rowless, step.Change)
		default:
			shared.addParents(step.Change)
		}
	}
	takesHeld := slices.ContainsFunc(changes, func(c fsguard.Change) bool { return c.State == fsguard.Held })
	for _, dir := range rowless {
		if entered[placeOf(dir)] && !shared[placeOf(dir)] && (dir.State != fsguard.Held || takesHeld) {
			changes = append(changes, dir)
		}
	}
	return changes, nil
}

// places is a set of paths, each in the workspace or in a set-aside group.
type places map[[2]string]bool

func placeOf(change fsguard.Change) [2]string { return [2]string{change.Group, change.Path} }

func (p places) addParents(change fsguard.Change) {
	for dir := path.Dir(change.Path); dir != "." && !p[[2]string{change.Group, dir}]; dir = path.Dir(dir) {
		p[[2]string{change.Group, dir}] = true
	}
}
