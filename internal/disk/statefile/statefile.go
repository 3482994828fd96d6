// Package statefile keeps small JSON files that only their owner can read and
// that a crash never leaves half written.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// Save replaces the file at path with value, durably. By convention value has a
// field "version", which Load checks.
func Save(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// The new file is private from the start, unless it takes the mode of an old one.
	if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := atomic.WriteFile(path, bytes.NewReader(append(data, '\n'))); err != nil {
		return err
	}
	if parent, err := os.Open(dir); err == nil {
		_ = parent.Sync() // not every system can sync a directory
		parent.Close()
	}
	return nil
}

// Load reads the file at path into value. It refuses a version above newest,
// because saving such a file again would drop what this build does not know.
func Load(path string, newest int, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	if header.Version < 1 {
		return fmt.Errorf("%s is damaged: it has no format version", path)
	}
	if header.Version > newest {
		return fmt.Errorf("%s has format version %d and this Towline reads up to %d; upgrade Towline",
			path, header.Version, newest)
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}
