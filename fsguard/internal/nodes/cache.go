//go:build linux

package nodes

import (
	"sync"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Cache serves a tree to one kernel mount. It is safe for concurrent use.
type Cache struct {
	tree   *tree.Tree
	echoes *Echoes

	// The tree's mu guards these.
	root     *node
	nodes    table
	inodes   table            // by the number reported
	backings map[uint64]*node // by the number of the inode behind them, unless inodes has them under it
	lastID   uint64
	turnover turnover
	// warmer is nil unless the mount's maker has asked for one.
	warmer  *warmer
	handles handleCache
	// mappable holds the files that may have dirty pages in a shared mapping.
	mappable map[*node]struct{}
	watcher  *inotify.Watcher
	watches  map[int][]*node
	// unwatched holds the directories that ought to have a watch.
	unwatched map[*node]struct{}
	// queue holds the invalidations that are yet to be sent, and queued the same as a set.
	queue    []invalidation
	queued   map[invalidation]struct{}
	warned   map[string]bool
	detached bool

	// sending guards the next three fields. It is held from taking events until the kernel has been
	// told of them, so that Sync cannot return while another goroutine is half way.
	sending sync.Mutex
	// drained is when events were last taken, and scanned when the unwatched directories were last looked through.
	drained, scanned time.Time
	// kernel is set before the first request, and cleared after the last, so a handler may read it with no lock.
	kernel Kernel

	// The sender is the goroutine that invalidates on behalf of request handlers.
	// Wake holds at most one call for it, and Detach closes stop.
	sender sync.WaitGroup
	wake   chan struct{}
	stop   chan struct{}
}

// Attach starts serving a new mount of t. Any earlier one must have been detached.
func Attach(t *tree.Tree) (*Cache, error) {
	t.Lock()
	defer t.Unlock()
	stat, err := t.Peek(".")
	if err != nil {
		return nil, err
	}
	c := &Cache{
		tree:      t,
		backings:  map[uint64]*node{},
		handles:   newHandleCache(),
		mappable:  map[*node]struct{}{},
		watches:   map[int][]*node{},
		unwatched: map[*node]struct{}{},
		queued:    map[invalidation]struct{}{},
		warned:    map[string]bool{},
		wake:      make(chan struct{}, 1),
		stop:      make(chan struct{}),
	}
	c.echoes = newEchoes(c)
	if err := t.AttachLocked(c); err != nil {
		return nil, err
	}
	if !t.Exclusive {
		// Without a watcher, every directory is unwatched.
		c.watcher, _ = inotify.New(func() { c.sync(false) }, t.Panicked)
	}
	c.root = c.newNodeLocked(".", &stat, t.Level(".", true))
	c.root.beginSettling()
	c.rewatchLocked(c.root, ".")
	c.sender.Go(c.runSender)
	return c, nil
}

// Connect names the kernel to invalidate, before any request is served.
func (c *Cache) Connect(kernel Kernel) {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.kernel = kernel
}

// Detach frees the cache, once the last request has been served.
func (c *Cache) Detach() {
	c.Connect(nil)
	close(c.stop)
	defer c.sender.Wait()
	defer c.watcher.Close()
	// As the writer, so that no change is left with half of its steps told to the cache.
	_ = c.tree.AsWriter(func() error {
		c.tree.Lock()
		defer c.tree.Unlock()
		c.tree.DetachLocked()
		c.detached = true
		c.turnover.stop()
		for n := range c.nodes.all {
			c.handles.close(n)
		}
		return nil
	})
}
