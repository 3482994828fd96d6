//go:build linux

package overlay

import (
	"io"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
)

// maxIndex bounds a git index that is read to be marked: some four million files.
const maxIndex = 512 << 20

// Tree is a tree that knows git's conventions.
type Tree struct{ *tree.Tree }

// New returns a Tree, with git's conventions unless config has others.
func New(config Config) (*Tree, error) {
	t := &Tree{}
	if config.Conventions == nil {
		config.Conventions = gitConventions{t}
	}
	var err error
	t.Tree, err = tree.New(config)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Attach starts serving a new mount of t.
func Attach(t *Tree) (*Mount, error) { return t.Attach() }

// Attach starts serving a new mount.
func (t *Tree) Attach() (*Mount, error) { return nodes.Attach(t.Tree) }

// Unreadable returns the test for which files of a worktree git must skip.
func (t *Tree) Unreadable(worktree string) func(string) bool {
	return func(path string) bool { return t.Level(delta.Join(worktree, path), false) < rules.Read }
}

// IndexOf reports whether path is a git index, and of which worktree.
func (t *Tree) IndexOf(path string) (worktree string, ok bool) {
	if !strings.HasSuffix(path, "/index") {
		return "", false
	}
	return git.IndexWorktree(t.Bare(), t.Aliases[0], path)
}

// GitDir returns the outermost .git directory that path lies in.
func GitDir(path string) (dir string, ok bool) {
	if strings.HasPrefix(path, ".git/") {
		return ".git", true
	}
	before, _, ok := strings.Cut(path, "/.git/")
	return before + "/.git", ok
}

// GitLock reports whether path is one of git's lock files, and for which file.
func GitLock(path string) (target string, ok bool) {
	target, ok = strings.CutSuffix(path, ".lock")
	if ok {
		_, ok = GitDir(path)
	}
	return target, ok
}

type gitConventions struct{ t *Tree }

func (gitConventions) LockTarget(path string) (string, bool) { return GitLock(path) }

func (gitConventions) Mergeable(path string) bool {
	_, inGit := GitDir(path)
	return !inGit
}

func (g gitConventions) Filters(path string) bool {
	_, ok := g.t.IndexOf(path)
	return ok
}

func (g gitConventions) Filter(path string, content io.Reader, size int64) []byte {
	worktree, _ := g.t.IndexOf(path)
	if size > maxIndex {
		return nil
	}
	index, _ := io.ReadAll(io.LimitReader(content, size))
	marked, changed, err := git.MarkHidden(index, g.t.Unreadable(worktree))
	if err != nil && len(index) > 0 {
		g.t.Warn("Git in the sandbox may report hidden files as deleted, because " + strconv.Quote(path) +
			" cannot be read: " + err.Error() + ".")
	}
	if err != nil || !changed {
		return nil
	}
	return marked
}

func (g gitConventions) Amend(lockPath string) []byte {
	worktree, ok := g.t.IndexOf(strings.TrimSuffix(lockPath, ".lock"))
	found, err := g.t.View().Find(lockPath, false)
	if !ok || err != nil || found.Stat.Size > maxIndex {
		return nil
	}
	index, _ := g.t.View().ReadFile(lockPath)
	marked, changed, err := git.MarkHidden(index, g.t.Unreadable(worktree))
	if err != nil || !changed {
		return nil
	}
	return marked
}
