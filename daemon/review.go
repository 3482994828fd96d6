//go:build linux

package daemon

import (
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/owner"
)

// Overwrite is [fsguard.Workspace.Overwrite], reported as an event.
func (d *Daemon) Overwrite(changes []fsguard.Change) (fsguard.Outcome, error) {
	outcome, err := d.workspace.Overwrite(changes)
	d.reportChanges(string(owner.Apply), outcome)
	return outcome, err
}

// Drop is [fsguard.Workspace.Drop], reported as an event.
func (d *Daemon) Drop(changes []fsguard.Change) (fsguard.Outcome, error) {
	outcome, err := owner.DiscardChanges(d.workspace, changes)
	d.reportChanges(string(owner.Discard), outcome)
	return outcome, err
}

// Redo brings back what [Daemon.Undo] took, and reports it as an event.
func (d *Daemon) Redo(selection fsguard.Selection) (fsguard.Outcome, error) {
	outcome, err := d.workspace.Owner().Redo(selection)
	d.reportChanges("redo", outcome)
	return outcome, err
}

// LogDir returns the directory of the session's audit log.
func (d *Daemon) LogDir() string { return d.session.Path(audit.Dir) }
