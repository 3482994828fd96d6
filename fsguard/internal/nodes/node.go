//go:build linux

package nodes

import (
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// RootID is the node of the folder itself.
const RootID = 1

// inventedInode marks an inode number that no file has.
const inventedInode = 1 << 62

// node is a file that the kernel knows. A walk makes one for every file, so it is kept
// to 112 bytes, and what few of them need goes in rare.
type node struct {
	id uint64
	// at is its first name, which is zero in the root and in an orphan.
	at name
	// ino is the number reported, which stays the same through copy-up and commit.
	ino uint64
	// seen is what the kernel's caches hold.
	seen   version
	handle *handle
	// rare is read through past, and changed through note.
	rare *rare
	*directory

	// lookups counts the kernel's references. If it ever fills up, it stays full and the node is kept.
	lookups uint32
	level   rules.Level
	// hardLinked means that the file had other names when it was last opened.
	hardLinked bool
	// pinned keeps handle open until the kernel forgets the node.
	pinned bool
	// private means that an orphan's handle is a copy that nothing else names.
	private bool
}

// rare is the part of a node that a file lacks if it was only looked up and read.
type rare struct {
	// links holds its names after the first.
	links []name
	// spellings holds the names by which the kernel has reached it, where case is ignored.
	spellings []invalidation
	// A commit changes a file's ctime, which would make tools read it again. So while
	// its ctime is landedCtime, the one in seen is reported.
	landedCtime int64
	times       times
	settling    settling
	// target is an orphaned link's, for a lookup that had already reached it.
	target string
	// replaced is where an orphan was, if it lost its name other than by a command's own unlink or rename.
	replaced name
	// precedes is the name of which an orphan is a predecessor. See [Echoes].
	precedes name
}

// past returns a copy of the node's rare part.
func (n *node) past() rare {
	if n.rare == nil {
		return rare{}
	}
	return *n.rare
}

// note returns the node's rare part, to be changed.
func (n *node) note() *rare {
	if n.rare == nil {
		n.rare = new(rare)
	}
	return n.rare
}

// hold counts a reference that the kernel is given.
func (n *node) hold() {
	if n.lookups < math.MaxUint32 {
		n.lookups++
	}
}

// names yields each of the node's names.
func (n *node) names(yield func(name) bool) {
	if n.hasName() && yield(n.at) {
		slices.Values(n.past().links)(yield)
	}
}

// hasName is false for the root and for an orphan.
func (n *node) hasName() bool { return n.at.parent != nil }

func (n *node) hasSeveralNames() bool { return n.rare != nil && len(n.rare.links) > 0 }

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

func (v version) identity() history.Identity {
	return history.Identity{Mode: v.mode, Ino: v.backing, Size: v.size, Mtime: v.mtime}
}

// directory is the part of a node that only a directory has.
type directory struct {
	children map[string]*node
	// absent holds the names that the kernel remembers as missing.
	absent map[string]struct{}
	// predecessors holds the orphans that had each name.
	predecessors map[string][]*node
	// watch is 0 if the folder has no such directory, or it could not be watched.
	watch int
	// listing is kept between the requests that read one listing.
	listing []Dirent
	// listed means that the kernel has asked for one.
	listed bool
}

func (c *Cache) newNodeLocked(path string, stat *unix.Stat_t, level rules.Level) *node {
	c.lastID++
	n := &node{id: c.lastID, level: level, seen: versionOf(stat), ino: c.tree.InodeNumber(stat)}
	if e := c.tree.Delta.Get(path); e != nil && e.File != nil && e.File.Ino != 0 {
		n.ino = e.File.Ino
	}
	// A node outlives its first inode, whose number the filesystem may give out again.
	if n.ino == 0 || c.inodes.get(n.ino) != nil {
		n.ino = inventedInode | n.id
	}
	c.nodes.set(n.id, n)
	c.inodes.set(n.ino, n)
	if tree.IsDir(stat.Mode) {
		n.directory = &directory{children: map[string]*node{}}
	} else {
		c.backLocked(n, n.seen)
	}
	c.turnoverLocked()
	return n
}

// path returns the node's first name, or "" for an orphan.
func (n *node) path() string {
	switch {
	case n.id == RootID:
		return "."
	case !n.hasName():
		return ""
	}
	return n.at.path()
}

// isOrphan reports whether the node has lost its last name.
func (n *node) isOrphan() bool { return n.id != RootID && !n.hasName() }

// path joins the names from the root down, with one allocation however deep it is.
// It returns "" for a name in an orphan.
func (at name) path() string {
	if at.parent.id == RootID {
		return at.name
	}
	size := len(at.name)
	for dir := at.parent; dir.id != RootID; dir = dir.at.parent {
		if dir.isOrphan() {
			return ""
		}
		size += len(dir.at.name) + 1
	}
	var path strings.Builder
	path.Grow(size)
	at.writeTo(&path)
	return path.String()
}

func (at name) writeTo(path *strings.Builder) {
	if at.parent.id != RootID {
		at.parent.at.writeTo(path)
		path.WriteByte('/')
	}
	path.WriteString(at.name)
}

// nearestLocked follows path down as far as the kernel knows directories. It returns
// the last of them, the next name, and whether that name ends the path.
func (c *Cache) nearestLocked(path string) (dir *node, base string, last bool) {
	dir = c.root
	for {
		base, rest, more := strings.Cut(path, "/")
		child := dir.children[base]
		if !more || child == nil || child.directory == nil {
			return dir, base, !more
		}
		dir, path = child, rest
	}
}

// parentLocked returns the directory that holds path, or nil if the kernel knows
// none, and the path's last name.
func (c *Cache) parentLocked(path string) (*node, string) {
	dir, base, last := c.nearestLocked(path)
	if !last {
		return nil, ""
	}
	return dir, base
}

// atLocked returns the node of a path beneath the root, or nil if the kernel knows none.
func (c *Cache) atLocked(path string) *node {
	dir, base := c.parentLocked(path)
	if dir == nil {
		return nil
	}
	return dir.children[base]
}

// sameFile reports whether stat describes n's file. A directory is known by its
// path alone, so that it remains a process's working directory across commits.
func sameFile(n *node, stat *unix.Stat_t) bool {
	sameType := n.seen.mode&unix.S_IFMT == stat.Mode&unix.S_IFMT
	return sameType && (n.directory != nil || n.seen.backing == stat.Ino)
}

// hardLinkLocked finds the node of a hard link under another of its names, so that
// both share one page cache. Names of different levels stay different files.
func (c *Cache) hardLinkLocked(stat *unix.Stat_t, level rules.Level) *node {
	n := c.backedByLocked(stat.Ino)
	if n == nil || n.level != level || !sameFile(n, stat) {
		return nil
	}
	now, err := c.tree.Peek(n.path())
	if err != nil || now.Dev != stat.Dev || now.Ino != stat.Ino {
		return nil
	}
	return n
}

// allNamesLocked returns the known hard links of the file at path, and path itself.
func (c *Cache) allNamesLocked(n *node, path string) []string {
	var paths []string
	if e := c.tree.Delta.Get(path); e != nil {
		paths = append(paths, e.File.Paths...)
	}
	for at := range n.names {
		other := at.path()
		stat, err := c.tree.Peek(other)
		if other == path || err == nil && sameFile(n, &stat) {
			paths = append(paths, other)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// LinksLocked implements [tree.Cache].
func (c *Cache) LinksLocked(path string) []string {
	n := c.atLocked(path)
	if n == nil || !n.hasSeveralNames() {
		return nil
	}
	return c.allNamesLocked(n, path)
}

// backLocked records which file is behind a node that has a name and is no directory.
func (c *Cache) backLocked(n *node, seen version) {
	c.unbackLocked(n)
	n.seen = seen
	if c.inodes.get(seen.backing) == n {
		delete(c.backings, seen.backing)
	} else {
		c.backings[seen.backing] = n
	}
}

// backedByLocked returns the node that has a name, is no directory, and has that inode behind it.
func (c *Cache) backedByLocked(inode uint64) *node {
	if n := c.backings[inode]; n != nil {
		return n
	}
	if n := c.inodes.get(inode); n != nil && n.directory == nil && n.seen.backing == inode {
		return n
	}
	return nil
}

func (c *Cache) unbackLocked(n *node) {
	if c.backings[n.seen.backing] == n {
		delete(c.backings, n.seen.backing)
	}
}

// link gives n a name in dir.
func (dir *node) link(base string, n *node) {
	dir.children[base] = n
	delete(dir.absent, base)
	if n.hasName() {
		n.note().links = append(n.past().links, name{dir, base})
	} else {
		n.at = name{dir, base}
	}
}

// unlink takes a name in dir from its node, and returns the node, if any.
func (dir *node) unlink(base string) *node {
	n := dir.children[base]
	if n == nil {
		return nil
	}
	delete(dir.children, base)
	if !n.hasSeveralNames() {
		n.at = name{}
		return n
	}
	rest := slices.DeleteFunc(slices.Collect(n.names), func(at name) bool { return at == name{dir, base} })
	n.at, n.rare.links = rest[0], rest[1:]
	return n
}

// replacedLocked is orphanLocked for a name that changed without the kernel's asking.
func (c *Cache) replacedLocked(parent *node, base string) {
	n := parent.children[base]
	if n == nil {
		return
	}
	n.note().replaced = name{parent, base}
	if n.directory != nil {
		c.echoes.emptiedLocked(n)
	}
	c.orphanLocked(parent, base)
	c.echoes.precedeLocked(name{parent, base}, n)
}

// orphanLocked takes a name from its node for good.
func (c *Cache) orphanLocked(parent *node, base string) {
	n := parent.unlink(base)
	if n == nil || n.hasName() {
		return
	}
	if c.inodes.get(n.ino) == n {
		c.inodes.delete(n.ino)
	}
	for _, spelling := range n.past().spellings {
		c.queueLocked(spelling) // or the kernel would hold the node, and so its file, indefinitely
	}
	c.unbackLocked(n)
	delete(c.mappable, n)
	c.handles.pin(n)
	if n.directory != nil {
		c.unwatchLocked(n)
		for base := range n.children {
			c.orphanLocked(n, base)
		}
		if n.lookups == 0 {
			c.nodes.delete(n.id) // it was kept only for what was in it
		}
	}
}

// Forget drops the kernel's references to a node.
func (c *Cache) Forget(id, lookups uint64) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n := c.nodes.get(id)
	if n == nil || n == c.root {
		return
	}
	if n.lookups < math.MaxUint32 {
		n.lookups -= uint32(min(lookups, uint64(n.lookups)))
	}
	c.releaseLocked(n)
}

// releaseLocked frees a node that the kernel has forgotten. Short of memory, the kernel
// forgets the directories above a watched file. They are kept, or its path would lead
// to a new node, of which the watch hears nothing.
func (c *Cache) releaseLocked(n *node) {
	if n == nil || n == c.root || n.lookups > 0 || c.nodes.get(n.id) != n {
		return
	}
	if n.directory != nil && !n.isOrphan() && len(n.children)+len(n.predecessors) > 0 {
		return
	}
	c.echoes.forgetLocked(n)
	for n.hasName() {
		at := n.at
		c.orphanLocked(at.parent, at.name)
		c.releaseLocked(at.parent)
	}
	c.handles.close(n)
	c.nodes.delete(n.id)
	c.turnoverLocked()
	c.releaseLocked(n.past().precedes.parent)
}

// MovedLocked implements [tree.Cache].
func (c *Cache) MovedLocked(rename tree.Rename) {
	source, fromBase := c.parentLocked(rename.From)
	target, toBase := c.parentLocked(rename.To)
	if rename.Direct {
		defer c.echoes.renamedLocked(rename, name{source, fromBase}, name{target, toBase})
	}
	if rename.Direct && source != nil {
		c.queueNameLocked(source, fromBase)
	}
	if target == nil {
		// Only a file operation can move a file to where the kernel has not been.
		if source != nil {
			c.PinLocked(rename.From)
			c.replacedLocked(source, fromBase)
		}
		return
	}
	if rename.Direct {
		c.queueNameLocked(target, toBase)
	}

	var going, coming *node
	if source != nil {
		going = source.unlink(fromBase)
	}
	if rename.Exchange {
		coming = target.unlink(toBase)
	}
	if rename.Direct {
		c.replacedLocked(target, toBase)
	} else {
		c.orphanLocked(target, toBase)
	}
	source.noteRemoval()
	going.noteChange()
	coming.noteChange()
	if going != nil {
		target.link(toBase, going)
		c.rebindLocked(going, rename.To)
	}
	if coming != nil && source != nil {
		source.link(fromBase, coming)
		c.rebindLocked(coming, rename.From)
	}
}

// RebindLocked implements [tree.Cache].
func (c *Cache) RebindLocked(path string) {
	if n := c.atLocked(path); n != nil {
		c.rebindLocked(n, path)
	}
}

// rebindLocked points a node, and all beneath it, at the delta's copy of the same content.
func (c *Cache) rebindLocked(n *node, path string) {
	if n.directory != nil {
		c.rewatchLocked(n, path)
		for base, child := range n.children {
			c.rebindLocked(child, delta.Join(path, base))
		}
		return
	}
	if n.handle != nil {
		n.handle.watched = false // the folder's events for its old name no longer lead here
	}
	stat, err := c.tree.Peek(path)
	if err == nil && stat.Ino != n.seen.backing {
		c.backLocked(n, versionOf(&stat))
		c.handles.close(n)
	}
}

// spellLocked is [tree.Tree.Spell] for a directory that has a name. If the folder has
// respelt a name, its node follows, so that the file stays open.
func (c *Cache) spellLocked(dir *node, base string) (string, bool) {
	if c.tree.Case == tree.MindsCase {
		return base, true
	}
	spelt, ok := c.tree.Spell(dir.path(), base)
	if dir.children[base] != nil && dir.children[spelt] == nil {
		dir.link(spelt, dir.unlink(base))
	} else if spelt != base {
		c.orphanLocked(dir, base)
	}
	return spelt, ok
}
