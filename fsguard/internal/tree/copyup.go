//go:build linux

package tree

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// LargeCopy is the size above which a copy takes long enough to matter: readers
// should go on during it, and the owner might write to the file.
const LargeCopy = 256 << 10

// CopyUp makes a private copy of what is at path, which stat describes.
func (c *Change) CopyUp(path string, stat *unix.Stat_t) (*delta.File, error) {
	t := c.t
	if !IsRegular(stat.Mode) {
		root, name := t.backing(path)
		return c.track(t.Delta.Copy(root, name, stat))
	}
	if err := t.Room(c.size + stat.Size); err != nil {
		return nil, err
	}
	fd, opened, err := t.Open(path, t.justWalked)
	if err == unix.EACCES && stat.Mode&0o400 == 0 {
		fd, opened, err = t.openUnreadable(path)
	}
	if err != nil {
		return nil, err
	}
	in := os.NewFile(uintptr(fd), path)
	defer in.Close()
	if opened.Ino != stat.Ino {
		return nil, unix.ESTALE
	}
	f, err := c.track(t.Delta.StoreCopy(in, opened.Size, stat))
	if err == nil && t.fileOf(path) == nil && !t.isFiltered(path) {
		f.CopyOf = history.Identify(&opened)
	}
	if err != nil || stat.Size <= LargeCopy || !t.OwnerCanWrite(path) {
		return f, err
	}
	var after unix.Stat_t
	if err := unix.Fstat(fd, &after); err != nil {
		return nil, err
	}
	if after.Mtim != opened.Mtim {
		return f, t.CheckWritten(path, &after, t.justWalked)
	}
	return f, nil
}

// EmptyFile makes what CopyUp would, for a file that is about to lose all its content.
func (c *Change) EmptyFile(mode uint32) (*delta.File, error) {
	return c.track(c.t.Delta.Store(strings.NewReader(""), mode, nil))
}

// openUnreadable opens a file whose mode denies its own user, who on a plain folder
// could still chmod, rename or append to it. The mode is put back at once.
func (t *Tree) openUnreadable(path string) (fd int, stat unix.Stat_t, err error) {
	root, name := t.backing(path)
	pinned, err := root.OpenFD(name, unix.O_PATH, 0)
	if err != nil {
		return -1, stat, err
	}
	defer unix.Close(pinned)
	if unix.Fstat(pinned, &stat) != nil || !IsRegular(stat.Mode) {
		return -1, stat, unix.EACCES
	}
	if err := t.CheckWritten(path, &stat, t.justWalked); err != nil {
		return -1, stat, err
	}
	byDescriptor := Descriptor(pinned).path()
	if err := unix.Chmod(byDescriptor, stat.Mode&0o7777|0o400); err != nil {
		return -1, stat, unix.EACCES
	}
	fd, err = unix.Open(byDescriptor, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	_ = unix.Chmod(byDescriptor, stat.Mode&0o7777) // it has just worked
	return fd, stat, err
}

// capture returns a file of the delta with the content of path, for a new name.
func (c *Change) capture(path string, stat *unix.Stat_t) (*delta.File, error) {
	t := c.t
	if f := t.fileOf(path); f != nil {
		return f, nil
	}
	if f := c.share(path, stat); f != nil {
		return f, nil
	}
	return c.CopyUp(path, stat)
}

// share returns a hard link to the folder's file at path, or nil if it must be copied,
// as when the state is on another filesystem.
func (c *Change) share(path string, stat *unix.Stat_t) *delta.File {
	t := c.t
	isPlain := IsRegular(stat.Mode) && stat.Mode&(unix.S_ISUID|unix.S_ISGID) == 0
	if !isPlain || t.isFiltered(path) {
		return nil
	}
	f, err := c.track(t.Delta.Share(t.Folder, path, stat))
	if err != nil {
		return nil
	}
	return f
}

func (t *Tree) isFiltered(path string) bool {
	if !t.Conventions.Filters(path) {
		return false
	}
	stat, _ := t.Folder.Lstat(path) // a missing file is no regular one
	return t.filter(path, &stat) != nil
}

// copyBase keeps the folder's version of a file for a later merge, if it is
// still the base. Without a copy, an edit by the owner is a conflict instead.
func (c *Change) copyBase(path string, base history.Identity) *delta.File {
	t := c.t
	if limit := history.MergeLimit(path); !IsRegular(base.Mode) || limit == 0 || base.Size > limit {
		return nil
	}
	root, name := t.Folder, path
	if f := t.fileOf(path); f != nil && f.Origin != nil && f.Origin.Path == path {
		root, name = t.backing(path) // it outlasts the owner's replacing the file
	}
	stat, err := root.Lstat(name)
	if err != nil || history.Identify(&stat) != base {
		return nil
	}
	f, err := t.Delta.CopyBase(root, name, &stat)
	if err != nil {
		return nil
	}
	c.made = append(c.made, f)
	stat, err = root.Lstat(name)
	if err != nil || history.Identify(&stat) != base {
		return nil
	}
	return f
}
