//go:build linux

package fsguard

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/overlay"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// inDelta drops the paths that have no entry.
func inDelta(d *delta.Delta, paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return d.Get(path) == nil })
}

// withParents adds the directories that d makes above the paths, and sorts them.
func withParents(d *delta.Delta, paths []string) []string {
	return addParents(d, paths, (*delta.Entry).IsDir)
}

// withRemovedParents adds the directories above the paths that d deletes or replaces,
// and sorts them. A file cannot come back to a directory that stays deleted.
func withRemovedParents(d *delta.Delta, paths []string) []string {
	return addParents(d, paths, func(e *delta.Entry) bool { return !e.IsDir() })
}

func addParents(d *delta.Delta, paths []string, wanted func(*delta.Entry) bool) []string {
	all := slices.Clone(paths)
	for dir := range parentsOf(paths) {
		if e := d.Get(dir); e != nil && wanted(e) {
			all = append(all, dir)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// parentsOf returns every directory above any of the paths, visiting each once.
func parentsOf(paths []string) map[string]bool {
	parents := map[string]bool{}
	for _, path := range paths {
		for dir := range delta.Parents(path) {
			if parents[dir] {
				break
			}
			parents[dir] = true
		}
	}
	return parents
}

// isLock reports whether the agent has made one of git's lock files at path.
// In the folder it would stop the owner's git, so it never goes there.
func (w *Workspace) isLock(path string) bool {
	_, lock := overlay.GitLock(path)
	f := w.delta.Get(path).File
	return lock && f != nil && !f.Carried
}

// busyRepositories returns the git directories in which git is in the middle of something.
func (w *Workspace) busyRepositories(paths []string) map[string]bool {
	busy := map[string]bool{}
	for _, path := range paths {
		// Housekeeping holds these after the command that started it has exited.
		_, name := delta.Split(path)
		if w.isLock(path) && name != "maintenance.lock" && !strings.HasPrefix(name, "gc.") {
			dir, _ := overlay.GitDir(path)
			busy[dir] = true
		}
	}
	return busy
}

func repositoryOf(path string) string {
	dir, _ := overlay.GitDir(path + "/")
	return dir
}

func (w *Workspace) newHolds(after overlay.View) *git.Holds {
	return &git.Holds{Before: w.tree.Bare(), After: after, Folder: w.config.Folder, Extra: w.heldExtra}
}

// holds says why each of the paths that must wait for the owner must.
func (w *Workspace) holds(paths []string) map[string]string {
	reasons := map[string]string{}
	judge := w.newHolds(w.tree.Unruled())
	for _, path := range paths {
		reason := ""
		if !w.allowed(path, w.delta.Get(path)) {
			reason = "the rules no longer let the agent change it"
		} else if w.config.Rules.Holds() {
			reason = judge.Reason(path)
		}
		if reason == "" {
			continue
		}
		reasons[path] = reason
		for dir := range delta.Parents(path) {
			if e := w.delta.Get(dir); e != nil && !e.IsDir() && reasons[dir] == "" {
				reasons[dir] = "it holds a path that is held"
			}
		}
	}
	// Nothing can land in a directory that replaces a held file.
	for _, path := range paths {
		for dir := range delta.Parents(path) {
			if reasons[dir] != "" && reasons[path] == "" && w.delta.Get(dir).IsDir() {
				reasons[path] = "it is in a directory that is held"
			}
		}
	}
	return reasons
}

// allowed checks an entry against the rules, which a restart may have tightened.
func (w *Workspace) allowed(path string, e *delta.Entry) bool {
	if e.IsDir() && e.Base.Mode == 0 && w.config.Rules.AnyWritable(path) {
		return true
	}
	return w.tree.Level(path, e.IsDir() || e.Mode == 0 && overlay.IsDir(e.Base.Mode)) == rules.Write
}

// plan turns entries of d into changes for history. The caller abandons the
// temporary files afterwards.
func (w *Workspace) plan(d *delta.Delta, paths []string) (changes []history.Change, temporary []*delta.File, err error) {
	var ignore *git.Ignore
	for _, path := range paths {
		e := d.Get(path)
		change := history.Change{Path: path, Base: e.Base, Mode: e.Mode}
		if e.BaseFile != nil {
			change.BaseContent = history.File{Root: d.Files, Path: e.BaseFile.Name()}
		}
		if e.ModTime != 0 {
			change.ModTime = time.Unix(0, cmp.Or(d.Touched(path), e.ModTime))
			if d != w.delta {
				change.ModTime = time.Unix(0, e.ModTime) // a group's directories were touched by loading it
			}
		}
		if source := e.File; source != nil {
			if unmarked, err := w.unmarkIndex(d, path, e); err != nil {
				return nil, temporary, err
			} else if unmarked != nil {
				source, temporary = unmarked, append(temporary, unmarked)
			}
			change.Source = history.File{Root: d.Files, Path: source.Name()}
		}
		// Reading the ignore files is not worth it for one small file.
		if len(paths) > 1 || e.Base.Size > history.MaxMergeSize {
			if ignore == nil {
				ignore = git.NewIgnore(w.tree.Unruled(), nil)
			}
			change.Ignored = ignore.Ignored(path, e.IsDir() || overlay.IsDir(e.Base.Mode))
		}
		changes = append(changes, change)
	}
	return changes, temporary, nil
}

// unmarkIndex returns a git index without the marks that the sandbox needed, which
// would hide the owner's own edits. For any other file it returns nil.
func (w *Workspace) unmarkIndex(d *delta.Delta, path string, e *delta.Entry) (*delta.File, error) {
	worktree, ok := w.tree.IndexOf(path)
	if !ok || !overlay.IsRegular(e.Mode) || e.File.Size() > maxEdit {
		return nil, nil
	}
	stat, err := d.Files.Lstat(e.File.Name())
	if err != nil {
		return nil, err
	}
	index, err := readAll(d.Files, e.File.Name())
	if err != nil {
		return nil, err
	}
	owners, _ := readAll(w.folder, path) // there may be none
	unmarked, changed, err := git.UnmarkHidden(index, owners, w.tree.Unreadable(worktree))
	if err != nil || !changed {
		return nil, nil // an index that cannot be read was not marked either
	}
	return d.Store(bytes.NewReader(unmarked), e.Mode, &stat)
}

func readAll(root *beneath.Root, path string) ([]byte, error) {
	file, err := root.OpenFile(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxEdit))
}
