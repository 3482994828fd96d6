//go:build linux

package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
)

// RootID is the node of the folder itself.
const RootID = 1

// Inode numbers that are not the folder's own carry one of these bits.
const (
	foreignInode  = 1 << 61
	inventedInode = 1 << 62
)

// node is a file that the kernel knows. The kernel never says what is open, so
// all state belongs to nodes and none to descriptors.
type node struct {
	id      uint64
	lookups uint64
	// names is empty once the file is removed or replaced. It is then an orphan,
	// which only those who have it open can reach.
	names []name
	level rules.Level
	// spelt holds the spellings by which the kernel has reached it.
	spelt []notice

	// ino is the number reported, which stays the same through copy-up and commit.
	ino uint64
	// seen is what the kernel's caches hold.
	seen version
	// A commit changes a file's ctime, which would make git read it again. So while
	// its ctime is landedCtime, the one in seen is reported.
	landedCtime int64
	hush        hush

	handle *handle
	// pinned keeps handle open until the kernel forgets the node.
	pinned bool
	// private means that an orphan's handle is a copy that nothing else names.
	private bool
	// target is an orphaned link's, for a lookup that had already reached it.
	target string

	*directory
}

type name struct {
	parent *node
	name   string
}

// version tells whether a file has changed.
type version struct {
	// backing is the inode number of the folder's or the delta's file.
	backing            uint64
	mode               uint32
	size, mtime, ctime int64
}

func versionOf(stat *unix.Stat_t) version {
	return version{stat.Ino, stat.Mode, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}
}

// directory is the part of a node that only a directory has.
type directory struct {
	children map[string]*node
	// absent holds the names that the kernel remembers as missing.
	absent map[string]struct{}
	// watch is 0 if the folder has no such directory, or it could not be watched.
	watch int
	// listing is kept between the requests that read one listing.
	listing []Dirent
}

// inodeNumber returns the number to report for a file, if it is free.
func (t *Tree) inodeNumber(stat *unix.Stat_t) uint64 {
	if stat.Dev == t.dev || stat.Ino == 0 {
		return stat.Ino
	}
	return foreignInode | (stat.Ino^stat.Dev<<40)&(foreignInode-1)
}

func (m *Mount) newNode(path string, stat *unix.Stat_t, level rules.Level) *node {
	m.lastID++
	n := &node{id: m.lastID, level: level, seen: versionOf(stat), ino: m.t.inodeNumber(stat)}
	if e := m.t.Delta.Get(path); e != nil && e.File != nil && e.File.Ino != 0 {
		n.ino = e.File.Ino
	}
	// A node outlives its first inode, whose number the filesystem may give out again.
	if n.ino == 0 || m.inodes[n.ino] != nil {
		n.ino = inventedInode | n.id
	}
	if IsDir(stat.Mode) {
		n.directory = &directory{children: map[string]*node{}}
	} else {
		m.back(n, n.seen)
	}
	m.nodes[n.id], m.inodes[n.ino] = n, n
	return n
}

// path returns the node's first name, or "" for an orphan.
func (m *Mount) path(n *node) string {
	if n == m.root {
		return "."
	}
	if len(n.names) == 0 {
		return ""
	}
	return m.pathOf(n.names[0])
}

func (m *Mount) pathOf(at name) string { return delta.Join(m.path(at.parent), at.name) }

// at returns the node of a path, or nil if the kernel knows none.
func (m *Mount) at(path string) *node {
	if m == nil {
		return nil
	}
	if path == "." {
		return m.root
	}
	dir, base := delta.Split(path)
	if parent := m.at(dir); parent != nil && parent.directory != nil {
		return parent.children[base]
	}
	return nil
}

// sameFile reports whether stat describes n's file. A directory is known by its
// path alone, so that it remains a process's working directory across commits.
func sameFile(n *node, stat *unix.Stat_t) bool {
	return n.seen.mode&unix.S_IFMT == stat.Mode&unix.S_IFMT && (n.directory != nil || n.seen.backing == stat.Ino)
}

// otherName finds the node of a hard link under another of its names, so that
// both share one page cache. Names of different levels stay different files.
func (m *Mount) otherName(stat *unix.Stat_t, level rules.Level) *node {
	n := m.backings[stat.Ino]
	if n == nil || n.level != level || !sameFile(n, stat) {
		return nil
	}
	if now, err := m.t.peek(m.path(n)); err != nil || now.Dev != stat.Dev || now.Ino != stat.Ino {
		return nil
	}
	return n
}

// back records which file is behind a node that has a name and is no directory.
func (m *Mount) back(n *node, seen version) {
	m.unback(n)
	n.seen, m.backings[seen.backing] = seen, n
}

func (m *Mount) unback(n *node) {
	if m.backings[n.seen.backing] == n {
		delete(m.backings, n.seen.backing)
	}
}

func (m *Mount) link(parent *node, base string, n *node) {
	parent.children[base] = n
	delete(parent.absent, base)
	n.names = append(n.names, name{parent, base})
}

// unlink takes a name from its node, and returns the node.
func (m *Mount) unlink(parent *node, base string) *node {
	n := parent.children[base]
	if n != nil {
		delete(parent.children, base)
		n.names = slices.DeleteFunc(n.names, func(at name) bool { return at == name{parent, base} })
	}
	return n
}

// orphan takes a name from its node for good.
func (m *Mount) orphan(parent *node, base string) {
	n := m.unlink(parent, base)
	if n == nil || len(n.names) > 0 {
		return
	}
	if m.inodes[n.ino] == n {
		delete(m.inodes, n.ino)
	}
	for _, name := range n.spelt {
		m.queue(name) // or the kernel would hold the node, and so its file, indefinitely
	}
	m.unback(n)
	delete(m.mappable, n)
	m.handles.pin(n)
	if n.directory != nil {
		m.unwatch(n)
		for base := range n.children {
			m.orphan(n, base)
		}
	}
}

// Forget drops the kernel's references to a node.
func (m *Mount) Forget(id, lookups uint64) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	n := m.nodes[id]
	if n == nil || n == m.root {
		return
	}
	if n.lookups -= min(lookups, n.lookups); n.lookups > 0 {
		return
	}
	for len(n.names) > 0 {
		m.orphan(n.names[0].parent, n.names[0].name)
	}
	m.handles.close(n)
	delete(m.nodes, id)
}

// moved follows a rename.
func (m *Mount) moved(from, to string, exchange bool) {
	if m == nil {
		return
	}
	fromDir, fromBase := delta.Split(from)
	toDir, toBase := delta.Split(to)
	source, target := m.at(fromDir), m.at(toDir)
	var going, coming *node
	if source != nil && source.directory != nil {
		if target == nil || target.directory == nil {
			m.pin(from)
			m.orphan(source, fromBase) // only a file operation can move it where the kernel has not been
			return
		}
		going = m.unlink(source, fromBase)
	}
	if target == nil || target.directory == nil {
		return
	}
	if exchange {
		coming = m.unlink(target, toBase)
	}
	m.orphan(target, toBase)
	if going != nil {
		m.link(target, toBase, going)
		m.rebind(going, to)
	}
	if coming != nil && source != nil {
		m.link(source, fromBase, coming)
		m.rebind(coming, from)
	}
}

// rebind points a node, and all beneath it, at the delta's copy of the same content.
func (m *Mount) rebind(n *node, path string) {
	if n.directory != nil {
		m.rewatch(n, path)
		for base, child := range n.children {
			m.rebind(child, delta.Join(path, base))
		}
	} else if stat, err := m.t.peek(path); err == nil && stat.Ino != n.seen.backing {
		m.back(n, versionOf(&stat))
		m.handles.close(n)
	}
}
