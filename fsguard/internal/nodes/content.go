//go:build linux

package nodes

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Write writes to a file. Mappable is as for Read.
func (r Request) Write(id uint64, data []byte, offset int64, mappable bool) error {
	return r.asWriter(func() error { return r.write(id, data, offset, mappable) })
}

// write needs the writer's lock.
func (c *Cache) write(id uint64, data []byte, offset int64, mappable bool) error {
	x := extent{from: offset, end: offset + int64(len(data))}
	return c.modify(id, x, mappable, func(fd tree.Descriptor) error { return fd.WriteAll(data, offset) })
}

// Allocate is fallocate.
func (r Request) Allocate(id uint64, mode uint32, offset, length int64) error {
	x := extent{from: offset, end: offset + length}
	if mode&unix.FALLOC_FL_KEEP_SIZE != 0 {
		if mode&unix.FALLOC_FL_PUNCH_HOLE == 0 && r.tree.MaxDelta > 0 {
			return unix.EOPNOTSUPP // space past the end would escape the cap
		}
		x.end = 0
	}
	allocate := func(fd tree.Descriptor) error { return unix.Fallocate(int(fd), mode, offset, length) }
	return r.asWriter(func() error { return r.modify(id, x, true, allocate) })
}

// modify changes a file's content through do. It needs the writer's lock, and takes
// mu only to prepare.
func (c *Cache) modify(id uint64, x extent, mappable bool, do func(fd tree.Descriptor) error) error {
	t := c.tree
	var h *handle
	var f *delta.File
	err := c.own(id, x, func(n *node, e *delta.Entry) error {
		n.endSettling()
		if e != nil {
			f = e.File
			if err := c.openForWritingLocked(n, f, mappable); err != nil {
				return err
			}
		}
		h = n.handle.acquire()
		return nil
	})
	if err != nil {
		return err
	}
	defer h.release()

	if f == nil { // an orphan
		if err := t.Room(x.end); err != nil {
			return err
		}
		return do(h.fd)
	}
	size := x.end
	if !x.truncate {
		size = max(size, f.Size())
	}
	if err := t.Room(size - f.Size()); err != nil {
		return err
	}
	err = do(h.fd)
	if err != nil {
		size, _ = unix.Seek(int(h.fd), 0, io.SeekEnd) // part of it may have been written
	}
	t.Delta.Wrote(f, size)
	for _, path := range f.Paths {
		t.Changed(path)
	}
	return err
}

func (c *Cache) openForWritingLocked(n *node, f *delta.File, mappable bool) error {
	if n.handle == nil || !n.handle.writable {
		fd, err := c.tree.Delta.Files.OpenFD(f.Name(), unix.O_RDWR, 0)
		if err != nil {
			return err
		}
		c.handles.set(n, fd, true)
	}
	if mappable {
		c.mappable[n] = struct{}{}
	}
	return nil
}

// Fsync puts a file on the disk, and the delta's record of it.
func (c *Cache) Fsync(id uint64) error {
	var h *handle
	err := c.tree.AsWriter(func() (err error) {
		h, err = c.acquireIfChanged(id)
		if h == nil {
			return err
		}
		return c.tree.Delta.Sync()
	})
	if h == nil {
		return err
	}
	defer h.release()
	if err != nil {
		return err
	}
	return unix.Fdatasync(int(h.fd))
}

// acquireIfChanged returns the handle of a regular file of the delta, and nil for any other.
func (c *Cache) acquireIfChanged(id uint64) (*handle, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	if err := c.tree.Err(); err != nil {
		return nil, err
	}
	n := c.nodes.get(id)
	if n == nil || !tree.IsRegular(n.seen.mode) || c.tree.Delta.Get(n.path()) == nil {
		return nil, nil
	}
	h, err := c.openLocked(n, false)
	if err != nil {
		return nil, err
	}
	return h.acquire(), nil
}
