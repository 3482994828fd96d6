//go:build linux

package fsguard

import (
	"bytes"
	"context"
	"errors"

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
	indexes := w.waitingIndexes()
	w.config.Rules = w.adapted(set, w.tree.Case)
	tx.SetRules(w.config.Rules)
	w.feed.Rescan()
	for path, unmarked := range indexes {
		err = errors.Join(err, w.markAgain(tx, path, unmarked))
	}
	return err
}

// waitingIndexes returns each git index that has not landed, without the marks of what is hidden now.
// Such an index is not filtered as it is read, so it has to be marked again under new rules. Otherwise
// git would take a newly hidden file for deleted, and the owner's index keep the marks of one that is not.
func (w *Workspace) waitingIndexes() map[string][]byte {
	indexes := map[string][]byte{}
	for _, path := range w.delta.Paths() {
		if !guard.IsIndex(path) {
			continue
		}
		_, content, err := w.readForEdit(path)
		if err != nil {
			continue // it is deleted, or is not the agent's to change
		}
		indexes[path] = content
		// Its only error is that of reading the content.
		unmarked, _ := w.git.ForOwner(path, bytes.NewReader(content), int64(len(content)))
		if unmarked != nil {
			indexes[path] = unmarked
		}
	}
	return indexes
}

func (w *Workspace) markAgain(tx *tree.Tx, path string, index []byte) error {
	if marked := w.git.Filter(path, bytes.NewReader(index), int64(len(index))); len(marked) > 0 {
		index = marked
	}
	found, content, err := w.readForEdit(path)
	if err != nil || bytes.Equal(content, index) {
		return nil // the new rules may have taken it from the agent
	}
	staged, err := w.delta.Store(bytes.NewReader(index), found.Stat.Mode, &found.Stat)
	if err != nil {
		return err
	}
	return tx.Replace(found, staged)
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
