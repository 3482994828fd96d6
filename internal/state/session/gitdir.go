//go:build linux

package session

import (
	"errors"
	"io/fs"

	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// GitDirToShare returns the git directory outside the folder that the next start
// shares, or "". A new session shares that of a linked worktree or submodule. Any
// other shares only the one that it last had, unless the owner has asked.
func (s Session) GitDirToShare(asked bool) (string, error) {
	outside := git.FindOutside(s.Folder)
	// Commands can write to their own home, and so could lay out a git directory there.
	if !outside.Shareable || subpath.Within(outside.GitDir, s.Root) {
		return "", nil
	}
	last, err := s.Policy()
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return "", err
	}
	if asked || isNew || last.GitDir == outside.GitDir {
		return outside.GitDir, nil
	}
	return "", nil
}
