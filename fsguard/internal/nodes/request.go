//go:build linux

package nodes

import "github.com/towline-dev/towline/fsguard/internal/tree"

// Request makes changes in the name of one process.
type Request struct {
	*Cache
	caller tree.Caller
}

// By returns the cache as a caller changes it.
func (c *Cache) By(caller tree.Caller) Request { return Request{c, caller} }

// asWriter runs do with the writer's lock, and records its changes as the caller's.
func (r Request) asWriter(do func() error) error { return r.tree.AsCaller(r.caller, do) }

// SetAttr changes a node's attributes.
func (r Request) SetAttr(id uint64, u Update) error {
	return r.asWriter(func() error { return r.setAttr(id, u) })
}

// NoteReader comes before a thread reads a file. It costs nothing more unless the file
// has changed while a command ran.
func (c *Cache) NoteReader(id uint64, pid uint32) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n := c.nodes.get(id)
	if n != nil && c.tree.IsRecentLocked(n.seen.ctime) && c.tree.Delta.Get(n.path()) == nil {
		c.tree.NoteReaderLocked(n.seen.identity(), tree.Identify(pid))
	}
}
