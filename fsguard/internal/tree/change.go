//go:build linux

package tree

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Change is a set of edits to the delta that take effect together. Every write by
// the agent goes through one, and so past [Change.Put], which enforces the rules.
// Building one needs the writer's lock, and applying it needs mu as well.
type Change struct {
	t     *Tree
	batch delta.Batch
	made  []*delta.File
	// size is what the change adds to the delta.
	size int64
	// displaced holds the paths whose files lose their names.
	displaced []string
	// rename is set if the change is one.
	rename *plannedRename
	// brief means that a commit follows at once, so no merge will need a base.
	brief bool
	// direct marks a change that does not come through the kernel, such as a file operation.
	direct bool
}

// lockFile is a lock file that the agent holds.
type lockFile struct {
	path string
	// target is what the locked file was when the lock was taken.
	target history.Identity
}

// NewChange returns an empty Change. The caller defers Done.
func (t *Tree) NewChange() *Change { return &Change{t: t, batch: delta.Batch{}} }

// Done removes the files that the change made and the delta did not take.
func (c *Change) Done() { c.t.Delta.Abandon(c.made...) }

// track takes the result of making a file, and counts the file as the change's.
func (c *Change) track(f *delta.File, err error) (*delta.File, error) {
	if err == nil {
		c.made = append(c.made, f)
		c.size += f.Size()
	}
	return f, err
}

// Room refuses to let the delta grow past its cap. It needs the writer's lock.
func (t *Tree) Room(size int64) error {
	if t.MaxDelta > 0 && size > 0 && size > t.MaxDelta-t.Delta.Used() {
		t.refusals.Add(1)
		return unix.ENOSPC
	}
	return nil
}

// Refusal is an EACCES that comes from the rules.
type Refusal struct{ Path string }

func (r *Refusal) Error() string { return "the rules do not allow it" }
func (r *Refusal) Unwrap() error { return unix.EACCES }

// Writable refuses a path that the rules do not let the agent change. It needs no lock.
func (t *Tree) Writable(path string, isDir bool) error {
	if t.Level(path, isDir) < rules.Write {
		return &Refusal{path}
	}
	return nil
}

// Put makes e the entry of path, and fills in its base. A zero e deletes the path.
func (c *Change) Put(path string, e delta.Entry) error {
	if _, name := delta.Split(path); len(name) > MaxName {
		return unix.ENAMETOOLONG
	}
	if path == "." {
		return unix.EPERM
	}
	was, err := c.t.takeBase(path, &e)
	if err != nil {
		return err
	}
	if err := c.t.allow(path, was, e.Mode); err != nil {
		return err
	}

	if !e.IsDir() {
		e.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if e.Mode == 0 && e.Base.Mode == 0 {
		c.batch[path] = nil
		return nil
	}
	if was == 0 {
		c.size += delta.EntrySize
	}
	// What a deleted ref held says whether the owner has moved it since.
	needsBase := IsRegular(e.Mode) || !c.t.Conventions.Mergeable(path)
	if needsBase && e.BaseFile == nil && !c.brief {
		e.BaseFile = c.copyBase(path, e.Base)
	}
	c.batch[path] = &e
	return nil
}

// takeBase fills in e's base, and returns the mode that path has now, or 0.
func (t *Tree) takeBase(path string, e *delta.Entry) (mode uint32, err error) {
	if old := t.Delta.Get(path); old != nil {
		e.Base, e.BaseFile = old.Base, old.BaseFile
		return old.Mode, nil
	}
	stat, err := t.Folder.Lstat(path)
	if err != nil && !beneath.Absent(err) {
		return 0, err
	}
	if err == nil {
		err := t.checkLinks(path, &stat, t.justWalked)
		if err == unix.EACCES {
			return 0, &Refusal{path} // a diff or a rename would show its content
		}
		if err != nil {
			return 0, err
		}
		mode, e.Base = stat.Mode, history.Identify(&stat)
	}
	// A program decides what a file becomes when it takes the lock, which can be
	// long before it renames the lock file over it.
	if lock, locked := t.lockFiles[path]; locked && t.Delta.Get(lock.path) != nil {
		e.Base = lock.target
	}
	return mode, nil
}

// allow judges a path's change from one mode to another, where 0 is nothing. It
// looks at both, since a path's level can depend on whether it is a directory.
func (t *Tree) allow(path string, was, becomes uint32) error {
	if was != 0 {
		if err := t.Writable(path, IsDir(was)); err != nil {
			return err
		}
	}
	if becomes == 0 {
		return t.removable(path)
	}
	err := t.Writable(path, IsDir(becomes))
	if err != nil && was == 0 && IsDir(becomes) && t.leadsToWritable(path) {
		return nil // a directory may be made on the way to a writable path
	}
	return err
}

func (t *Tree) leadsToWritable(dir string) bool {
	return t.Level(dir, true) > rules.None && t.Rules().AnyWritable(dir)
}

// Delete takes a path away.
func (c *Change) Delete(path string) error {
	c.displaced = append(c.displaced, path)
	return c.Put(path, delta.Entry{})
}

// SetFile makes f the content of every path that has been Put.
func (c *Change) SetFile(f *delta.File) {
	for _, e := range c.batch {
		e.File = f
	}
}

// ApplyLocked makes the change.
func (c *Change) ApplyLocked() error {
	t := c.t
	if err := t.Err(); err != nil {
		return err
	}
	if len(c.batch) == 0 {
		return nil
	}
	if c.rename != nil {
		if err := c.completeRenameLocked(); err != nil {
			return err
		}
	}
	for _, path := range c.displaced {
		t.cache.PinLocked(path)
	}
	if err := t.Room(c.size); err != nil {
		return err
	}
	set := t.Delta.Set
	if c.rename != nil {
		set = t.Delta.Move
	}
	if err := set(c.batch); err != nil {
		return err
	}
	for path, e := range c.batch {
		t.Changed(path)
		t.noteLockFile(path, e != nil && e.Mode != 0)
	}
	if c.rename != nil {
		c.renamedLocked()
	}
	if c.direct {
		for path := range c.batch {
			t.cache.RecheckLocked(path)
		}
	}
	return nil
}

// noteLockFile keeps lockFiles up to date, if path is a lock file.
func (t *Tree) noteLockFile(path string, exists bool) {
	target, isLock := t.Conventions.LockTarget(path)
	if !isLock {
		return
	}
	if !exists {
		delete(t.lockFiles, target)
		return
	}
	if _, known := t.lockFiles[target]; known {
		return
	}
	lock := lockFile{path: path}
	if stat, err := t.Folder.Lstat(target); err == nil {
		lock.target = history.Identify(&stat)
	}
	t.lockFiles[target] = lock
}

// Vacant refuses to make something at a path that is taken. For a hidden name the
// answer does not depend on whether it is. It needs either lock.
func (t *Tree) Vacant(path string, isDir bool) error {
	if t.Level(path, isDir) == rules.None {
		return &Refusal{path}
	}
	stat, err := t.Peek(path)
	switch {
	case err == unix.ENOENT:
		return nil
	case err != nil:
		return err
	case t.Level(path, IsDir(stat.Mode)) == rules.None:
		return &Refusal{path}
	}
	return unix.EEXIST
}

func (c *Change) mkdir(path string, perm uint32) error {
	if err := c.t.Vacant(path, true); err != nil {
		return err
	}
	return c.Put(path, newDirectory(perm))
}

func newDirectory(perm uint32) delta.Entry {
	return delta.Entry{Mode: unix.S_IFDIR | perm&0o7777, ModTime: time.Now().UnixNano()}
}

// Make makes a file of any type but a device. Target is for a symbolic link. Even
// with an error, it returns a new regular file's descriptor, and otherwise -1.
func (c *Change) Make(path string, mode uint32, target string) (fd int, err error) {
	if IsDir(mode) {
		return -1, c.mkdir(path, mode)
	}
	if err := c.t.Vacant(path, false); err != nil {
		return -1, err
	}
	var f *delta.File
	fd = -1
	switch mode & unix.S_IFMT {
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
	return fd, c.Put(path, delta.Entry{Mode: mode, File: f})
}
