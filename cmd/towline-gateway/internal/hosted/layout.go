package hosted

import (
	"path/filepath"

	"github.com/towline-dev/towline/internal/state/session"
)

// The parts of a sandbox's directory.
const (
	workspaceDir = "workspace"
	stateDir     = "state"
)

// locate returns the session that a sandbox's daemon runs.
func locate(dir string) (session.Session, error) {
	return session.Locate(filepath.Join(dir, stateDir), filepath.Join(dir, workspaceDir), "")
}

// Moved reports whether a sandbox that has run is now at another path. Its daemon files
// the home, journal and history by the workspace's path, and so would find none of them.
func Moved(dir string) bool {
	s, err := locate(dir)
	return err == nil && len(s.Names()) == 0
}
