//go:build linux

package nodes

import (
	"maps"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/disk/warm"
)

const (
	// Nothing is listed while idle once the kernel knows maxWarmNodes, or that would take more
	// than one in watchShare of the user's inotify watches.
	maxWarmNodes = 1 << 15
	watchShare   = 8
	// batchCost is about how many names are listed at a time. A directory costs as much as dirCost of them.
	batchCost = 256
	dirCost   = 16
	// maxWarmDirSize leaves out a directory with far more in it than git tracks.
	maxWarmDirSize = 64 * warm.MaxEntries
)

// warmer is the [warm.Source] of a Cache. It hands out each tracked directory at most
// once: in order while the sandbox is idle, or just ahead of a [sweep].
type warmer struct {
	c       *Cache
	tracked func() map[string]int
	// wanted holds at most one call.
	wanted chan struct{}

	// The tree's mu guards the rest.

	// dirs holds the tracked directories, sorted. Next has got as far as dirs[next].
	dirs []string
	next int
	// pending counts the tracked names in each of them that is yet to be handed out.
	// It is nil until it is first needed.
	pending    map[string]int
	maxWatches int
	// handedOut holds the steps that the helper is carrying out.
	handedOut []warm.Step
	sweep     sweep
}

// Warming implements [tree.Cache].
func (c *Cache) Warming(tracked func() map[string]int) warm.Source {
	if c.tree.Case != tree.MindsCase {
		return nil // the kernel may not remember names
	}
	c.tree.Lock()
	defer c.tree.Unlock()
	c.warmer = &warmer{c: c, tracked: tracked, wanted: make(chan struct{}, 1)}
	c.warmer.sweep.awaited = map[string]chan struct{}{}
	return c.warmer
}

// load reads the index, with no lock held. Only the Source's goroutine sets pending.
func (w *warmer) load() {
	if w.pending != nil {
		return
	}
	pending := map[string]int{}
	for path, names := range w.tracked() {
		if tree.Check(path) == nil {
			pending[path] = names
		}
	}
	// A directory sorts before those in it, and next to nothing sorts before ".".
	dirs, maxWatches := slices.Sorted(maps.Keys(pending)), inotify.MaxWatches()/watchShare
	w.c.tree.Lock()
	defer w.c.tree.Unlock()
	w.pending, w.dirs, w.maxWatches = pending, dirs, maxWatches
}

// takeLocked takes a batch of pending directories from dirs[from] on, and returns where it ended.
func (w *warmer) takeLocked(from int) (batch []string, end int) {
	cost := 0
	for end = from; end < len(w.dirs) && cost < batchCost; end++ {
		path := w.dirs[end]
		cost++
		if names := w.pending[path]; names > 0 {
			delete(w.pending, path)
			batch, cost = append(batch, path), cost+dirCost+names
		}
	}
	return batch, end
}

// Next implements [warm.Source].
func (w *warmer) Next() (steps []warm.Step, more bool) {
	w.load()
	c := w.c
	c.tree.Lock()
	defer c.tree.Unlock()
	if c.nodes.len >= maxWarmNodes || len(c.unwatched) > 0 {
		return nil, false
	}
	var batch []string
	batch, w.next = w.takeLocked(w.next)
	watches := len(c.watches)
	for _, path := range batch {
		subdirs, ok := w.listableLocked(path)
		if !ok {
			continue
		}
		watches += subdirs
		if watches > w.maxWatches {
			w.next = len(w.dirs)
			break
		}
		steps = append(steps, w.stepLocked(path))
	}
	w.handedOut = steps
	return steps, w.next < len(w.dirs)
}

// Done implements [warm.Source].
func (w *warmer) Done() {
	w.c.tree.Lock()
	defer w.c.tree.Unlock()
	w.handedOut = nil
}

// askedForLocked reports whether the helper has been told to look a path up. If that has been
// hidden since, the lookup is not the agent's attempt. W may be nil.
func (w *warmer) askedForLocked(path string) bool {
	if w == nil {
		return false
	}
	dir, base := delta.Split(path)
	return slices.ContainsFunc(w.handedOut, func(step warm.Step) bool {
		return subpath.Within(step.Dir, path) || step.Dir == dir && slices.Contains(step.Names, base)
	})
}

// listableLocked reports whether a directory is worth listing, and about how many
// subdirectories it has. Asking for a hidden one would be reported as the agent's attempt.
func (w *warmer) listableLocked(path string) (subdirs int, ok bool) {
	n := w.c.root
	if path != "." {
		n = w.c.atLocked(path)
	}
	if n != nil && n.directory != nil && n.listed {
		return 0, false
	}
	found, err := w.c.tree.View().See(path)
	ok = err == nil && tree.IsDir(found.Stat.Mode) && found.Stat.Size <= maxWarmDirSize
	return max(int(found.Stat.Nlink)-2, 0), ok
}

func (w *warmer) stepLocked(dir string) warm.Step {
	const ignoreFile = ".gitignore" // git looks for one in every directory
	step := warm.Step{Dir: dir}
	path := delta.Join(dir, ignoreFile)
	if min(w.c.tree.Level(path, false), w.c.tree.Level(path, true)) > rules.None {
		step.Names = []string{ignoreFile}
	}
	return step
}
