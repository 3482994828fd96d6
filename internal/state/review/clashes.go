//go:build linux

package review

import (
	"bytes"
	"slices"

	"github.com/towline-dev/towline/fsguard"
)

// maxCompared is how many clashes have both of their sides read.
const maxCompared = 200

// addClashes marks the files that cannot be applied as they are, and adds both sides of each to the review.
func (b *builder) addClashes(files []File, waiting []fsguard.Change) error {
	if len(waiting) == 0 {
		return nil
	}
	clashes, err := b.Ledger.Clashes(waiting)
	if err != nil {
		return err
	}
	byPath := map[string]fsguard.Clash{}
	for _, clash := range clashes {
		byPath[clash.Change.Path] = clash
	}
	for i := range files {
		file := &files[i]
		found, clashes := byPath[file.Path]
		if !clashes {
			continue
		}
		file.Clash = found.Reason
		if isStore(file.Path) {
			continue // its repository's row says so
		}
		clash := Clash{Row: file.Row, Group: found.Change.Group, CanOverwrite: found.CanOverwrite}
		clash.Waiting = []fsguard.Change{found.Change} // whose fingerprint covers the owner's version too
		if err := b.compareSides(&clash, *file); err != nil {
			return err
		}
		b.review.Clashes = append(b.review.Clashes, clash)
	}
	return nil
}

// compareSides shows what each side made of the version that the waiting change began with.
func (b *builder) compareSides(clash *Clash, file File) error {
	if len(b.review.Clashes) >= maxCompared {
		clash.Yours.notef("not shown among so many; review this path alone")
		clash.Agents = clash.Yours
		return nil
	}
	step := file.steps[len(file.steps)-1]
	nets, err := b.Ledger.Net([]fsguard.Change{step.Change})
	agents := nets[file.Path]
	clash.Agents = compare(step.Before, step.After, agents)
	yours, mode := b.Ledger.Folder(file.Path)
	if agents.FromFolder {
		clash.Yours = compare(0, mode, yours)
		clash.Yours.notef("shown whole, since the version that both began with is not kept")
		return err
	}
	yours.Before, yours.Omitted = agents.Before, yours.Omitted || agents.Omitted
	clash.Yours = compare(step.Before, mode, yours)
	return err
}

// addCopies adds the owner's versions that a commit displaced, the newest first. One that the folder
// has again, as after an undo, leaves nothing to decide.
func (b *builder) addCopies(copies []fsguard.Step) error {
	for _, step := range slices.Backward(copies) {
		changes := []fsguard.Change{step.Change}
		nets, err := b.Ledger.Net(changes)
		if err != nil {
			return err
		}
		net := nets[step.Path]
		_, mode := b.Ledger.Folder(step.Path)
		if mode == step.After && !net.Omitted && !net.Stale && bytes.Equal(net.Before, net.After) {
			continue
		}
		b.note(step)
		row := Row{
			Path: step.Path, State: step.State, Version: step.Fingerprint, Waiting: changes,
			Clash: "the agent's version replaced yours, which is kept",
		}
		b.review.Clashes = append(b.review.Clashes, Clash{Row: row, Yours: compare(mode, step.After, net)})
	}
	return nil
}
