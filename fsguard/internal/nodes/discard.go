//go:build linux

package nodes

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// discarder is [tree.Conventions] that know of a program which insists on making hidden files.
type discarder interface {
	// Discards reports whether making path should seem to succeed. No lock is held.
	Discards(path string) bool
}

// MakeOrDiscard is Make for a regular file or a directory. Where the conventions ask for it, a hidden
// path gets an orphan instead of a refusal: what is written to it goes nowhere, and the name stays missing.
func (r Request) MakeOrDiscard(dir uint64, base string, mode uint32) (Attr, error) {
	attr, err := r.Make(dir, base, mode, "")
	if err == nil || !tree.IsRegular(mode) && !tree.IsDir(mode) {
		return attr, err
	}
	path, hidden := r.hiddenPath(dir, base, tree.IsDir(mode))
	conventions, ok := r.tree.Conventions.(discarder)
	if !hidden || !ok || !conventions.Discards(path) {
		return attr, err
	}
	return r.makeDiscarded(path, mode)
}

// hiddenPath returns the path of a name in a directory, which may be a discarded one, if the rules hide it.
func (c *Cache) hiddenPath(dir uint64, base string, isDir bool) (path string, hidden bool) {
	c.tree.Lock()
	defer c.tree.Unlock()
	parent, err := c.nodeLocked(dir)
	if err != nil {
		return "", false
	}
	path = parent.path()
	if parent.isOrphan() {
		path = parent.past().target
	}
	if path == "" {
		return "", false
	}
	path = delta.Join(path, base)
	return path, c.tree.Level(path, isDir) == rules.None
}

func (c *Cache) makeDiscarded(path string, mode uint32) (Attr, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	c.lastID++
	n := &node{id: c.lastID, lookups: 1, level: rules.Write, ino: inventedInode | c.lastID, seen: version{mode: mode}}
	if tree.IsDir(mode) {
		n.directory = &directory{children: map[string]*node{}}
		n.note().target = path
	} else {
		f, fd, err := c.tree.Delta.Create(mode)
		if err != nil {
			return Attr{}, err
		}
		c.tree.Delta.Abandon(f)
		c.handles.set(n, fd, true)
		c.handles.pin(n)
		n.private = true
	}
	c.nodes.set(n.id, n)
	// The kernel forgets a file's name at once. It keeps a directory's for a moment, so that files can be made in it.
	stat := unix.Stat_t{Ino: n.ino, Mode: mode, Nlink: 1}
	return Attr{ID: n.id, Stat: stat, Aliased: !tree.IsDir(mode)}, nil
}
