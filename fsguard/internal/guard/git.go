//go:build linux

package guard

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/internal/disk/beneath"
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
	Stamps     Stamps

	folder string
	root   *beneath.Root
	layout git.Layout
	// outside is the git directory that is grafted onto root, or nil.
	outside *beneath.Root
	// registration is the folder's own, if it is a linked worktree whose git directory is shared.
	registration string

	// Only the judges of holds use the rest, one at a time.

	// report has what the settings outside the folder make git run or obey.
	report     *git.Report
	provenance provenance
}

// OpenGit looks at the repositories in a folder, in a time that does not grow with it.
// The folder is given as root, and by its absolute path with no links.
//
// The git directory of a linked worktree or submodule is grafted onto root, since any
// session may have to finish or undo a commit to it. The agent gets it only if it is
// the one named by shared.
func OpenGit(ctx context.Context, root *beneath.Root, folder, shared string) (*Git, error) {
	g := &Git{folder: folder, root: root, layout: git.Layout{Folder: folder}}
	if found := git.FindOutside(folder); found.Shareable {
		outside, err := beneath.Open(found.GitDir)
		if err != nil {
			return nil, err
		}
		g.outside = outside
		root.Graft(git.SharedDir, outside)
		if found.GitDir == shared {
			g.layout.Shared, g.registration = shared, found.Registration
		}
	}
	g.report = git.Inspect(ctx, g.layout, nil)
	return g, nil
}

// KeepEvidenceIn names the directory, common to the folder's sessions, for the record of
// what is the owner's own. Call it before [Git.Judge], with Warn set.
func (g *Git) KeepEvidenceIn(dir string) {
	g.provenance = provenance{layout: g.layout, file: filepath.Join(dir, "provenance.json"), warn: g.Warn}
}

// Close releases what OpenGit grafted. Call it once root is no longer used.
func (g *Git) Close() {
	if g.outside != nil {
		g.outside.Close()
	}
}

// Warnings returns what the owner should know of the repositories. It reads each index.
func (g *Git) Warnings(ctx context.Context) []string {
	return git.Inspect(ctx, g.layout, g.hiddenIn(".")).Warnings()
}

// HistoryWarning says if git's history holds the content of a file that the agent may
// not read, or returns "". It takes as long as the history is, or until ctx ends.
func (g *Git) HistoryWarning(ctx context.Context) string {
	return git.HistoryWarning(git.HiddenInHistory(ctx, g.layout, g.hiddenIn(".")))
}

// Pending describes a change that has yet to be committed.
type Pending = git.Change

// Judge returns the reason for each of the changes that waits for the owner. unchanged
// reports whether no agent has ever changed the folder. Calls of Judge, Holds and
// UndoHolds must not overlap.
func (g *Git) Judge(changes map[string]Pending, unchanged func() bool) map[string]string {
	g.provenance.update(unchanged)
	holds := g.Holds()
	holds.Provenance = &g.provenance
	return holds.Judge(changes)
}

// Holds returns a judge of single paths, under the owner's settings as they are now.
func (g *Git) Holds() *git.Holds {
	if g.report.Stale() {
		g.report = git.Inspect(context.Background(), g.layout, nil)
	}
	return &git.Holds{
		Before: g.Before, After: g.After, Folder: g.layout.Folder, Shared: g.layout.Shared,
		Extra: g.report.Held, Hooks: g.report.Hooks,
	}
}

// UndoHolds is Holds for an undo, which does not go through the delta.
func (g *Git) UndoHolds() *git.Holds {
	holds := g.Holds()
	holds.After = g.Before
	return holds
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
