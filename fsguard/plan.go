//go:build linux

package fsguard

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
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

// isLock reports whether the agent has made a lock file at path. In the folder it would
// stop the owner's git, so it never goes there.
func (w *Workspace) isLock(path string) bool {
	f := w.delta.Get(path).File
	return f != nil && !f.Carried && guard.Classify(path).Role == guard.Lock
}

// busyRepositories returns those in which git is in the middle of something.
func (w *Workspace) busyRepositories(paths []string) map[string]bool {
	busy := map[string]bool{}
	for _, path := range paths {
		if w.isLock(path) && !guard.IsHousekeeping(path) {
			busy[guard.Classify(path).Repository] = true
		}
	}
	return busy
}

// holds returns the reason for each of the paths that must wait for the owner.
func (w *Workspace) holds(paths []string) map[string]string {
	reasons := w.gitHolds(paths)
	for _, path := range paths {
		if !w.allowed(path, w.delta.Get(path)) {
			reasons[path] = "the rules no longer let the agent change it"
		}
	}
	if len(reasons) > 0 {
		w.holdDependents(paths, reasons)
	}
	return reasons
}

// holdDependents adds the changes that cannot land without one that is held.
func (w *Workspace) holdDependents(paths []string, reasons map[string]string) {
	for dir := range parentsOf(slices.Collect(maps.Keys(reasons))) {
		if e := w.delta.Get(dir); e != nil && !e.IsDir() && reasons[dir] == "" {
			reasons[dir] = "it holds a path that is held"
		}
	}
	// Nothing can land in a directory that replaces a held file. Sorting puts parents first.
	blocked := map[string]bool{}
	for _, dir := range slices.Sorted(maps.Keys(parentsOf(paths))) {
		above, _ := delta.Split(dir)
		blocked[dir] = blocked[above] || reasons[dir] != "" && w.delta.Get(dir).IsDir()
	}
	for _, path := range paths {
		if dir, _ := delta.Split(path); blocked[dir] && reasons[path] == "" {
			reasons[path] = "it is in a directory that is held"
		}
	}
}

// allowed checks an entry against the rules, which a restart may have tightened.
func (w *Workspace) allowed(path string, e *delta.Entry) bool {
	if e.IsDir() && e.Base.Mode == 0 && w.config.Rules.AnyWritable(path) {
		return true
	}
	return w.tree.Level(path, e.IsDir() || e.Mode == 0 && tree.IsDir(e.Base.Mode)) == rules.Write
}

// plan turns entries of d into changes for history. The caller abandons the
// temporary files afterwards.
func (w *Workspace) plan(d *delta.Delta, paths []string) (changes []history.Change, temporary []*delta.File, _ error) {
	const smallFile = 64 << 10
	ignore := w.git.Ignore()
	for _, path := range paths {
		e := d.Get(path)
		change := history.Change{Path: path, Base: e.Base, Mode: e.Mode}
		if e.BaseFile != nil {
			change.BaseContent = history.File{Root: d.Files, Path: e.BaseFile.Name()}
		}
		if e.ModTime != 0 {
			change.ModTime = time.Unix(0, e.ModTime)
			// A group's directories count as touched when it is loaded.
			if touched := d.Touched(path); touched != 0 && d == w.delta && e.IsDir() {
				change.ModTime = time.Unix(0, touched)
			}
		}
		if e.File != nil {
			source, err := w.forOwner(d, path, e)
			if err != nil {
				return nil, temporary, err
			}
			if source != e.File {
				temporary = append(temporary, source)
			}
			change.Source = history.File{Root: d.Files, Path: source.Name()}
			change.Appends = e.File.Appended
			noteAttributes(&change, e, source)
		}
		// Only files take space in the history, and one small one is not worth reading the ignore files for.
		wasDir := tree.IsDir(e.Base.Mode)
		onlyDirectory := e.File == nil && (wasDir || e.Base.Mode == 0)
		if !onlyDirectory && (len(paths) > 1 || e.Base.Size > smallFile) {
			change.Ignored = ignore.Ignored(path, e.IsDir() || wasDir)
		}
		changes = append(changes, change)
	}
	return changes, temporary, nil
}

// noteAttributes tells history of a file that was at most touched, or given another mode.
func noteAttributes(change *history.Change, e *delta.Entry, source *delta.File) {
	if e.AccessTime != 0 {
		change.AccessTime = time.Unix(0, e.AccessTime)
	}
	// A copy with several names must land as it is, or they would come apart.
	if !tree.IsRegular(e.Base.Mode) || source.CopyOf != e.Base || len(source.Paths) > 1 {
		return
	}
	stat, err := change.Source.Root.Lstat(change.Source.Path)
	change.SameContent = err == nil
	if err == nil && e.ModTime == 0 && stat.Mtim.Nano() != e.Base.Mtime {
		change.ModTime = time.Unix(0, stat.Mtim.Nano())
	}
}

// forOwner returns the file to commit for an entry: its own, or for a git index, a new
// one without what only the sandbox needed.
func (w *Workspace) forOwner(d *delta.Delta, path string, e *delta.Entry) (*delta.File, error) {
	if !tree.IsRegular(e.Mode) || !guard.IsIndex(path) {
		return e.File, nil
	}
	stat, err := d.Files.Lstat(e.File.Name())
	if err != nil {
		return nil, err
	}
	file, err := d.Files.OpenFile(e.File.Name(), unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := w.git.ForOwner(path, file, stat.Size)
	if err != nil || content == nil {
		return e.File, err
	}
	return d.Store(bytes.NewReader(content), e.Mode, &stat)
}
