//go:build linux

package session

import (
	"os"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/state/audit"
)

// InheritLogs gives a session that has never run a copy of the request journal and the
// audit log of the one that it replaces, which must not be running.
func (s Session) InheritLogs(replaced Session) error {
	if err := os.MkdirAll(s.Path("."), 0o700); err != nil {
		return err
	}
	for _, name := range []string{"journal", audit.Dir} {
		from := replaced.Path(name)
		err := withTree(from, func(*beneath.Root) error { return os.CopyFS(s.Path(name), os.DirFS(from)) })
		if err != nil {
			return err
		}
	}
	return nil
}
