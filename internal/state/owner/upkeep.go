//go:build linux

package owner

import (
	"errors"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/session"
)

// WithWorkspace calls use with the workspace of a session whose lock the caller holds.
func WithWorkspace(s session.Session, use func(*fsguard.Workspace) error) error {
	workspace, err := openWorkspace(s)
	if err != nil {
		return err
	}
	err = use(workspace)
	return errors.Join(err, workspace.Close())
}
