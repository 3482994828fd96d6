//go:build linux

package fsguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/git"
)

// Step is a change, with what a review needs to know of it before it reads any content.
type Step struct {
	Change
	// Before and After are st_mode, or 0 where there is nothing.
	Before, After uint32
	// By lists who made the change, the latest last. It is never empty.
	By []Author
	// Undone marks a committed change that has been taken back.
	Undone bool
}

// Author is a request or a background process.
type Author struct {
	Label
	Time time.Time
}

func authorsOf(d *delta.Delta, path string) (by []Author) {
	if d.About.ID == "" { // the live delta, and no set-aside group
		for _, a := range d.Authors(path) {
			by = append(by, Author{Label{Task: a.Task, Summary: a.Summary}, a.Time})
		}
	}
	if by == nil {
		by = []Author{{Label{Task: d.About.Task, Summary: d.About.Summary}, d.About.Time}}
	}
	return by
}

// Landed returns the steps of the commits that keep accepts, from the oldest on. Keep is asked
// from the latest on, and its Commit has no Changes. An undo is no step: it marks others as Undone.
func (l Ledger) Landed(keep func(Commit) bool) (steps []Step, err error) {
	commits, err := l.w.history.List(0, func(c history.Commit) bool {
		return l.includes(c) && !c.IsUndo && keep(Commit{ID: c.ID, Time: c.Time, Session: c.Session, Task: c.Task})
	})
	if err != nil {
		return nil, err
	}
	for _, commit := range slices.Backward(commits) {
		outcomes, err := l.w.history.Changes(commit.ID)
		if errors.Is(err, history.ErrNotFound) {
			continue // it has just expired
		} else if err != nil {
			return nil, err
		}
		by := []Author{{Label{Task: commit.Task, Summary: commit.Summary}, commit.Time}}
		for _, o := range outcomes {
			if !l.shows(o.Path, o.Before.Mode, o.After.Mode) {
				by[0].Summary = withheld
				continue
			}
			steps = append(steps, Step{
				Change: changeOf(o.Path, o.Before.Mode, o.After.Mode, Committed, commit.ID),
				Before: o.Before.Mode, After: o.After.Mode, By: by, Undone: commit.UndonePaths[o.Path],
			})
		}
	}
	return steps, nil
}

// Ignored maps those of the paths that git ignores to the outermost ignored directory
// around them, or else to themselves. A directory's path ends in a slash, on both sides.
// As in git, a file that the folder's repository tracks is not ignored.
func (l Ledger) Ignored(paths []string) map[string]string {
	var global []byte
	if !l.w.config.Exclusive { // a folder that nobody else uses has no owner on this machine
		global = git.GlobalIgnores(l.w.config.Folder)
	}
	tx, err := l.w.tree.Begin()
	if err != nil {
		return nil // the workspace is closed
	}
	defer l.w.end(tx)
	ignore := git.NewIgnore(l.w.git.After, global)
	roots := map[string]string{}
	for _, name := range paths {
		if root := ignore.Root(name); root != "" {
			roots[name] = root
		}
	}
	if len(roots) > 0 {
		// Without an index that can be read, nothing counts as tracked.
		index, _ := fs.ReadFile(l.w.git.Before, git.DirName+"/index")
		tracked, _ := git.Tracked(index)
		for _, name := range tracked {
			delete(roots, name)
		}
	}
	return roots
}

// GitCommits returns the ids and texts of up to limit commits in a git directory, the latest first: those
// that tips lead to and known ones do not. It runs git, which finds them among the folder's objects and the
// changes given, loose or packed. It returns what it could read.
func (l Ledger) GitCommits(gitDir string, objects []Change, tips, known []string, limit int) (ids, texts []string) {
	folder, err := filepath.EvalSymlinks(l.w.config.Folder)
	if err != nil || !l.shows(gitDir+"/objects", unix.S_IFDIR) {
		return nil, nil
	}
	const patience = 5 * time.Second // a FIFO among the objects would stop git for ever
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	walk := git.Walk{Dir: gitDir, Added: l.locate(objects), Tips: tips, Known: known, Limit: limit}
	return walk.Commits(ctx, git.Layout{Folder: folder, Shared: l.w.config.GitDir})
}

// locate returns where on the host each of the waiting regular files is, by path.
func (l Ledger) locate(changes []Change) map[string]string {
	tx, err := l.w.tree.Begin()
	if err != nil {
		return nil // the workspace is closed
	}
	defer l.w.end(tx)
	places := map[string]string{}
	for _, p := range byGroup(changes) {
		// A group that has just gone has no files to find.
		_ = l.w.inGroup(p.group, func(d *delta.Delta) error {
			dir, err := os.Readlink(fmt.Sprint("/proc/self/fd/", d.Files.FD()))
			for _, c := range p.listed {
				if e := d.Get(c.Path); err == nil && e != nil && tree.IsRegular(e.Mode) {
					places[c.Path] = filepath.Join(dir, e.File.Name())
				}
			}
			return err
		})
	}
	return places
}
