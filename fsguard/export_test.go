//go:build linux

package fsguard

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
	return w.quiet != nil
}
