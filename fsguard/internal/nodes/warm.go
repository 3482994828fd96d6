//go:build linux

package nodes

import (
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/warm"
)

const (
	// Nothing is listed unasked once the kernel knows maxWarmNodes, or that would take more
	// than one in watchShare of the user's inotify watches.
	maxWarmNodes = 1 << 15
	watchShare   = 8
	// batchEntries is about how much is listed between two checks that the sandbox is idle.
	batchEntries = 256
	// maxWarmDirSize leaves out a directory with far more in it than git tracks.
	maxWarmDirSize = 64 * warm.MaxEntries

	// A sweep is so many lookups of files in unlisted directories, with no longer gap between two.
	sweepLookups = 64
	sweepGap     = 100 * time.Millisecond
	// worthListing is the fewest tracked names for which a listing beats looking each up.
	worthListing = 3
	// patience is how long a lookup waits for a listing. The wait is in vain if the caller has
	// the directory locked, as unlink does, so none waits again for the length of discouraged.
	patience    = 50 * time.Millisecond
	discouraged = 10 * time.Second
)

// warmer is the [warm.Source] of a Cache. It hands out each tracked directory at most
// once: in order while the sandbox is idle, or as a sweep such as git status reaches it.
type warmer struct {
	c       *Cache
	tracked func() map[string]int
	// wanted holds at most one call.
	wanted chan struct{}

	// The tree's mu guards the rest.

	// pending counts the tracked names in each directory that is yet to be handed out.
	// It is nil until it is first needed.
	pending    map[string]int
	order      []string
	maxWatches int
	urgent     []string
	// awaited has a channel for each urgent directory, which its listing closes.
	awaited map[string]chan struct{}
	// run counts the lookups that may be a sweep, of which the last came at lastLookup.
	run                   int
	lastLookup, restUntil time.Time
}

// Warming implements [tree.Cache].
func (c *Cache) Warming(tracked func() map[string]int) warm.Source {
	if c.tree.Case != tree.MindsCase {
		return nil // the kernel may not remember names
	}
	c.tree.Lock()
	defer c.tree.Unlock()
	c.warmer = &warmer{c: c, tracked: tracked, wanted: make(chan struct{}, 1), awaited: map[string]chan struct{}{}}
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
	order, maxWatches := slices.Sorted(maps.Keys(pending)), inotify.MaxWatches()/watchShare
	w.c.tree.Lock()
	defer w.c.tree.Unlock()
	w.pending, w.order, w.maxWatches = pending, order, maxWatches
}

// Next implements [warm.Source].
func (w *warmer) Next() (steps []warm.Step) {
	w.load()
	c := w.c
	c.tree.Lock()
	defer c.tree.Unlock()
	entries, watches := 0, len(c.watches)
	for ; len(w.order) > 0 && entries < batchEntries; w.order = w.order[1:] {
		path := w.order[0]
		names := w.pending[path]
		subdirs, ok := w.listableLocked(path)
		if names == 0 || !ok {
			delete(w.pending, path)
			continue
		}
		const costOfDir = 16 // in entries
		entries, watches = entries+costOfDir+names, watches+subdirs
		if len(c.nodes) >= maxWarmNodes || watches > w.maxWatches || len(c.unwatched) > 0 {
			w.order = nil
			break
		}
		delete(w.pending, path)
		steps = append(steps, w.stepLocked(path))
	}
	return steps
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

// Wanted implements [warm.Source].
func (w *warmer) Wanted() <-chan struct{} { return w.wanted }

func (w *warmer) wake() {
	select {
	case w.wanted <- struct{}{}:
	default: // it has been woken already
	}
}

// Urgent implements [warm.Source].
func (w *warmer) Urgent() (steps []warm.Step) {
	w.load()
	w.c.tree.Lock()
	defer w.c.tree.Unlock()
	for _, path := range w.urgent {
		if _, ok := w.listableLocked(path); ok {
			steps = append(steps, warm.Step{Dir: path})
		} else {
			w.listedLocked(path)
		}
	}
	w.urgent = nil
	return steps
}

// foundLocked follows the lookup of a file that is there. W may be nil.
func (w *warmer) foundLocked(dir *node) {
	if w == nil || dir.listed {
		return
	}
	now := time.Now()
	if now.Sub(w.lastLookup) > sweepGap {
		w.run = 0
	}
	w.run++
	w.lastLookup = now
	if w.run == sweepLookups {
		w.wake() // to load
	}
}

// awaitListing comes before a lookup in a directory. During a sweep it has the directory listed
// first, which spares the lookups that would follow. No lock may be held.
func (c *Cache) awaitListing(dir uint64) {
	w, path, listed := c.askForListing(dir)
	if listed == nil {
		return
	}
	select {
	case <-listed:
	case <-time.After(patience):
		c.tree.Lock()
		defer c.tree.Unlock()
		w.restUntil = time.Now().Add(discouraged)
		w.listedLocked(path)
	}
}

func (c *Cache) askForListing(id uint64) (w *warmer, path string, listed <-chan struct{}) {
	c.tree.Lock()
	defer c.tree.Unlock()
	w = c.warmer
	if w == nil || w.run < sweepLookups || time.Since(w.lastLookup) > sweepGap || w.lastLookup.Before(w.restUntil) {
		return nil, "", nil
	}
	dir, path, err := c.dirLocked(id)
	if err != nil || dir.listed {
		return nil, "", nil
	}
	if w.pending[path] >= worthListing {
		delete(w.pending, path)
		w.urgent = append(w.urgent, path)
		w.awaited[path] = make(chan struct{})
		w.wake()
	}
	return w, path, w.awaited[path]
}

// listedLocked lets the lookups in a directory go on. W may be nil.
func (w *warmer) listedLocked(path string) {
	if w != nil && w.awaited[path] != nil {
		close(w.awaited[path])
		delete(w.awaited, path)
	}
}
