//go:build linux

package history

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

const (
	gapsVersion = 1
	// maxGaps bounds the tasks whose dropped commits are remembered one by one.
	maxGaps = 1000
)

// gap says that commits have been dropped, so that an undo which reaches them can tell.
type gap struct {
	// Session is empty if the gap may be any session's.
	Session string `json:"session,omitzero"`
	Task    string `json:"task,omitzero"`
	// Until is the time of the latest.
	Until time.Time `json:"until"`
}

type gapsFile struct {
	Version int   `json:"version"`
	Gaps    []gap `json:"gaps"`
}

func (s *Store) gapsPath() string { return filepath.Join(s.dir, "gaps.json") }

func (s *Store) gaps() ([]gap, error) {
	var file gapsFile
	err := statefile.Load(s.gapsPath(), gapsVersion, &file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file.Gaps, err
}

// noteGaps records that these commits are about to be dropped.
func (s *Store) noteGaps(commits []header) error {
	gaps, err := s.gaps()
	if err != nil {
		gaps = []gap{{Until: time.Now().UTC()}} // anything may be missing
	}
	for _, commit := range commits {
		if commit.Undoes == nil {
			gaps = append(gaps, gap{commit.Session, commit.Task, commit.Time})
		}
	}
	slices.SortStableFunc(gaps, func(a, b gap) int { return b.Until.Compare(a.Until) })
	seen := map[[2]string]bool{}
	gaps = slices.DeleteFunc(gaps, func(g gap) bool {
		key := [2]string{g.Session, g.Task}
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
	if len(gaps) > maxGaps {
		gaps = append(gaps[:maxGaps], gap{Until: gaps[maxGaps].Until})
	}
	if err := s.step("gaps"); err != nil {
		return err
	}
	return statefile.Save(s.gapsPath(), gapsFile{gapsVersion, gaps})
}

// droppedUntil returns the time of the latest dropped commit that a selection by task or
// time would have taken, or zero.
func (s *Store) droppedUntil(selection *Selection) (until time.Time, err error) {
	if selection.Commit != "" || selection.Task == "" && selection.Since.IsZero() {
		return until, nil
	}
	gaps, err := s.gaps()
	if err != nil {
		return until, err
	}
	for _, g := range gaps {
		ofSession := selection.Session == "" || g.Session == "" || g.Session == selection.Session
		ofTask := selection.Task == "" || g.Task == selection.Task
		if ofSession && ofTask && !g.Until.Before(selection.Since) && g.Until.After(until) {
			until = g.Until
		}
	}
	return until, nil
}
