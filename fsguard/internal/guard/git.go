//go:build linux

package guard

import (
	"context"
	"io/fs"
	"strings"

	"github.com/towline-dev/towline/internal/disk/git"
)

// Git answers for the repositories of one workspace. Once its fields are set it is
// safe for concurrent use.
type Git struct {
	// Before is the folder, and After the folder with the agent's changes. The rules
	// filter neither.
	Before, After fs.FS
	// Unreadable reports whether the rules keep the agent from reading a path.
	Unreadable func(path string, isDir bool) bool
	Warn       func(sentence string)

	folder string
	// held lists paths that settings outside the folder make git run or obey.
	held []string
}

// NewGit looks at the repositories in a folder, given by its absolute path, in a time
// that does not grow with it. It also returns the paths that register worktrees outside
// the folder. They must be read-only, or git in the sandbox would prune them.
func NewGit(ctx context.Context, folder string) (g *Git, readOnly []string) {
	report := git.Inspect(ctx, folder, nil)
	return &Git{folder: folder, held: report.Held}, report.ReadOnly
}

// Warnings returns what the owner should know of the repositories. It reads each index.
func (g *Git) Warnings(ctx context.Context) []string {
	return git.Inspect(ctx, g.folder, g.hiddenIn(".")).Warnings()
}

// HistoryWarning says if git's history holds the content of a file that the agent may
// not read, or returns "". It takes as long as the history is, or until ctx ends.
func (g *Git) HistoryWarning(ctx context.Context) string {
	return git.HistoryWarning(git.HiddenInHistory(ctx, g.folder, g.hiddenIn(".")))
}

// Holds returns a judge of which changes of one commit wait for the owner.
func (g *Git) Holds() *git.Holds {
	return &git.Holds{Before: g.Before, After: g.After, Folder: g.folder, Extra: g.held}
}

// UndoHolds is Holds for an undo, which does not go through the delta.
func (g *Git) UndoHolds() *git.Holds {
	return &git.Holds{Before: g.Before, After: g.Before, Folder: g.folder, Extra: g.held}
}

// Ignore returns a matcher of the files that git ignores, for one commit.
func (g *Git) Ignore() *git.Ignore { return git.NewIgnore(g.After, nil) }

// LockTarget reports whether path is a lock file, and for which file.
func (*Git) LockTarget(path string) (target string, ok bool) {
	target, ok = strings.CutSuffix(path, lockSuffix)
	return target, ok && Classify(path).Role == Lock
}

// Mergeable reports whether two edits of a file may be merged line by line.
func (*Git) Mergeable(path string) bool { return !Classify(path).InRepository() }

// hiddenIn returns the test for hidden paths, relative to a worktree. A directory's
// path ends in a slash.
func (g *Git) hiddenIn(worktree string) func(string) bool {
	prefix := worktree + "/"
	if worktree == "." {
		prefix = ""
	}
	return func(name string) bool {
		name, isDir := strings.CutSuffix(name, "/")
		return g.Unreadable(prefix+name, isDir)
	}
}
