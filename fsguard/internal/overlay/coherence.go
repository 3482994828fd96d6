//go:build linux

package overlay

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Kernel is the cache that a Mount keeps true.
type Kernel interface {
	// DropName forgets what a name leads to, or that it is missing.
	DropName(dir uint64, name string)
	// DropNode forgets a node's attributes, and with content its pages or listing
	// too, first writing back any that are dirty. It reports whether the node was known.
	DropNode(id uint64, content bool) bool
}

// notice is something that the kernel must forget: a node, or else a name.
type notice struct {
	node    uint64
	content bool
	dir     uint64
	name    string
}

func (m *Mount) queue(n notice) {
	if node := m.nodes[n.node]; node != nil && node.hush.on {
		return
	}
	if _, queued := m.queued[n]; !queued {
		m.queued[n] = struct{}{}
		m.notices = append(m.notices, n)
	}
}

// dropNode makes the kernel ask about a node again, even one that it is only now learning of.
func (m *Mount) dropNode(n *node, content bool) {
	drop := notice{node: n.id, content: content}
	if len(n.names) > 0 {
		drop.dir, drop.name = n.names[0].parent.id, n.names[0].name
	}
	m.queue(drop)
}

// dropName makes the kernel look a path up again.
func (m *Mount) dropName(path string) {
	dir, base := delta.Split(path)
	if parent := m.at(dir); parent != nil {
		m.queue(notice{dir: parent.id, name: base})
	}
}

// Sync returns once the kernel caches nothing that changed before the call.
func (t *Tree) Sync() {
	if m := t.currentMount(); m != nil {
		m.sync(true)
	}
}

// Flush returns once all that processes have written through shared mappings of
// the delta's files has arrived.
func (t *Tree) Flush() {
	t.mu.Lock()
	m := t.mount
	if m != nil {
		for n := range m.mappable {
			m.queue(notice{node: n.id, content: true})
		}
		clear(m.mappable)
	}
	t.mu.Unlock()
	m.notify()
}

// sync acts on the folder's events. It needs no lock.
func (m *Mount) sync(thorough bool) {
	m.notifying.Lock()
	defer m.notifying.Unlock()
	m.t.mu.RLock()
	watcher := m.watcher // Attach may still be setting it
	m.t.mu.RUnlock()
	events, overflowed := watcher.Drain()

	m.t.mu.Lock()
	if m.detached || m.t.closed {
		m.t.mu.Unlock()
		return
	}
	if overflowed || len(events) > 0 {
		m.t.spellings.reset()
	}
	for _, event := range events {
		for _, dir := range slices.Clone(m.watches[event.Watch]) {
			if event.Name == "" {
				m.recheckDir(dir)
			} else if e := m.t.Delta.Get(m.pathOf(name{dir, event.Name})); e == nil || e.IsDir() {
				m.recheck(dir, event.Name, event.Listing, event.Written)
			}
		}
	}
	if overflowed {
		m.warnOnce("The folder changed faster than inotify could report, so the sandbox's caches were checked in full. Raising the sysctl fs.inotify.max_queued_events avoids the delay.")
		m.recheckDir(m.root)
		m.rescan(m.root, true)
	} else if thorough {
		for _, dir := range slices.Collect(maps.Keys(m.unwatched)) {
			if path := m.path(dir); path != "" {
				m.rewatch(dir, path)
				m.rescan(dir, false)
			}
		}
	}
	m.t.mu.Unlock()
	m.sendNotices()
}

// notify returns once the kernel has had every queued notice. It needs no lock.
func (m *Mount) notify() {
	if m != nil {
		m.notifying.Lock()
		defer m.notifying.Unlock()
		m.sendNotices()
	}
}

// notifySoon is notify for a request handler, which must answer first.
func (m *Mount) notifySoon() { m.background.Go(m.notify) }

// sendNotices needs notifying, and neither of the tree's locks.
func (m *Mount) sendNotices() {
	m.t.mu.Lock()
	notices := m.notices
	if len(notices) > 0 {
		m.notices, m.queued = nil, map[notice]struct{}{}
	}
	m.t.mu.Unlock()
	if m.kernel == nil {
		return
	}
	for _, n := range notices {
		if n.node == 0 {
			m.kernel.DropName(n.dir, n.name)
		} else if !m.kernel.DropNode(n.node, n.content) && n.dir != 0 {
			// The answer that introduces the node is still on its way. Dropping the
			// name waits for it.
			m.kernel.DropName(n.dir, n.name)
			m.kernel.DropNode(n.node, n.content)
		}
	}
}

func (m *Mount) warnOnce(sentence string) {
	if !m.warned[sentence] {
		m.warned[sentence] = true
		m.t.Warn(sentence)
	}
}

// recheckPath brings the kernel up to date on a path that changed behind its back.
func (m *Mount) recheckPath(path string) {
	for m != nil && path != "." {
		dir, base := delta.Split(path)
		if parent := m.at(dir); parent != nil && parent.directory != nil {
			m.recheck(parent, base, true, false)
			return
		}
		path = dir // which the kernel may remember as missing
	}
}

// recheck compares one name with what the kernel was told of it.
func (m *Mount) recheck(dir *node, base string, listing, written bool) {
	if m.path(dir) == "" {
		return
	}
	if listing {
		dir.listing = nil
		m.queue(notice{node: dir.id, content: true})
	}
	base, _ = m.spell(dir, base)
	n := dir.children[base]
	if n == nil {
		if _, remembered := dir.absent[base]; remembered {
			delete(dir.absent, base)
			m.queue(notice{dir: dir.id, name: base})
		}
		return
	}
	path := m.pathOf(name{dir, base})
	stat, err := m.t.peek(path)
	switch {
	case err != nil || !sameFile(n, &stat):
		m.orphan(dir, base)
		m.queue(notice{dir: dir.id, name: base})
		m.queue(notice{node: n.id})
	case n.directory != nil:
		m.updateDir(n, &stat)
		if m.rewatch(n, path) {
			m.rescan(n, false)
		}
	default:
		m.update(n, path, &stat, written)
	}
}

// recheckDir is recheck for a directory's own attributes.
func (m *Mount) recheckDir(n *node) {
	stat, _ := m.t.peek(m.path(n)) // if it is gone, its parent has an event too
	m.updateDir(n, &stat)
}

// updateDir has the kernel ask for a directory's attributes again. Only a new mode
// is worth a hush, which costs a request for each path that leads through it.
func (m *Mount) updateDir(n *node, stat *unix.Stat_t) {
	if IsDir(stat.Mode) && stat.Mode != n.seen.mode {
		n.seen.mode = stat.Mode
		m.dropAndHush(n)
	} else {
		m.dropNode(n, false)
	}
}

// update records a file's version, and reports whether the kernel's was stale.
func (m *Mount) update(n *node, path string, stat *unix.Stat_t, written bool) bool {
	now := versionOf(stat)
	if !written && now.ctime == n.landedCtime {
		now.ctime = n.seen.ctime
		stat.Ctim = unix.NsecToTimespec(now.ctime)
	}
	was := n.seen
	n.seen = now
	// A file of the delta changes through the kernel, unless its mode is rolled back.
	if !written && (was == now || was.mode == now.mode && m.t.Delta.Get(path) != nil) {
		return false
	}
	n.landedCtime = 0
	if n.handle != nil && !n.handle.writable {
		m.handles.close(n) // it may be the marked copy of a git index
	}
	m.dropAndHush(n)
	return true
}

// rescan checks all that the kernel knows of a directory, whose events were missed.
func (m *Mount) rescan(dir *node, deep bool) {
	dir.listing = nil
	m.queue(notice{node: dir.id, content: true})
	for base := range dir.absent {
		m.recheck(dir, base, false, false)
	}
	for base, child := range dir.children {
		if m.recheck(dir, base, false, false); deep && child.directory != nil && dir.children[base] == child {
			m.rescan(child, true)
		}
	}
}

// rewatch watches the folder's directory at path, and reports whether that is
// another than before.
func (m *Mount) rewatch(n *node, path string) bool {
	if m.t.Exclusive {
		return false
	}
	watch, err := m.watcher.Add(m.t.Folder, path)
	if err == nil && watch == n.watch {
		return false
	}
	changed := n.watch != 0 || err == nil
	m.unwatch(n)
	switch {
	case err == nil:
		n.watch, m.watches[watch] = watch, append(m.watches[watch], n)
	case !notADir(err):
		m.unwatched[n] = struct{}{}
		if beneath.Errno(err) != unix.EACCES {
			m.warnOnce("inotify has run out of watches, so commands will start more slowly. Raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances.")
		}
	}
	return changed
}

func (m *Mount) unwatch(n *node) {
	delete(m.unwatched, n)
	if n.watch == 0 {
		return
	}
	m.watches[n.watch] = slices.DeleteFunc(m.watches[n.watch], func(other *node) bool { return other == n })
	if len(m.watches[n.watch]) == 0 {
		delete(m.watches, n.watch)
		m.watcher.Remove(n.watch)
	}
	n.watch = 0
}

// landed points a node at the file that a commit installed.
func (m *Mount) landed(outcome history.Outcome) {
	n, after := m.at(outcome.Path), outcome.After
	if n == nil || n.directory != nil || after.Mode&unix.S_IFMT != n.seen.mode&unix.S_IFMT {
		return
	}
	m.handles.close(n)
	m.back(n, version{after.Ino, after.Mode, after.Size, after.Mtime, n.seen.ctime})
	stat, err := m.t.Folder.Lstat(outcome.Path)
	_, rewritten := m.t.IndexOf(outcome.Path)
	if err == nil && !rewritten && outcome.Status == history.Applied && history.Identify(&stat) == after {
		n.landedCtime = stat.Ctim.Nano()
	} else {
		n.seen.ctime, n.landedCtime = 0, 0 // so the kernel's copy is dropped
	}
}
