//go:build linux

package history

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const formatVersion = 2

// backgroundSummary is all that marks a background commit in a record of version 1.
const backgroundSummary = "background processes"

type formatFile struct {
	Version int `json:"version"`
}

func (s *Store) formatPath() string { return filepath.Join(s.dir, "format.json") }

// storedVersion returns the format of the history, which is the newest if it is new.
func (s *Store) storedVersion() (int, error) {
	format := formatFile{formatVersion}
	err := statefile.Load(s.formatPath(), formatVersion, &format)
	if errors.Is(err, fs.ErrNotExist) {
		err = statefile.Save(s.formatPath(), format)
	}
	return format.Version, err
}

// migrateLocked brings a history of version 1 up to date, and can be repeated. Its
// records are valid as they are. It kept no note of what it dropped, so whatever is
// older than its first commit counts as a gap.
func (s *Store) migrateLocked() error {
	if s.head.First > 1 {
		first, err := readRecord(s.inCommit(s.head.First, recordFile), false)
		if err == nil {
			err = s.noteGaps([]header{{Time: first.Time.Add(-1)}})
		}
		if err != nil && !gone(err) {
			return err
		}
	}
	return statefile.Save(s.formatPath(), formatFile{formatVersion})
}
