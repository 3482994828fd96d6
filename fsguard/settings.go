//go:build linux

package fsguard

import (
	"bytes"
	"context"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// Rules returns the rules in force: the owner's, adapted to the folder.
func (w *Workspace) Rules() *rules.Set { return w.tree.Rules() }

// SetRules replaces Config.Rules. When it returns they bind every process, whatever it has open
// or the kernel had cached. A change that waits, and that they no longer allow, is held.
func (w *Workspace) SetRules(set *rules.Set) error {
	w.tree.Flush() // what was written to a mapping under the old rules
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer tx.End()
	w.config.Rules = w.adapted(set, w.tree.Case)
	tx.SetRules(w.config.Rules)
	w.feed.Rescan()
	return w.markWaitingIndexes(tx)
}

// markWaitingIndexes marks the hidden files in each git index that has not landed. The agent reads
// such an index unfiltered, so its git would take a newly hidden file for deleted.
func (w *Workspace) markWaitingIndexes(tx *tree.Tx) error {
	for _, path := range w.delta.Paths() {
		if !guard.IsIndex(path) || w.tree.Level(path, false) < rules.Write {
			continue
		}
		marked := w.git.Amend(path)
		if marked == nil {
			continue
		}
		found, err := w.tree.View().Find(path, false)
		if err != nil {
			return err
		}
		staged, err := w.delta.Store(bytes.NewReader(marked), found.Stat.Mode, &found.Stat)
		if err != nil {
			return err
		}
		if err := tx.Replace(found, staged); err != nil {
			return err
		}
	}
	return nil
}

// adapted adds what the folder itself calls for to the owner's rules.
func (w *Workspace) adapted(set *rules.Set, letterCase tree.Case) *rules.Set {
	if letterCase != tree.MindsCase {
		set = set.FoldCase()
	}
	return set.Adapted(w.git.Adapt)
}

// Exposures returns a warning for each rule that shows files which the preset hides.
func (w *Workspace) Exposures(ctx context.Context) []string {
	return exposureWarnings(ctx, w.config.Folder, w.Rules(), maxExposureEntries)
}

// Reviewing reports whether changes wait for the owner. The holder of a Tx may read config.Review instead.
func (w *Workspace) Reviewing() bool {
	w.tree.RLock()
	defer w.tree.RUnlock()
	return w.config.Review
}

// SetReview replaces Config.Review. When review ends, the changes that waited for it land,
// unless they are held.
func (w *Workspace) SetReview(review bool) error {
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer tx.End()
	if review == w.config.Review {
		return nil
	}
	err = tx.Do(func() error {
		w.config.Review = review
		return nil
	})
	w.commitLeftovers(tx)
	return err
}
