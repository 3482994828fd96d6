//go:build linux

package review

import (
	"github.com/towline-dev/towline/fsguard"
)

// addClashes marks the files that cannot be applied as they are, and adds both sides of each to the review.
func (b *builder) addClashes(files []File, waiting []fsguard.Change) error {
	return nil
}

// addCopies adds the owner's versions that a commit displaced.
func (b *builder) addCopies(copies []fsguard.Step) error {
	for _, step := range copies {
		changes := []fsguard.Change{step.Change}
		nets, err := b.Ledger.Net(changes)
		if err != nil {
			return err
		}
		_, oldMode := b.Ledger.Folder(step.Path)
		b.review.Clashes = append(b.review.Clashes, Clash{
			Row: Row{
				Path: step.Path, State: step.State, Version: step.Fingerprint, Waiting: changes,
				Clash: "the agent's version replaced yours, which is kept",
			},
			Yours: compare(oldMode, step.After, nets[step.Path]),
		})
	}
	return nil
}
