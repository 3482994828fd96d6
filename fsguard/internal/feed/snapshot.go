//go:build linux

package feed

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// The methods here need the feed's mu.

// snapshot is a directory as it was last seen.
type snapshot struct {
	names map[string]stamp
	watch int
	// deep means that all beneath it has a snapshot too.
	deep bool
}

// stamp tells whether a file has changed. It is zero for a missing one.
type stamp struct {
	mode        uint32
	size, mtime int64
}

func stampOf(stat *unix.Stat_t) stamp {
	if tree.IsDir(stat.Mode) {
		return stamp{mode: stat.Mode}
	}
	return stamp{stat.Mode, stat.Size, stat.Mtim.Nano()}
}

// cover starts watching all at and beneath path, and the way down to it.
func (f *Feed) cover(path string) {
	for _, dir := range append(slices.Collect(delta.Parents(path)), ".") {
		if f.dirs[dir] == nil {
			f.scan(dir, false)
		}
	}
	if !slices.Contains(f.roots, path) {
		f.roots = append(f.roots, path)
	}
	f.deepen(path)
}

func (f *Feed) deepen(dir string) {
	if f.dirs[dir] == nil {
		f.scan(dir, false)
	}
	if s := f.dirs[dir]; s != nil && !s.deep {
		s.deep = true
		for name, stamp := range s.names {
			if tree.IsDir(stamp.mode) {
				f.deepen(delta.Join(dir, name))
			}
		}
	}
}

// catchUp turns the pending paths and inotify's events into events of the feed.
func (f *Feed) catchUp(poll bool) {
	events, overflowed := f.watcher.Drain()
	if f.closed {
		return
	}
	f.pendingMu.Lock()
	pending, tooMany := f.pending, f.tooMany
	f.pending, f.tooMany = map[string]struct{}{}, false
	f.pendingMu.Unlock()
	for _, event := range events {
		if dir, known := f.byWatch[event.Watch]; known && event.Name != "" {
			pending[delta.Join(dir, event.Name)] = struct{}{}
		}
	}

	before := f.first + uint64(len(f.events))
	for _, path := range slices.Sorted(maps.Keys(pending)) {
		if dir, _ := delta.Split(path); f.dirs[dir] != nil {
			now := stamp{}
			if found, err := f.view.Find(path, false); err == nil && found.Path == path {
				now = stampOf(&found.Stat)
			}
			f.compare(path, now)
		}
	}
	var rescan []string
	if overflowed || tooMany {
		rescan = slices.Sorted(maps.Keys(f.dirs))
	} else if poll {
		rescan = slices.Sorted(maps.Keys(f.unwatched))
	}
	for _, dir := range rescan {
		if f.dirs[dir] != nil {
			f.scan(dir, true)
		}
	}
	if f.first+uint64(len(f.events)) > before {
		f.wake()
	}
}

// scan compares a whole directory with its snapshot, or takes its first.
func (f *Feed) scan(dir string, report bool) {
	found, err := f.view.Find(dir, false)
	if err != nil || found.Path != dir || !tree.IsDir(found.Stat.Mode) {
		return
	}
	s := f.dirs[dir]
	if s == nil {
		s = &snapshot{names: map[string]stamp{}}
		f.dirs[dir] = s
		if report {
			parent, _ := delta.Split(dir)
			s.deep = f.dirs[parent].deep || slices.Contains(f.roots, dir)
		}
	}
	f.rewatch(dir, s)
	all, _ := f.view.Describe(dir) // one that cannot be listed looks empty
	gone := maps.Clone(s.names)
	for _, found := range all {
		_, name := delta.Split(found.Path)
		delete(gone, name)
		if report {
			f.compare(found.Path, stampOf(&found.Stat))
		} else {
			s.names[name] = stampOf(&found.Stat)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		f.compare(delta.Join(dir, name), stamp{})
	}
}

// compare reports how a path differs from its snapshot, and updates that.
func (f *Feed) compare(path string, now stamp) {
	dir, name := delta.Split(path)
	parent, own := f.dirs[dir], f.dirs[path]
	was := parent.names[name]
	if own != nil && !tree.IsDir(now.mode) {
		for _, name := range slices.Sorted(maps.Keys(own.names)) {
			f.compare(delta.Join(path, name), stamp{})
		}
		f.unwatch(path, own)
		delete(f.dirs, path)
	}
	if now.mode == 0 {
		delete(parent.names, name)
	} else {
		parent.names[name] = now
	}
	if was != now {
		isDir := tree.IsDir(cmp.Or(now.mode, was.mode))
		f.emit(Event{Path: path, Before: was.mode != 0, After: now.mode != 0, IsDir: isDir})
	}
	if !tree.IsDir(now.mode) {
		return
	}
	var needsScan bool
	if own == nil {
		leadsToRoot := func(root string) bool { return subpath.Within(root, path) }
		needsScan = parent.deep || slices.ContainsFunc(f.roots, leadsToRoot)
	} else {
		needsScan = f.rewatch(path, own)
	}
	if needsScan {
		f.scan(path, true)
	}
}

// rewatch reports whether the folder's directory is another than the one watched.
func (f *Feed) rewatch(dir string, s *snapshot) bool {
	if f.exclusive {
		return false
	}
	watch, err := f.watcher.Add(f.folder, dir)
	if err == nil && watch == s.watch && f.byWatch[watch] == dir {
		return false
	}
	changed := s.watch != 0 || err == nil
	f.unwatch(dir, s)
	switch beneath.Errno(err) {
	case 0:
		s.watch, f.byWatch[watch] = watch, dir
	case unix.ENOSPC, unix.EMFILE, unix.ENOMEM:
		f.unwatched[dir] = struct{}{}
		if !f.warned {
			f.warned = true
			f.warn("inotify has run out of watches, so fs.watch scans some directories once a second. " +
				"Raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances.")
		}
	}
	return changed
}

func (f *Feed) unwatch(dir string, s *snapshot) {
	delete(f.unwatched, dir)
	if s.watch != 0 && f.byWatch[s.watch] == dir { // a renamed directory takes its watch along
		delete(f.byWatch, s.watch)
		f.watcher.Remove(s.watch)
	}
	s.watch = 0
}
