//go:build linux

package nodes

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

const (
	overflowWarning = "The folder changed faster than inotify could report, so the sandbox's caches were checked " +
		"in full. Raising the sysctl fs.inotify.max_queued_events avoids the delay."
	watchesWarning = "inotify has run out of watches, so commands will start more slowly. " +
		"Raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances."
)

// Sync implements [tree.Cache].
func (c *Cache) Sync() { c.sync(true) }

// sync acts on the folder's events. If thorough, it also looks through the
// directories that have no watch. No lock may be held.
func (c *Cache) sync(thorough bool) {
	c.sending.Lock()
	defer c.sending.Unlock()
	defer c.tree.Recover()
	drained := c.drained
	c.drained = time.Now()
	events, overflowed := c.beginDrain().Drain()
	queue := c.takeQueue(func() {
		if c.detached || c.tree.Err() != nil {
			return
		}
		if overflowed || len(events) > 0 {
			c.tree.ForgetSpellings()
		}
		renames, renamed := c.echoes.ownerRenamesLocked(events)
		for _, event := range events {
			c.handleEventLocked(event, renamed)
		}
		for _, rename := range renames {
			c.echoes.ownerRenamedLocked(rename)
		}
		if overflowed {
			c.warnOnceLocked(overflowWarning)
			c.recheckDirLocked(c.root)
			c.rescanLocked(c.root, true, drained)
		} else if thorough {
			c.rescanUnwatchedLocked()
			c.scanned = c.drained
		}
		c.echoes.draining = nil
	})
	c.tellKernel(queue)
}

// beginDrain returns the watcher, whose queue by now holds the events of every commit that has landed.
func (c *Cache) beginDrain() *inotify.Watcher {
	c.tree.Lock()
	defer c.tree.Unlock()
	c.echoes.draining, c.echoes.expected = c.echoes.expected, nil
	return c.watcher
}

// handleEventLocked acts on one event. The names in renamed are echoed as renames.
func (c *Cache) handleEventLocked(event inotify.Event, renamed map[name]bool) {
	for _, dir := range slices.Clone(c.watches[event.Watch]) {
		if event.Name == "" {
			c.recheckDirLocked(dir)
			continue
		}
		// The agent does not see the folder's file where the delta has one, or a deletion.
		at := name{dir, event.Name}
		if e := c.tree.Delta.Get(at.path()); e != nil && !e.IsDir() && !sharesInode(e) {
			continue
		}
		c.recheckLocked(dir, event.Name, event.Listing, event.Written)
		if !renamed[at] {
			c.echoes.eventLocked(at, event)
		}
	}
}

// sharesInode reports whether an entry's file is still the folder's, which the owner can write to.
func sharesInode(e *delta.Entry) bool { return e != nil && e.File != nil && e.File.Origin != nil }

func (c *Cache) rescanUnwatchedLocked() {
	for _, dir := range slices.Collect(maps.Keys(c.unwatched)) {
		if !dir.isOrphan() {
			c.rewatchLocked(dir, dir.path())
			c.rescanLocked(dir, false, c.scanned)
		}
	}
}

func (c *Cache) warnOnceLocked(sentence string) {
	if !c.warned[sentence] {
		c.warned[sentence] = true
		c.tree.Warn(sentence)
	}
}

// RecheckLocked implements [tree.Cache]. If the kernel does not know the path's
// directory, it may remember one of the directories above as missing.
func (c *Cache) RecheckLocked(path string) {
	if path == "." {
		return
	}
	dir, base, last := c.nearestLocked(path)
	if last {
		found, changed := c.echoes.directLocked(name{dir, base}, path)
		if changed {
			defer c.echoes.noticeLocked(found) // after the news of what a directory held
		}
	} else {
		c.echoes.beneathDeletedLocked(path)
	}
	c.recheckLocked(dir, base, true, false)
}

// recheckLocked compares one name with what the kernel was told of it. Listing
// means that the name may have come or gone, and written that its file was written.
func (c *Cache) recheckLocked(dir *node, base string, listing, written bool) {
	if dir.isOrphan() {
		return
	}
	if listing {
		c.queueListingLocked(dir)
	}
	base, _ = c.spellLocked(dir, base)
	n := dir.children[base]
	if n == nil {
		if _, remembered := dir.absent[base]; remembered {
			delete(dir.absent, base)
			c.queueNameLocked(dir, base)
		}
		return
	}
	path := name{dir, base}.path()
	stat, err := c.tree.Peek(path)
	switch {
	case err != nil || !sameFile(n, &stat):
		c.dropLocked(dir, base)
	case n.directory != nil:
		c.updateDirLocked(n, &stat)
		if c.rewatchLocked(n, path) {
			c.rescanLocked(n, false, time.Time{})
		}
	default:
		c.updateLocked(n, path, &stat, written)
	}
}

// dropLocked takes a name from its node, if it has one, and has the kernel look it up again.
func (c *Cache) dropLocked(dir *node, base string) {
	c.queueNameLocked(dir, base)
	n := dir.children[base]
	if n == nil {
		return
	}
	c.replacedLocked(dir, base)
	if n.isOrphan() && n.handle != nil && !n.handle.foreign {
		n.handle.disown()
	}
	c.queueLocked(invalidation{node: n.id})
}

// recheckDirLocked is recheckLocked for a directory's own attributes.
func (c *Cache) recheckDirLocked(n *node) {
	stat, _ := c.tree.Peek(n.path()) // if it is gone, its parent has an event too
	c.updateDirLocked(n, &stat)
}

// updateDirLocked has the kernel ask for a directory's attributes again. Only a new
// mode is worth settling, which costs a request for each path that leads through it.
func (c *Cache) updateDirLocked(n *node, stat *unix.Stat_t) {
	if tree.IsDir(stat.Mode) && stat.Mode != n.seen.mode {
		n.seen.mode = stat.Mode
		c.resettleLocked(n)
	} else {
		c.queueNodeLocked(n, false)
	}
}

// updateLocked records a file's version, and reports whether the kernel's was stale.
func (c *Cache) updateLocked(n *node, path string, stat *unix.Stat_t, written bool) bool {
	now := versionOf(stat)
	if !written && now.ctime == n.past().landedCtime {
		now.ctime = n.seen.ctime
		stat.Ctim = unix.NsecToTimespec(now.ctime)
	}
	was := n.seen
	n.seen = now
	// A file of the delta changes through the kernel, unless its mode is rolled back.
	e := c.tree.Delta.Get(path)
	ownerWrote := sharesInode(e) && (was.size != now.size || was.mtime != now.mtime)
	if !written && (was == now || was.mode == now.mode && e != nil && !ownerWrote) {
		return false
	}
	if n.rare != nil {
		n.rare.landedCtime = 0
	}
	if n.handle != nil && !n.handle.writable {
		c.handles.close(n) // it may be a filtered copy of the old content
	}
	c.resettleLocked(n)
	return true
}

// rescanLocked checks all that the kernel knows of a directory, whose events since then were missed.
func (c *Cache) rescanLocked(dir *node, deep bool, since time.Time) {
	missed := c.echoes.missedLocked(dir, since)
	c.queueListingLocked(dir)
	for base := range dir.absent {
		c.recheckLocked(dir, base, false, false)
	}
	for base, child := range dir.children {
		c.recheckLocked(dir, base, false, false)
		if deep && child.directory != nil && dir.children[base] == child {
			c.rescanLocked(child, true, since)
		}
	}
	for _, found := range missed {
		c.echoes.noticeLocked(found)
	}
}

// rewatchLocked watches the folder's directory at path, and reports whether that is
// another directory than before.
func (c *Cache) rewatchLocked(n *node, path string) bool {
	if c.tree.Exclusive {
		return false
	}
	watch, err := c.watcher.Add(c.tree.Folder, path)
	if err == nil && watch == n.watch {
		return false
	}
	changed := n.watch != 0 || err == nil
	c.unwatchLocked(n)
	switch {
	case err == nil:
		n.watch = watch
		c.watches[watch] = append(c.watches[watch], n)
	case !tree.NotADir(err):
		c.unwatched[n] = struct{}{}
		if beneath.Errno(err) != unix.EACCES {
			c.warnOnceLocked(watchesWarning)
		}
	}
	return changed
}

func (c *Cache) unwatchLocked(n *node) {
	delete(c.unwatched, n)
	if n.watch == 0 {
		return
	}
	c.watches[n.watch] = slices.DeleteFunc(c.watches[n.watch], func(other *node) bool { return other == n })
	if len(c.watches[n.watch]) == 0 {
		delete(c.watches, n.watch)
		c.watcher.Remove(n.watch)
	}
	n.watch = 0
}

// isWatchedLocked reports whether the kernel will be told promptly of a change to a name in dir.
func (c *Cache) isWatchedLocked(dir *node) bool {
	_, unwatched := c.unwatched[dir]
	return !unwatched
}

// LandedLocked implements [tree.Cache]. It points a node at the file that a commit installed.
func (c *Cache) LandedLocked(outcome history.Outcome) {
	c.echoes.landedLocked(outcome)
	after := outcome.After
	if link := c.backedByLocked(after.Ino); link != nil {
		c.handles.close(link) // it was opened as a file that only the agent could write
	}
	n := c.atLocked(outcome.Path)
	if n == nil || n.directory != nil || after.Mode&unix.S_IFMT != n.seen.mode&unix.S_IFMT {
		return
	}
	c.handles.close(n)
	c.backLocked(n, version{after.Ino, after.Mode, after.Size, after.Mtime, n.seen.ctime})
	stat, err := c.tree.Folder.Lstat(outcome.Path)
	asWritten := outcome.Status == history.Applied && !c.tree.Conventions.Filters(outcome.Path)
	if err == nil && asWritten && history.Identify(&stat) == after {
		n.note().landedCtime = stat.Ctim.Nano()
	} else {
		n.seen.ctime, n.note().landedCtime = 0, 0 // so the kernel's copy is invalidated
	}
}
