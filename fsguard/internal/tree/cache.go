//go:build linux

package tree

import (
	"errors"

	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/echo"
	"github.com/towline-dev/towline/internal/disk/warm"
)

// Cache is what the kernel remembers of a Tree. The tree tells it of each change,
// by path.
type Cache interface {
	// PinLocked comes before the file at path loses its name. It must stay readable
	// to whoever has it open.
	PinLocked(path string)
	// RecheckLocked follows a change to path that the kernel did not ask for.
	RecheckLocked(path string)
	// RebindLocked follows the replacement of a file by a copy of it.
	RebindLocked(path string)
	// MovedLocked follows a rename.
	MovedLocked(rename Rename)
	// LandedLocked follows a path's commit.
	LandedLocked(outcome history.Outcome)
	// LinksLocked returns a file's names, if the kernel knows more than one.
	LinksLocked(path string) []string
	// CloseWritersLocked closes the descriptors through which the delta is written.
	CloseWritersLocked()
	// RejudgeLocked follows the replacement of the old rules.
	RejudgeLocked(old *rules.Set)

	// Invalidate returns once the kernel has heard of the changes above.
	// Like the two after it, it must be called with no lock held.
	Invalidate()
	// Sync is [Tree.Sync].
	Sync()
	// Flush is [Tree.Flush].
	Flush()
	// Echoes is [Tree.Echoes].
	Echoes() echo.Source
	// Warming is [Tree.Warming].
	Warming(tracked func() map[string]int) warm.Source
}

// noCache stands in while the tree is not mounted.
type noCache struct{}

func (noCache) PinLocked(string)             {}
func (noCache) RecheckLocked(string)         {}
func (noCache) RebindLocked(string)          {}
func (noCache) MovedLocked(Rename)           {}
func (noCache) LandedLocked(history.Outcome) {}
func (noCache) LinksLocked(string) []string  { return nil }
func (noCache) CloseWritersLocked()          {}
func (noCache) RejudgeLocked(*rules.Set)     {}
func (noCache) Invalidate()                  {}
func (noCache) Sync()                        {}
func (noCache) Flush()                       {}
func (noCache) Echoes() echo.Source          { return nil }

func (noCache) Warming(func() map[string]int) warm.Source { return nil }

// AttachLocked starts telling cache of changes. A tree has one cache at a time.
func (t *Tree) AttachLocked(cache Cache) error {
	if t.cache != (noCache{}) {
		return errors.New("the workspace is already mounted")
	}
	t.cache = cache
	return nil
}

// DetachLocked is the reverse of AttachLocked.
func (t *Tree) DetachLocked() { t.cache = noCache{} }

func (t *Tree) currentCache() Cache {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.cache
}

// Sync returns once the kernel caches nothing that changed before the call.
func (t *Tree) Sync() { t.currentCache().Sync() }

// Echoes returns the changes of which inotify on the mount has not heard, or nil if there is no mount.
func (t *Tree) Echoes() echo.Source { return t.currentCache().Echoes() }

// Warming returns the directories to list ahead of commands, or nil if there is no mount or no use
// in it. Tracked counts the tracked names in each directory, and is called at most once.
func (t *Tree) Warming(tracked func() map[string]int) warm.Source {
	return t.currentCache().Warming(tracked)
}

// Flush returns once all that processes have written through shared mappings of
// the delta's files has arrived.
func (t *Tree) Flush() { t.currentCache().Flush() }
