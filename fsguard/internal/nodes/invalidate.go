//go:build linux

package nodes

import "github.com/towline-dev/towline/fsguard/internal/tree"

// Kernel is what a Cache keeps up to date.
type Kernel interface {
	// InvalidateName forgets what a name leads to, or that it is missing.
	InvalidateName(dir uint64, name string)
	// InvalidateNode forgets a node's attributes, and with content its pages or listing
	// too, first writing back any that are dirty. It reports whether the node was known.
	InvalidateNode(id uint64, content bool) bool
	// Stalling says that a request's handler is about to wait for another request.
	Stalling()
}

// invalidation is something that the kernel must forget: a node, or if that is 0, a name.
type invalidation struct {
	node    uint64
	content bool
	dir     uint64
	name    string
}

func (c *Cache) queueLocked(inv invalidation) {
	if n := c.nodes.get(inv.node); n != nil && n.isSettling() {
		return
	}
	if _, queued := c.queued[inv]; !queued {
		c.queued[inv] = struct{}{}
		c.queue = append(c.queue, inv)
	}
}

// queueNameLocked makes the kernel look a name up again.
func (c *Cache) queueNameLocked(dir *node, base string) {
	c.queueLocked(invalidation{dir: dir.id, name: base})
}

// queueListingLocked makes the kernel list a directory again.
func (c *Cache) queueListingLocked(dir *node) {
	dir.listing = nil
	c.queueLocked(invalidation{node: dir.id, content: true})
}

// queueNodeLocked makes the kernel ask about a node again, even one that it is only
// now learning of.
func (c *Cache) queueNodeLocked(n *node, content bool) {
	inv := invalidation{node: n.id, content: content}
	if n.hasName() {
		inv.dir, inv.name = n.at.parent.id, n.at.name
	}
	c.queueLocked(inv)
}

// resettleLocked makes the kernel forget all of a node, whose mode or size may have changed.
func (c *Cache) resettleLocked(n *node) {
	c.queueNodeLocked(n, true)
	n.beginSettling()
}

// Invalidate returns once the kernel has had every queued invalidation.
func (c *Cache) Invalidate() { c.send(func() {}) }

// Flush implements [tree.Cache].
func (c *Cache) Flush() {
	c.send(func() {
		for n := range c.mappable {
			c.queueLocked(invalidation{node: n.id, content: true})
		}
		clear(c.mappable)
	})
}

// send runs prepare with mu held, and then sends all that is queued.
func (c *Cache) send(prepare func()) {
	c.sending.Lock()
	defer c.sending.Unlock()
	defer c.tree.Recover()
	c.tellKernel(c.takeQueue(prepare))
}

func (c *Cache) takeQueue(prepare func()) []invalidation {
	c.tree.Lock()
	defer c.tree.Unlock()
	prepare()
	c.echoes.renamed = tree.Rename{}
	queue := c.queue
	if len(queue) > 0 {
		c.queue, c.queued = nil, map[invalidation]struct{}{}
	}
	return queue
}

// tellKernel needs sending, and neither of the tree's locks: the kernel may be
// waiting on a request that needs them.
func (c *Cache) tellKernel(queue []invalidation) {
	if c.kernel == nil {
		return
	}
	for _, inv := range queue {
		if inv.node == 0 {
			c.kernel.InvalidateName(inv.dir, inv.name)
			continue
		}
		known := c.kernel.InvalidateNode(inv.node, inv.content)
		if !known && inv.dir != 0 {
			// The answer that introduces the node is still on its way. Invalidating
			// the name waits for it.
			c.kernel.InvalidateName(inv.dir, inv.name)
			c.kernel.InvalidateNode(inv.node, inv.content)
		}
	}
}

// invalidateSoon is Invalidate for a request handler, which must answer first.
func (c *Cache) invalidateSoon() {
	select {
	case c.wake <- struct{}{}:
	default: // the sender has been woken already
	}
}

func (c *Cache) runSender() {
	for {
		select {
		case <-c.wake:
			c.Invalidate()
		case <-c.tree.Stopped():
			c.send(c.queueAllLocked)
			return
		case <-c.stop:
			return
		}
	}
}

// queueAllLocked makes the kernel ask again about all that it knows, so that a tree
// that has stopped is not still read from the cache.
func (c *Cache) queueAllLocked() {
	for n := range c.nodes.all {
		n.endSettling()
		c.queueLocked(invalidation{node: n.id, content: true})
	}
}
