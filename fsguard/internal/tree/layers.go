//go:build linux

package tree

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// This file merges the delta with the folder. Its methods need either lock. They
// take paths whose parents are directories, and but for Visible ignore the rules.

// Peek describes a path.
func (t *Tree) Peek(path string) (unix.Stat_t, error) { return t.peekVia(t.Folder, path, path) }

// PeekIn returns a Peek for names in dir that costs one system call each.
func (t *Tree) PeekIn(dir string) (peek func(name string) (unix.Stat_t, error), done func()) {
	sub, err := t.Folder.Sub(dir)
	if err != nil {
		peek = func(name string) (unix.Stat_t, error) { return t.Peek(delta.Join(dir, name)) }
		return peek, func() {}
	}
	peek = func(name string) (unix.Stat_t, error) { return t.peekVia(sub, name, delta.Join(dir, name)) }
	return peek, func() { sub.Close() }
}

// peekVia is Peek, given a shorter way to the folder's file.
func (t *Tree) peekVia(dir *beneath.Root, name, path string) (unix.Stat_t, error) {
	stat, err := t.probe(dir, name, path)
	if err == unix.ENOTDIR {
		err = unix.ENOENT
	}
	return stat, err
}

// probe is peekVia, but gives ENOTDIR if the folder has a file or a link among the parents.
func (t *Tree) probe(dir *beneath.Root, name, path string) (stat unix.Stat_t, err error) {
	if err := t.Err(); err != nil {
		return stat, err
	}
	e := t.Delta.Get(path)
	switch {
	case e != nil && e.Mode == 0:
		return stat, unix.ENOENT
	case e != nil && e.File != nil:
		stat, err = t.Delta.Files.Lstat(e.File.Name())
		if err == nil {
			t.hideLaterWrites(e.File, &stat)
		}
		stat.Mode = e.Mode
		setCount(&stat.Nlink, len(e.File.Paths))
		return stat, err
	}

	stat, err = dir.Lstat(name)
	folderHasDir := err == nil && IsDir(stat.Mode)
	if !folderHasDir && (e != nil || t.Delta.Implies(path)) {
		stat = unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Nlink: 2, Size: 4096}
		stat.Atim, stat.Mtim, stat.Ctim = t.opened, t.opened, t.opened
		err = nil
	}
	if err != nil {
		if content, standIn := t.standIn(path); content != nil && beneath.Absent(err) {
			return standIn, nil
		}
		return stat, beneath.Errno(err)
	}
	if IsDir(stat.Mode) {
		t.overlayDir(path, e, &stat)
		return stat, nil
	}
	if shown := t.filter(path, &stat); shown != nil {
		stat.Size = int64(len(shown))
	}
	return stat, nil
}

// setCount sets a field whose width differs between architectures.
func setCount[T uint32 | uint64](field *T, n int) { *field = T(n) }

// overlayDir adds what the delta says of a directory to the folder's stat of it.
func (t *Tree) overlayDir(path string, e *delta.Entry, stat *unix.Stat_t) {
	// Each subdirectory is a link, except on a filesystem that always reports one, such as btrfs.
	if stat.Nlink > 1 {
		setCount(&stat.Nlink, max(2, int(stat.Nlink)+t.Delta.Subdirs(path)))
	}
	if e != nil {
		stat.Mode = e.Mode
	}
	timeWasSet := e != nil && e.ModTime != 0
	if timeWasSet {
		stat.Mtim = unix.NsecToTimespec(e.ModTime)
	}
	// A name that came or went after the time was set moves it, even backwards.
	touched := t.Delta.Touched(path)
	if touched > stat.Mtim.Nano() || touched != 0 && timeWasSet {
		stat.Mtim = unix.NsecToTimespec(touched)
		stat.Ctim = stat.Mtim
	}
}

// list lists a directory.
func (t *Tree) list(dir string) ([]beneath.DirEntry, error) {
	entries, err := t.Folder.ReadDir(dir)
	changed := t.Delta.Names(dir)
	inDelta := changed != nil || t.Delta.Get(dir) != nil
	if err != nil && (!inDelta || !NotADir(err)) {
		return nil, beneath.Errno(err)
	}
	if changed == nil {
		return entries, nil
	}
	entries = slices.DeleteFunc(entries, func(entry beneath.DirEntry) bool {
		name := entry.Name
		if t.Case == IgnoresCase {
			name, _ = t.Spell(dir, name) // the owner may have respelt it
		}
		_, found := changed[name]
		return found
	})
	for name := range changed {
		if t.Folder.IsGraft(delta.Join(dir, name)) {
			continue
		}
		if mode := t.modeOf(delta.Join(dir, name)); mode != 0 {
			entries = append(entries, beneath.DirEntry{Name: name, Type: mode & unix.S_IFMT})
		}
	}
	return entries, nil
}

// modeOf returns a path's mode, or 0 if nothing is there.
func (t *Tree) modeOf(path string) uint32 {
	if e := t.Delta.Get(path); e != nil {
		return e.Mode
	}
	stat, err := t.Peek(path)
	if err != nil {
		return 0
	}
	return stat.Mode
}

// NotADir reports whether err means that the folder has no directory at a path.
func NotADir(err error) bool { return beneath.Absent(err) || beneath.Errno(err) == unix.ELOOP }

// Visible lists a directory under the rules.
func (t *Tree) Visible(dir string) ([]beneath.DirEntry, error) {
	entries, err := t.list(dir)
	entries = slices.DeleteFunc(entries, func(entry beneath.DirEntry) bool {
		return t.Level(delta.Join(dir, entry.Name), IsDir(entry.Type)) == rules.None
	})
	return entries, err
}

// Empty refuses a directory that holds anything, seen or hidden.
func (t *Tree) Empty(dir string) error {
	entries, err := t.list(dir)
	if err == nil && len(entries) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// walk visits a path and then all beneath it.
func (t *Tree) walk(path string, visit func(path string, stat *unix.Stat_t) error) error {
	stat, err := t.Peek(path)
	if err != nil {
		return err
	}
	if err := visit(path, &stat); err != nil {
		return err
	}
	if !IsDir(stat.Mode) {
		return nil
	}
	entries, err := t.list(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := t.walk(delta.Join(path, entry.Name), visit)
		if err != nil && err != unix.ENOENT {
			return err
		}
	}
	return nil
}

// fileOf returns the delta's file at path, or nil if it has none.
func (t *Tree) fileOf(path string) *delta.File {
	if e := t.Delta.Get(path); e != nil {
		return e.File
	}
	return nil
}

// backing says where the content of a path is.
func (t *Tree) backing(path string) (*beneath.Root, string) {
	if f := t.fileOf(path); f != nil {
		return t.Delta.Files, f.Name()
	}
	return t.Folder, path
}

// Open opens a regular file for reading, unless it is a hidden file by another name.
// The result describes the inode that backs it. After an error, see [Tree.WalkIfNeeded].
func (t *Tree) Open(path string, justWalked bool) (fd int, stat unix.Stat_t, err error) {
	root, name := t.backing(path)
	fd, err = root.OpenFD(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		if content, standIn := t.standIn(path); content != nil && beneath.Absent(err) {
			fd, err = memoryFile(content, &standIn)
			return fd, standIn, err
		}
		return -1, stat, beneath.Errno(err)
	}
	err = unix.Fstat(fd, &stat)
	switch {
	case err != nil:
	case !IsRegular(stat.Mode):
		err = unix.EINVAL
	case root == t.Folder:
		err = t.checkLinks(path, &stat, justWalked)
	default:
		err = t.checkShared(t.fileOf(path), &stat, justWalked)
	}
	if err != nil {
		unix.Close(fd)
		return -1, stat, err
	}
	if root != t.Folder {
		return fd, stat, nil
	}
	if shown := t.filter(path, &stat); shown != nil {
		unix.Close(fd)
		stat.Size = int64(len(shown))
		fd, err = memoryFile(shown, &stat)
	}
	return fd, stat, err
}

// Readlink returns where a symbolic link points.
func (t *Tree) Readlink(path string) (string, error) {
	root, name := t.backing(path)
	return root.Readlink(name)
}
