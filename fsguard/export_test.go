//go:build linux

package fsguard

import (
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Attach takes the kernel's place.
func Attach(w *Workspace) (nodes.Request, error) {
	cache, err := nodes.Attach(w.tree)
	return cache.By(tree.Caller{}), err
}

// StallEvents keeps the workspace from acting on the folder's events during do.
func StallEvents(w *Workspace, do func()) {
	tx, _ := w.tree.Begin()
	defer tx.End()
	_ = tx.Do(func() error {
		do()
		return nil
	})
}

// AwaitingQuiet reports whether a background commit is scheduled.
func AwaitingQuiet(w *Workspace) bool {
	tx, _ := w.tree.Begin()
	defer tx.End()
	return w.quiet.timer != nil
}
