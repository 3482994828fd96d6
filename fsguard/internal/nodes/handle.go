//go:build linux

package nodes

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// cachedHandles is how many files stay open between reads and writes.
const cachedHandles = 128

// handle is an open file, which is closed when its last user lets go.
type handle struct {
	fd       tree.Descriptor
	users    atomic.Int32
	writable bool

	// The tree's mu guards the rest.

	// foreign means that the owner can write to the file, even under a hidden name.
	// The agent may read it while it holds the content in cleared, and must ask
	// [tree.Tree.CheckWritten] about any other.
	foreign bool
	// watched means that inotify will report it if the owner renames the file.
	watched bool
	cleared content
	// next is where the last read ended.
	next int64
}

// content tells whether a file has been written. A rename leaves it as it is.
type content struct{ size, mtime int64 }

func contentOf(stat *unix.Stat_t) content { return content{stat.Size, stat.Mtim.Nano()} }

// disown is for a file that leaves the delta other than by the agent's own doing.
// It may be set aside, and reach the folder from there.
func (h *handle) disown() {
	var stat unix.Stat_t
	_ = unix.Fstat(int(h.fd), &stat) // without it, no content is cleared
	h.foreign, h.cleared = true, contentOf(&stat)
}

func (h *handle) acquire() *handle {
	h.users.Add(1)
	return h
}

func (h *handle) release() {
	users := h.users.Add(-1)
	if users == 0 {
		unix.Close(int(h.fd))
	}
}

// handleCache bounds the descriptors that nodes hold. The tree's mu guards it.
type handleCache struct {
	recent        [cachedHandles]*node
	next          int
	writers       map[*node]struct{}
	pins, maxPins int
}

func newHandleCache() handleCache {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // the default stands
	return handleCache{writers: map[*node]struct{}{}, maxPins: int(min(limit.Cur/4, 1<<16))}
}

// set gives a node a new descriptor.
func (c *handleCache) set(n *node, fd int, writable bool) {
	c.close(n)
	if oldest := c.recent[c.next]; oldest != nil && !oldest.pinned {
		c.close(oldest)
	}
	c.recent[c.next] = n
	c.next = (c.next + 1) % cachedHandles
	n.handle = (&handle{fd: tree.Descriptor(fd), writable: writable}).acquire()
	if writable {
		c.writers[n] = struct{}{}
	}
}

// pin keeps a node's descriptor, if it has one, since it could not be opened again.
func (c *handleCache) pin(n *node) {
	if n.handle != nil && !n.pinned && c.pins < c.maxPins {
		n.pinned = true
		c.pins++
	}
}

func (c *handleCache) close(n *node) {
	if n.handle != nil {
		n.handle.release()
		n.handle = nil
		delete(c.writers, n)
	}
	if n.pinned {
		n.pinned = false
		c.pins--
	}
}

// openLocked returns a node's handle, and opens its file if need be.
func (c *Cache) openLocked(n *node, justWalked bool) (*handle, error) {
	if n.handle != nil {
		return n.handle, nil
	}
	if n.isOrphan() || c.tree.Err() != nil {
		return nil, unix.ESTALE
	}
	path := n.path()
	fd, stat, err := c.tree.Open(path, justWalked)
	switch beneath.Errno(err) {
	case 0:
	case unix.EACCES, unix.EMFILE, unix.ENFILE:
		return nil, err
	default:
		return nil, unix.ESTALE // the owner replaced it, and the old content is gone
	}
	if !sameFile(n, &stat) {
		unix.Close(fd)
		return nil, unix.ESTALE
	}
	c.handles.set(n, fd, false)
	n.hardLinked = stat.Nlink > 1
	h := n.handle
	h.foreign, h.cleared = c.tree.OwnerCanWrite(path), contentOf(&stat)
	h.watched = stat.Nlink == 1 && c.tree.Delta.Get(path) == nil && c.isWatchedLocked(n.at.parent)
	return h, nil
}

// PinLocked implements [tree.Cache].
func (c *Cache) PinLocked(path string) {
	n := c.atLocked(path)
	switch {
	case n == nil || n.level < rules.Read:
	case tree.IsLink(n.seen.mode):
		n.note().target, _ = c.tree.Readlink(path) // if not, the kernel looks the name up again
	case tree.IsRegular(n.seen.mode):
		_, err := c.openLocked(n, false)
		if err == nil {
			c.handles.pin(n)
		}
	}
}

// CloseWritersLocked implements [tree.Cache].
func (c *Cache) CloseWritersLocked() {
	for n := range c.handles.writers {
		if !n.isOrphan() {
			c.handles.close(n)
		}
	}
}
