package statefile

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dir returns the directory for this user's state. It may not exist yet.
func Dir() (string, error) {
	return userDir("XDG_STATE_HOME", ".local/state", "has a place for its files")
}

// SettingsDir returns the directory of the owner's own settings.
func SettingsDir() (string, error) {
	return userDir("XDG_CONFIG_HOME", ".config", "can find its settings")
}

func userDir(variable, underHome, purpose string) (string, error) {
	if root := os.Getenv(variable); filepath.IsAbs(root) {
		return filepath.Join(root, "towline"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("set HOME or %s, so that Towline %s", variable, purpose)
	}
	return filepath.Join(home, underHome, "towline"), nil
}
