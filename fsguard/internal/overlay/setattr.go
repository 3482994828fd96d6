//go:build linux

package overlay

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

// Update lists the attributes to set. A time may be UTIME_NOW or UTIME_OMIT.
type Update struct {
	Size         *int64
	Perm         *uint32
	Atime, Mtime unix.Timespec
}

func (u *Update) setsTimes() bool {
	return u.Atime.Nsec != unix.UTIME_OMIT || u.Mtime.Nsec != unix.UTIME_OMIT
}

// SetAttr changes a node's attributes.
func (m *Mount) SetAttr(id uint64, u Update) error {
	t := m.t
	t.writer.Lock()
	defer t.writer.Unlock()
	if u.Size != nil {
		// Growing a file this way is how a program prepares to map it.
		if err := m.modify(id, extent{from: *u.Size, end: *u.Size, truncate: true}, *u.Size > 0, func(fd int) error { return unix.Ftruncate(fd, *u.Size) }); err != nil {
			return err
		}
	}
	if u.Perm == nil && !u.setsTimes() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := m.nodes[id]; n != nil && n.directory != nil {
		return m.setDirAttr(n, u)
	}
	n, e, err := m.own(id, noContent)
	if err != nil {
		return err
	}
	if u.Perm != nil {
		mode := n.seen.mode&unix.S_IFMT | *u.Perm&0o1777
		if e != nil && mode != e.Mode {
			if err := t.chmod(e.File, mode); err != nil {
				return err
			}
		}
		n.seen.mode = mode
	}
	switch {
	case !u.setsTimes():
		return nil
	case e == nil:
		return setTimes(n.handle.fd, u.Atime, u.Mtime)
	}
	for _, path := range e.File.Paths {
		t.Changed(path)
	}
	return t.Delta.Files.Utimes(e.File.Name(), u.Atime, u.Mtime)
}

func (t *Tree) chmod(f *delta.File, mode uint32) error {
	c := t.newChange()
	defer c.done()
	for _, path := range f.Paths {
		if err := c.put(path, delta.Entry{Mode: mode, File: f}); err != nil {
			return err
		}
	}
	return c.apply()
}

func (m *Mount) setDirAttr(n *node, u Update) error {
	t := m.t
	path, stat := m.current(n)
	switch path {
	case "":
		return unix.ESTALE
	case ".":
		// Archives name ".", and failing would fail them. The folder's own mode is the owner's.
		return nil
	}
	e := delta.Entry{Mode: stat.Mode}
	if old := t.Delta.Get(path); old != nil {
		e.ModTime = old.ModTime
	}
	if u.Perm != nil {
		e.Mode = unix.S_IFDIR | *u.Perm&0o7777
	}
	if u.Mtime.Nsec == unix.UTIME_NOW {
		e.ModTime = time.Now().UnixNano()
	} else if u.Mtime.Nsec != unix.UTIME_OMIT {
		if e.ModTime = u.Mtime.Nano(); e.ModTime == 0 {
			e.ModTime = 1 // zero would mean "not set"
		}
	}
	c := t.newChange()
	if err := c.put(path, e); err != nil {
		return err
	}
	if u.Mtime.Nsec != unix.UTIME_OMIT {
		t.Delta.Untouch(path)
	}
	if err := c.apply(); err != nil {
		return err
	}
	n.seen.mode = e.Mode
	return nil
}
