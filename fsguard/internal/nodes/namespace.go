//go:build linux

package nodes

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// place is a name that a request is about, in its one spelling.
type place struct {
	parent     *node
	base, path string
}

func (c *Cache) placeLocked(dir uint64, base string) (place, error) {
	parent, path, err := c.dirLocked(dir)
	if err != nil {
		return place{}, err
	}
	base, ok := c.spellLocked(parent, base)
	path = delta.Join(path, base)
	if !ok {
		return place{}, &tree.Refusal{Path: path}
	}
	return place{parent, base, path}, nil
}

// place is placeLocked for a caller that does not hold mu.
func (c *Cache) place(dir uint64, base string) (place, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	return c.placeLocked(dir, base)
}

// changeName runs a quick change to a name in a directory, with both locks held.
func (r Request) changeName(dir uint64, base string, do func(change *tree.Change, at place) error) error {
	return r.asWriter(func() error {
		r.tree.Lock()
		defer r.tree.Unlock()
		at, err := r.placeLocked(dir, base)
		if err != nil {
			return err
		}
		change := r.tree.NewChange()
		defer change.Done()
		return do(change, at)
	})
}

// Make makes a file of any type but a device. Target is for a symbolic link.
func (r Request) Make(dir uint64, base string, mode uint32, target string) (attr Attr, err error) {
	err = r.changeName(dir, base, func(change *tree.Change, at place) error {
		fd, err := change.Make(at.path, mode, target)
		if err == nil {
			err = change.ApplyLocked()
		}
		if err == nil {
			attr, err = r.madeLocked(at)
		}
		if fd >= 0 && err == nil {
			r.handles.set(r.nodes.get(attr.ID), fd, true)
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

func (c *Cache) madeLocked(at place) (Attr, error) {
	stat, err := c.tree.Peek(at.path)
	if err != nil {
		return Attr{}, err
	}
	at.parent.listing = nil
	attr, _ := c.enterLocked(at.parent, at.base, at.path, &stat)
	return attr, nil
}

// Link gives a file another name. The file must be writable, or the new name
// would make it so.
func (r Request) Link(id, dir uint64, base string) (attr Attr, err error) {
	err = r.asWriter(func() error {
		at, err := r.place(dir, base)
		if err != nil {
			return err
		}
		if err := r.tree.Vacant(at.path, false); err != nil {
			return err
		}
		if err := r.tree.Writable(at.path, false); err != nil {
			return err
		}
		return r.own(id, noContent, func(n *node, e *delta.Entry) (err error) {
			attr, err = r.linkLocked(n, e, at)
			return err
		})
	})
	return attr, err
}

func (c *Cache) linkLocked(n *node, e *delta.Entry, at place) (Attr, error) {
	if e == nil || at.parent.isOrphan() {
		return Attr{}, unix.ENOENT
	}
	change := c.tree.NewChange()
	defer change.Done()
	if err := change.Put(at.path, delta.Entry{Mode: e.Mode, File: e.File}); err != nil {
		return Attr{}, err
	}
	if err := change.ApplyLocked(); err != nil {
		return Attr{}, err
	}
	c.orphanLocked(at.parent, at.base)
	at.parent.link(at.base, n)
	return c.madeLocked(at)
}

// Remove is unlink, or with isDir, rmdir.
func (r Request) Remove(dir uint64, base string, isDir bool) error {
	return r.changeName(dir, base, func(change *tree.Change, at place) error {
		found, err := r.tree.View().See(at.path)
		switch {
		case err != nil:
			return err
		case isDir && !tree.IsDir(found.Stat.Mode):
			return unix.ENOTDIR
		case !isDir && tree.IsDir(found.Stat.Mode):
			return unix.EISDIR
		}
		if err := change.Delete(at.path); err != nil {
			return err
		}
		change.OverwritesLocked(at.path)
		if isDir {
			if err := r.tree.Empty(at.path); err != nil {
				return err
			}
		}
		if err := change.ApplyLocked(); err != nil {
			return err
		}
		r.orphanLocked(at.parent, at.base)
		at.parent.noteRemoval()
		return nil
	})
}

// Rename is renameat2. Readers go on while it gathers a directory's files.
func (r Request) Rename(dir uint64, base string, newDir uint64, newBase string, flags uint32) error {
	if dir == newDir {
		if err := r.amendLockFile(dir, base, newBase); err != nil {
			return err
		}
	}
	return r.asWriter(func() error {
		from, err := r.place(dir, base)
		if err != nil {
			return err
		}
		to, err := r.place(newDir, newBase)
		if err != nil {
			return err
		}
		change := r.tree.NewChange()
		defer change.Done()
		if err := change.Rename(from.path, to.path, flags); err != nil {
			return err
		}
		r.tree.Lock()
		defer r.tree.Unlock()
		to.parent.listing = nil
		return change.ApplyLocked()
	})
}

// amendLockFile comes before a rename within dir. If that puts a lock file in its
// target's place, [tree.Conventions.Amend] may change it first. No lock may be held.
func (r Request) amendLockFile(dir uint64, base, newBase string) error {
	id, path := r.lockFileFor(dir, base, newBase)
	if id == 0 {
		return nil
	}
	amended := r.tree.Conventions.Amend(path)
	if amended == nil {
		return nil
	}
	found, err := r.tree.View().Find(path, false)
	if err != nil {
		return err
	}
	// The rename holds the kernel's locks on directories, which the sender may be
	// waiting for. So this goes straight to the kernel: it needs none of them.
	defer r.kernel.InvalidateNode(id, true)
	if err := r.Write(id, amended, 0, false); err != nil {
		return err
	}
	return r.SetAttr(id, Update{Size: new(int64(len(amended))), Atime: found.Stat.Atim, Mtime: found.Stat.Mtim})
}

// lockFileFor returns the node and path of base, if it is the lock file for target. If not, id is 0.
func (c *Cache) lockFileFor(dir uint64, base, target string) (id uint64, path string) {
	c.tree.RLock()
	defer c.tree.RUnlock()
	parent, dirPath, err := c.dirLocked(dir)
	if err != nil || parent.children[base] == nil {
		return 0, ""
	}
	path = delta.Join(dirPath, base)
	locked, isLock := c.tree.Conventions.LockTarget(path)
	if !isLock || locked != delta.Join(dirPath, target) {
		return 0, ""
	}
	return parent.children[base].id, path
}
