//go:build linux

package overlay

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

// in runs a change to a name in a directory.
func (m *Mount) in(dir uint64, base string, do func(c *change, parent *node, base, path string) error) error {
	m.t.lock()
	defer m.t.unlock()
	parent, path, err := m.dir(dir)
	if err != nil {
		return err
	}
	base, ok := m.spell(parent, base)
	if !ok {
		return &refusal{delta.Join(path, base)}
	}
	c := m.t.newChange()
	defer c.done()
	return do(c, parent, base, delta.Join(path, base))
}

// Make makes a file of any type but a device. Target is for a symbolic link.
func (m *Mount) Make(dir uint64, base string, mode uint32, target string) (attr Attr, err error) {
	err = m.in(dir, base, func(c *change, parent *node, base, path string) error {
		fd, err := c.make(path, mode, target)
		if err == nil {
			err = c.apply()
		}
		if err == nil {
			attr, err = m.made(parent, base, path)
		}
		if fd >= 0 && err == nil {
			m.handles.set(m.nodes[attr.ID], fd, true)
		} else if fd >= 0 {
			unix.Close(fd)
		}
		return err
	})
	if err == unix.EEXIST {
		// The owner has just made it. This has the kernel look again, and then open
		// the file or refuse, as the caller asked.
		err = unix.ESTALE
	}
	return attr, err
}

// make returns a descriptor of a new regular file, or -1.
func (c *change) make(path string, mode uint32, target string) (fd int, err error) {
	if IsDir(mode) {
		return -1, c.mkdir(path, mode)
	}
	if err := c.t.vacant(path, false); err != nil {
		return -1, err
	}
	var f *delta.File
	switch fd = -1; mode & unix.S_IFMT {
	case unix.S_IFREG:
		f, fd, err = c.t.Delta.Create(mode)
	case unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK:
		f, err = c.t.Delta.Special(mode, target)
	default:
		err = unix.EPERM
	}
	if _, err := c.track(f, err); err != nil {
		return -1, err
	}
	return fd, c.put(path, delta.Entry{Mode: mode, File: f})
}

func (m *Mount) made(parent *node, base, path string) (Attr, error) {
	stat, err := m.t.peek(path)
	if err != nil {
		return Attr{}, err
	}
	parent.listing = nil
	attr, _ := m.enter(parent, base, path, &stat)
	return attr, nil
}

// Link gives a file another name. The file must be writable, or the new name
// would make it so.
func (m *Mount) Link(id, dir uint64, base string) (attr Attr, err error) {
	err = m.in(dir, base, func(c *change, parent *node, base, path string) error {
		if err := m.t.vacant(path, false); err != nil {
			return err
		}
		if err := m.t.writable(path, false); err != nil {
			return err
		}
		n, e, err := m.own(id, noContent)
		switch {
		case err != nil:
			return err
		case e == nil || m.path(parent) == "":
			return unix.ENOENT
		}
		if err := c.put(path, delta.Entry{Mode: e.Mode, File: e.File}); err != nil {
			return err
		}
		if err := c.apply(); err != nil {
			return err
		}
		m.orphan(parent, base)
		m.link(parent, base, n)
		attr, err = m.made(parent, base, path)
		return err
	})
	return attr, err
}

// Remove is unlink, or with isDir, rmdir.
func (m *Mount) Remove(dir uint64, base string, isDir bool) error {
	return m.in(dir, base, func(c *change, parent *node, base, path string) error {
		found, err := m.t.View().see(path)
		switch {
		case err != nil:
			return err
		case isDir && !IsDir(found.Stat.Mode):
			return unix.ENOTDIR
		case !isDir && IsDir(found.Stat.Mode):
			return unix.EISDIR
		}
		if err := c.put(path, delta.Entry{}); err != nil {
			return err
		}
		c.overwrites(path)
		if isDir {
			if err := m.t.empty(path); err != nil {
				return err
			}
		}
		m.pin(path)
		if err := c.apply(); err != nil {
			return err
		}
		m.orphan(parent, base)
		return nil
	})
}

// Rename is renameat2.
func (m *Mount) Rename(dir uint64, base string, newDir uint64, newBase string, flags uint32) error {
	if base == "index.lock" && newBase == "index" && dir == newDir {
		if err := m.markNewIndex(dir); err != nil {
			return err
		}
	}
	return m.in(dir, base, func(c *change, _ *node, _, path string) error {
		target, targetPath, err := m.dir(newDir)
		if err != nil {
			return err
		}
		newBase, ok := m.spell(target, newBase)
		if !ok {
			return &refusal{delta.Join(targetPath, newBase)}
		}
		target.listing = nil
		return c.rename(path, delta.Join(targetPath, newBase), flags)
	})
}
