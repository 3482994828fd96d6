package statefile

import (
	"errors"
	"os"
	"path/filepath"
)

// Dir returns the directory for this user's state. It may not exist yet.
func Dir() (string, error) {
	if root := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(root) {
		return filepath.Join(root, "towline"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("set HOME or XDG_STATE_HOME, so that Towline has a place for its files")
	}
	return filepath.Join(home, ".local", "state", "towline"), nil
}
