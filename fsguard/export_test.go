//go:build linux

package fsguard

import "github.com/towline-dev/towline/fsguard/internal/overlay"

// Attach takes the kernel's place.
func Attach(w *Workspace) (*overlay.Mount, error) { return overlay.Attach(w.tree) }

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
