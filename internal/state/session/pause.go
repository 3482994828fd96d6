//go:build linux

package session

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const (
	pauseFile    = "paused.json"
	pauseVersion = 1
)

type pauseRecord struct {
	Version int  `json:"version"`
	Paused  bool `json:"paused"`
}

// Paused reports whether the owner left the session paused.
func (s Session) Paused() (bool, error) {
	var record pauseRecord
	err := statefile.Load(s.Path(pauseFile), pauseVersion, &record)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot tell whether the session is paused; `towline resume` says it is not: %w", err)
	}
	return record.Paused, nil
}

// SavePaused records whether the session's next daemon starts paused.
func (s Session) SavePaused(paused bool) error {
	return save(s.Path(pauseFile), pauseRecord{pauseVersion, paused})
}
