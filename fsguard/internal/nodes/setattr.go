//go:build linux

package nodes

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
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

// setAttr changes a node's attributes. It needs the writer's lock.
func (c *Cache) setAttr(id uint64, u Update) error {
	if u.Size != nil {
		if err := c.truncate(id, *u.Size); err != nil {
			return err
		}
	}
	if u.Perm == nil && !u.setsTimes() {
		return nil
	}
	isDir, err := c.setIfDir(id, &u)
	if isDir || err != nil {
		return err
	}
	isShared, err := c.setIfShareable(id, &u)
	if isShared || err != nil {
		return err
	}
	return c.own(id, noContent, func(n *node, e *delta.Entry) error { return c.setFileAttrLocked(n, e, &u) })
}

func (c *Cache) truncate(id uint64, size int64) error {
	mappable := size > 0 // growing a file this way is how a program prepares to map it
	x := extent{from: size, end: size, truncate: true}
	return c.modify(id, x, mappable, func(fd tree.Descriptor) error { return unix.Ftruncate(int(fd), size) })
}

// setIfShareable sets the attributes of a regular file that would otherwise be copied
// for it, and reports whether it could.
func (c *Cache) setIfShareable(id uint64, u *Update) (bool, error) {
	t := c.tree
	t.Lock()
	defer t.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil || n.level < rules.Write || !tree.IsRegular(n.seen.mode) {
		return false, err
	}
	if e := t.Delta.Get(n.path()); e != nil && e.File != nil && !t.Delta.Frozen(e.File) {
		return false, nil
	}
	path, stat := c.currentLocked(n)
	if path == "" {
		return false, nil
	}
	attributes := tree.Attributes{Mode: stat.Mode, ModTime: nanoseconds(u.Mtime), AccessTime: nanoseconds(u.Atime)}
	if u.Perm != nil {
		attributes.Mode = unix.S_IFREG | *u.Perm&0o1777
	}
	change := t.NewChange()
	defer change.Done()
	f, err := change.PutAttributes(c.allNamesLocked(n, path), &stat, attributes)
	if f == nil {
		return false, err
	}
	f.Ino = n.ino
	if err := change.ApplyLocked(); err != nil {
		return false, err
	}
	c.rebindLocked(n, path)
	n.seen.mode = attributes.Mode
	n.seen.mtime = cmp.Or(attributes.ModTime, n.seen.mtime)
	return true, nil
}

// nanoseconds returns a time of an Update as an entry holds it, where zero means "not set".
func nanoseconds(t unix.Timespec) int64 {
	switch t.Nsec {
	case unix.UTIME_OMIT:
		return 0
	case unix.UTIME_NOW:
		return time.Now().UnixNano()
	}
	return cmp.Or(t.Nano(), 1)
}

func (c *Cache) setFileAttrLocked(n *node, e *delta.Entry, u *Update) error {
	if u.Perm != nil {
		mode := n.seen.mode&unix.S_IFMT | *u.Perm&0o1777
		if e != nil && mode != e.Mode {
			if err := c.chmodLocked(e.File, mode); err != nil {
				return err
			}
		}
		n.seen.mode = mode
	}
	switch {
	case !u.setsTimes():
		return nil
	case e == nil:
		return n.handle.fd.SetTimes(u.Atime, u.Mtime)
	}
	for _, path := range e.File.Paths {
		c.tree.Changed(path)
	}
	return c.tree.Delta.Files.Utimes(e.File.Name(), u.Atime, u.Mtime)
}

func (c *Cache) chmodLocked(f *delta.File, mode uint32) error {
	change := c.tree.NewChange()
	defer change.Done()
	for _, path := range f.Paths {
		if err := change.Put(path, delta.Entry{Mode: mode, File: f}); err != nil {
			return err
		}
	}
	return change.ApplyLocked()
}

// setIfDir sets a node's attributes if it is a directory, and reports whether it is.
func (c *Cache) setIfDir(id uint64, u *Update) (isDir bool, err error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil || n.directory == nil {
		return false, err
	}
	return true, c.setDirAttrLocked(n, u)
}

func (c *Cache) setDirAttrLocked(n *node, u *Update) error {
	t := c.tree
	path, stat := c.currentLocked(n)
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
	e.ModTime = cmp.Or(nanoseconds(u.Mtime), e.ModTime)
	change := t.NewChange()
	defer change.Done()
	if err := change.Put(path, e); err != nil {
		return err
	}
	if u.Mtime.Nsec != unix.UTIME_OMIT {
		t.Delta.Untouch(path)
	}
	if err := change.ApplyLocked(); err != nil {
		return err
	}
	n.seen.mode = e.Mode
	n.noteUpdate(u)
	return nil
}
