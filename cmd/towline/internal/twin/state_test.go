//go:build linux

package twin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// gitState prints what the owner's git says of a repository. It leaves the index as it is.
const gitState = `export GIT_OPTIONAL_LOCKS=0
git for-each-ref
git stash list
git ls-files --stage -v
git status --porcelain --branch
git worktree list --porcelain
git config --local --list | sort
git fsck --no-dangling --no-progress`

// state describes the folder as its owner finds it, a line for each file and for each fact about a repository.
// Of a git directory it lists only locks, hooks and large files, since git's own account covers the rest.
func (m *machine) state(s *scenario) (string, error) {
	var lines strings.Builder
	err := filepath.WalkDir(m.folder, func(path string, entry fs.DirEntry, walkErr error) error {
		name, err := filepath.Rel(m.folder, path)
		if err != nil {
			return err
		}
		if s.ignore.match(name) || isGitBookkeeping(name) {
			if errors.Is(walkErr, fs.ErrNotExist) {
				return nil // a watcher's temporary directory may go between being listed and being read
			}
			return walkErr
		}
		if walkErr != nil {
			return walkErr
		}
		description, err := describe(path, entry, s.varies.match(name))
		if err != nil {
			return err
		}
		fmt.Fprintln(&lines, name, description)
		if entry.Name() != ".git" {
			return nil
		}
		facts, err := m.run(fmt.Sprintf("cd %q\n%s", filepath.Dir(path), gitState))
		if err != nil {
			return fmt.Errorf("the owner's git fails in %s: %w", name, err)
		}
		for fact := range strings.Lines(facts) {
			fmt.Fprint(&lines, name, ": ", fact)
		}
		return nil
	})
	return lines.String(), err
}

func isGitBookkeeping(name string) bool {
	_, inside, found := strings.Cut("/"+name, "/.git/")
	if !found || strings.HasSuffix(inside, ".lock") {
		return false
	}
	return !strings.HasPrefix(inside, "hooks/") && !strings.HasPrefix(inside, "lfs/objects/")
}

func describe(path string, entry fs.DirEntry, varies bool) (string, error) {
	info, err := entry.Info()
	if err != nil {
		return "", err
	}
	mode := info.Mode()
	switch {
	case mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return "-> " + target, err
	case mode.IsRegular() && !varies:
		content, err := os.ReadFile(path)
		return fmt.Sprintf("%v %x", mode, sha256.Sum256(content)), err
	}
	return mode.String(), nil
}
