package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// OpenExistingDir is [OpenDir], but refuses to start a new state.
func OpenExistingDir(root string) (*Dir, error) {
	if _, err := os.Stat(filepath.Join(root, formatFile)); err != nil {
		return nil, fmt.Errorf("%s is not the state of a gateway that ran without --database: %w", root, err)
	}
	return OpenDir(root)
}

// HasSecret reports whether [Dir.Secret] has made one.
func (d *Dir) HasSecret() bool {
	_, err := os.Stat(d.path(secretFile))
	return !errors.Is(err, fs.ErrNotExist)
}
