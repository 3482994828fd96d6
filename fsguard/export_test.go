//go:build linux

package fsguard

import "github.com/towline-dev/towline/fsguard/internal/nodes"

// Attach takes the kernel's place.
func Attach(w *Workspace) (*nodes.Cache, error) { return nodes.Attach(w.tree) }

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
