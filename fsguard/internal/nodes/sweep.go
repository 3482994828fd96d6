//go:build linux

package nodes

import (
	"slices"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/internal/disk/warm"
)

const (
	// A sweep is so many lookups of files in unlisted directories, with no longer gap between two.
	sweepLookups = 64
	sweepGap     = 100 * time.Millisecond
	// patience is how long a lookup waits for each batch in the queue. The wait is in vain if the caller
	// has the directory locked, as unlink does, so none waits again for the length of discouraged.
	patience    = 50 * time.Millisecond
	discouraged = 10 * time.Second
)

// sweep follows a command that looks the tracked files up in order, as git status does. When it
// reaches a pending directory, it waits while that and the next few are listed.
type sweep struct {
	// lookups counts those that may be a sweep, of which the latest came at last.
	lookups int
	last    time.Time
	// restUntil is when lookups may wait again.
	restUntil time.Time
	// urgent holds the directories to hand out.
	urgent []string
	// awaited has a channel for the last directory of each batch, which its listing closes.
	awaited map[string]chan struct{}
}

func (s *sweep) underWay(now time.Time) bool {
	return s.lookups >= sweepLookups && now.Sub(s.last) <= sweepGap && now.After(s.restUntil)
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
	for _, path := range w.sweep.urgent {
		if _, ok := w.listableLocked(path); ok {
			steps = append(steps, w.stepLocked(path))
		} else {
			w.listedLocked(path)
		}
	}
	w.sweep.urgent, w.handedOut = nil, steps
	return steps
}

// foundLocked follows the lookup of a file that is there. W may be nil.
func (w *warmer) foundLocked(dir *node) {
	if w == nil || dir.listed {
		return
	}
	s, now := &w.sweep, time.Now()
	if now.Sub(s.last) > sweepGap {
		s.lookups = 0
	}
	s.lookups++
	s.last = now
	if s.lookups == sweepLookups {
		w.wake() // to load
	}
}

// listedLocked lets the lookups in a directory go on. W may be nil.
func (w *warmer) listedLocked(path string) {
	if w != nil && w.sweep.awaited[path] != nil {
		close(w.sweep.awaited[path])
		delete(w.sweep.awaited, path)
		w.sweep.last = time.Now()
	}
}

// awaitListing comes before a lookup. During a sweep it has the directory listed
// first, which spares the lookups that would follow. No lock may be held.
func (c *Cache) awaitListing(dir uint64, base string) {
	path, listed, limit := c.askForListing(dir, base)
	if listed == nil {
		return
	}
	if c.kernel != nil {
		c.kernel.Stalling()
	}
	select {
	case <-listed:
	case <-time.After(limit):
		c.tree.Lock()
		defer c.tree.Unlock()
		c.warmer.sweep.restUntil = time.Now().Add(discouraged)
		c.warmer.listedLocked(path)
	}
}

// askForListing returns a nil channel if there is nothing to wait for.
func (c *Cache) askForListing(id uint64, base string) (path string, listed <-chan struct{}, limit time.Duration) {
	c.tree.Lock()
	defer c.tree.Unlock()
	w := c.warmer
	if w == nil || !w.sweep.underWay(time.Now()) {
		return "", nil, 0
	}
	dir, path, err := c.dirLocked(id)
	if err != nil || dir.listed {
		return "", nil, 0
	}
	if _, tracked := slices.BinarySearch(w.dirs, delta.Join(path, base)); tracked {
		return "", nil, 0 // the helper may be on its way there
	}
	s := &w.sweep
	if w.pending[path] > 0 {
		from, _ := slices.BinarySearch(w.dirs, path)
		batch, _ := w.takeLocked(from)
		// The kernel cannot finish a listing during a lookup of one of its names, so the wait must
		// end with the listing of this directory. That therefore comes last.
		s.urgent = append(append(s.urgent, batch[1:]...), path)
		s.awaited[path] = make(chan struct{})
		w.wake()
	}
	return path, s.awaited[path], patience * time.Duration(len(s.awaited))
}
