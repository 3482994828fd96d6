//go:build linux

package overlay

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/rules"
)

// cachedHandles is how many files stay open between reads and writes.
const cachedHandles = 128

// handle is an open file, which is closed when its last user lets go.
type handle struct {
	fd       int
	writable bool
	users    atomic.Int32
}

func (h *handle) acquire() *handle {
	h.users.Add(1)
	return h
}

func (h *handle) release() {
	if h.users.Add(-1) == 0 {
		unix.Close(h.fd)
	}
}

// handleCache bounds the descriptors that nodes hold.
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
	c.recent[c.next], c.next = n, (c.next+1)%cachedHandles
	n.handle = (&handle{fd: fd, writable: writable}).acquire()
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

// reader returns a node's descriptor, and opens it if need be.
func (m *Mount) reader(n *node) (*handle, error) {
	if n.handle != nil {
		return n.handle, nil
	}
	path := m.path(n)
	if path == "" || m.t.closed {
		return nil, unix.ESTALE
	}
	fd, stat, err := m.t.open(path)
	if err == unix.EACCES || err == unix.EMFILE || err == unix.ENFILE {
		return nil, err
	}
	if err == nil && !sameFile(n, &stat) {
		unix.Close(fd)
		err = unix.ESTALE
	}
	if err != nil {
		return nil, unix.ESTALE // the owner replaced it, and the old content is gone
	}
	m.handles.set(n, fd, false)
	return n.handle, nil
}

// pin keeps the file at path readable by whoever has it open, as it is about to
// lose its name.
func (m *Mount) pin(path string) {
	switch n := m.at(path); {
	case n == nil || n.level < rules.Read:
	case isLink(n.seen.mode):
		n.target, _ = m.t.readlink(path) // if not, the kernel looks the name up again
	case IsRegular(n.seen.mode):
		if _, err := m.reader(n); err == nil {
			m.handles.pin(n)
		}
	}
}

func (m *Mount) closeWriters() {
	if m == nil {
		return
	}
	for n := range m.handles.writers {
		if len(n.names) > 0 {
			m.handles.close(n)
		}
	}
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}
