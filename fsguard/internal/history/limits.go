//go:build linux

package history

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const limitsVersion = 1

// Limits bound a history. They are stored in it, so that every session and command
// keeps to the same ones.
type Limits struct {
	// Bytes bounds the disk that it uses, but for the only copies of the owner's files.
	Bytes int64 `json:"bytes,omitzero"`
	// Age is how long a commit is kept.
	Age time.Duration `json:"nanoseconds,omitzero"`
}

type limitsFile struct {
	Version int `json:"version"`
	Limits
}

func (s *Store) limitsPath() string { return filepath.Join(s.dir, "limits.json") }

// chosenLimits returns those that the owner has set. The others are zero.
func (s *Store) chosenLimits() (Limits, error) {
	var file limitsFile
	err := statefile.Load(s.limitsPath(), limitsVersion, &file)
	if errors.Is(err, fs.ErrNotExist) {
		return Limits{}, nil
	}
	if err == nil && (file.Bytes < 0 || file.Age < 0) {
		err = fmt.Errorf("%s is damaged: a limit is negative", s.limitsPath())
	}
	return file.Limits, err
}

// Limits returns the limits in force.
func (s *Store) Limits() (Limits, error) {
	chosen, err := s.chosenLimits()
	return Limits{cmp.Or(chosen.Bytes, s.options.MaxBytes), cmp.Or(chosen.Age, s.options.MaxAge)}, err
}

// SetLimits stores those of the limits that are not zero. They apply from the next commit.
func (s *Store) SetLimits(limits Limits) error {
	if limits.Bytes < 0 || limits.Age < 0 {
		return fmt.Errorf("a limit of the history cannot be negative: %w", fs.ErrInvalid)
	}
	return s.locked(func() error {
		old, err := s.chosenLimits()
		if err != nil && (limits.Bytes == 0 || limits.Age == 0) {
			return fmt.Errorf("%w; set both limits to replace it", err)
		}
		limits = Limits{cmp.Or(limits.Bytes, old.Bytes), cmp.Or(limits.Age, old.Age)}
		if err == nil && limits == old {
			return nil
		}
		s.head.Trimmed = 0
		return statefile.Save(s.limitsPath(), limitsFile{limitsVersion, limits})
	})
}
