//go:build linux

package overlay

import (
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
)

// Read reads from a file. Mappable says that the caller has it open in a way that
// allows a shared, writable mapping.
func (m *Mount) Read(id uint64, buf []byte, offset int64, mappable bool) (int, error) {
	h, err := m.acquire(id, mappable)
	if err != nil {
		return 0, err
	}
	defer h.release()
	return readAt(h.fd, buf, offset)
}

func readAt(fd int, buf []byte, offset int64) (int, error) {
	for {
		if n, err := unix.Pread(fd, buf, offset); err != unix.EINTR {
			return max(n, 0), err
		}
	}
}

func (m *Mount) acquire(id uint64, mappable bool) (*handle, error) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	n := m.nodes[id]
	if n == nil {
		return nil, unix.ESTALE
	}
	if n.level < rules.Read {
		return nil, &refusal{m.path(n)}
	}
	n.hush.end()
	if mappable && len(n.names) > 0 {
		m.mappable[n] = struct{}{}
	}
	h, err := m.reader(n)
	if err != nil {
		return nil, err
	}
	m.t.sightings.read(n.seen)
	return h.acquire(), nil
}

// Fsync puts a file on the disk, and the delta's record of it.
func (m *Mount) Fsync(id uint64) error {
	t := m.t
	t.lock()
	n := m.nodes[id]
	if n == nil || t.closed || t.Delta.Get(m.path(n)) == nil || !IsRegular(n.seen.mode) {
		t.unlock()
		return nil
	}
	h, err := m.reader(n)
	if err != nil {
		t.unlock()
		return err
	}
	defer h.acquire().release()
	t.mu.Unlock()
	err = t.Delta.Sync()
	t.writer.Unlock()
	if err != nil {
		return err
	}
	return unix.Fdatasync(h.fd)
}

// extent says what a request does to a file's content.
type extent struct {
	// from is the first byte that may change. The file then ends at end, or with
	// truncate false, no earlier.
	from, end int64
	truncate  bool
}

// noContent is the extent of a request that leaves the content alone.
var noContent = extent{from: math.MaxInt64}

// own readies a file to be changed: it makes sure that the delta has a copy that
// nothing else depends on. It returns that entry, or nil for an orphan. It needs
// both locks.
func (m *Mount) own(id uint64, x extent) (*node, *delta.Entry, error) {
	t := m.t
	n := m.nodes[id]
	switch {
	case n == nil || n.directory != nil || t.closed:
		return nil, nil, unix.ESTALE
	case n.level < rules.Write:
		return nil, nil, &refusal{m.path(n)}
	}
	if e := t.Delta.Get(m.path(n)); e != nil && e.File != nil && !t.Delta.Frozen(e.File) {
		return n, e, nil
	}
	path, stat := m.current(n)
	if path == "" {
		return n, nil, m.ownOrphan(n, &stat)
	}

	// The bases are taken first, so that an edit during the copy shows as a conflict.
	c := t.newChange()
	defer c.done()
	for _, name := range m.allNames(n, path) {
		if err := c.put(name, delta.Entry{Mode: stat.Mode}); err != nil {
			return nil, nil, err
		}
		if x.from < stat.Size {
			c.overwrites(name)
		}
	}
	var f *delta.File
	var err error
	if !x.truncate || x.end > 0 || !IsRegular(stat.Mode) {
		f, err = c.copyUp(path, &stat)
	} else {
		f, err = c.track(t.Delta.Store(strings.NewReader(""), stat.Mode, nil))
	}
	if err != nil {
		return nil, nil, err
	}
	if m.path(n) != path {
		return nil, nil, unix.ESTALE // the owner replaced it during the copy
	}
	f.Ino = n.ino
	for _, e := range c.batch {
		e.File = f
	}
	if err := c.apply(); err != nil {
		return nil, nil, err
	}
	m.rebind(n, path)
	return n, c.batch[path], nil
}

// allNames returns the known hard links of the file at path, and path itself.
func (m *Mount) allNames(n *node, path string) []string {
	var paths []string
	if e := m.t.Delta.Get(path); e != nil {
		paths = append(paths, e.File.Paths...)
	}
	for _, at := range n.names {
		other := m.pathOf(at)
		if stat, err := m.t.peek(other); other == path || err == nil && sameFile(n, &stat) {
			paths = append(paths, other)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ownOrphan gives a file without a name a copy without one.
func (m *Mount) ownOrphan(n *node, stat *unix.Stat_t) error {
	if n.handle == nil {
		return unix.ESTALE
	}
	if n.private {
		return nil
	}
	if err := m.t.room(stat.Size); err != nil {
		return err
	}
	f, err := m.t.Delta.Store(io.NewSectionReader(descriptor(n.handle.fd), 0, stat.Size), 0o600, stat)
	if err != nil {
		return err
	}
	defer m.t.Delta.Abandon(f)
	fd, err := m.t.Delta.Files.OpenFD(f.Name(), unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	m.handles.set(n, fd, true)
	m.handles.pin(n)
	n.private = true
	return nil
}

type descriptor int

func (fd descriptor) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := readAt(int(fd), buf, offset)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// modify changes a file's content through do. It needs writer, and takes mu only to prepare.
func (m *Mount) modify(id uint64, x extent, mappable bool, do func(fd int) error) error {
	t, end := m.t, x.end
	h, f, err := m.writer(id, x, mappable)
	if err != nil {
		return err
	}
	defer h.release()
	if f == nil {
		if err := t.room(end); err != nil {
			return err
		}
		return do(h.fd)
	}
	if !x.truncate {
		end = max(end, f.Size())
	}
	if err := t.room(end - f.Size()); err != nil {
		return err
	}
	if err = do(h.fd); err != nil {
		end, _ = unix.Seek(h.fd, 0, io.SeekEnd)
	}
	t.Delta.Wrote(f, end)
	for _, path := range f.Paths {
		t.Changed(path)
	}
	return err
}

// writer returns a descriptor to write a node through, and its file unless it is an orphan.
func (m *Mount) writer(id uint64, x extent, mappable bool) (*handle, *delta.File, error) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	n, e, err := m.own(id, x)
	if err != nil {
		return nil, nil, err
	}
	n.hush.end()
	if e == nil {
		return n.handle.acquire(), nil, nil
	}
	if n.handle == nil || !n.handle.writable {
		fd, err := m.t.Delta.Files.OpenFD(e.File.Name(), unix.O_RDWR, 0)
		if err != nil {
			return nil, nil, err
		}
		m.handles.set(n, fd, true)
	}
	if mappable {
		m.mappable[n] = struct{}{}
	}
	return n.handle.acquire(), e.File, nil
}

// Write writes to a file. Mappable is as for Read.
func (m *Mount) Write(id uint64, data []byte, offset int64, mappable bool) error {
	m.t.writer.Lock()
	defer m.t.writer.Unlock()
	return m.modify(id, extent{from: offset, end: offset + int64(len(data))}, mappable, func(fd int) error { return writeAt(fd, data, offset) })
}

// Allocate is fallocate.
func (m *Mount) Allocate(id uint64, mode uint32, offset, length int64) error {
	m.t.writer.Lock()
	defer m.t.writer.Unlock()
	end := offset + length
	if mode&unix.FALLOC_FL_KEEP_SIZE != 0 {
		if mode&unix.FALLOC_FL_PUNCH_HOLE == 0 && m.t.MaxDelta > 0 {
			return unix.EOPNOTSUPP // space past the end would escape the cap
		}
		end = 0
	}
	return m.modify(id, extent{from: offset, end: end}, true, func(fd int) error { return unix.Fallocate(fd, mode, offset, length) })
}
