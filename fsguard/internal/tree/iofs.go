//go:build linux

package tree

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

var _ interface {
	fs.ReadDirFS
	fs.ReadFileFS
	fs.ReadLinkFS
	fs.StatFS
} = View{}

// PathError says which operation on which path err is about. It keeps nil.
func PathError(op, path string, err error) error {
	if inner, ok := err.(*fs.PathError); ok {
		err = inner.Err // its path may be one of the delta's
	}
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// Open opens a regular file or a directory.
func (v View) Open(path string) (fs.File, error) {
	file, err := v.OpenFile(path)
	if err == unix.EISDIR {
		return &openDir{view: v, path: path}, nil
	}
	if err != nil {
		return nil, PathError("open", path, err)
	}
	return file, nil
}

// OpenListed is Open for a path that was just listed as a regular file. It does not look
// again before it opens, which halves what a search spends on system calls.
func (v View) OpenListed(path string) (io.ReadCloser, error) {
	if file := v.openUntouched(path); file != nil {
		return file, nil
	}
	return v.Open(path)
}

// openUntouched opens a regular file that the agent may read and has not changed. It
// returns nil for anything else, a path with a link in it too.
func (v View) openUntouched(path string) *listedFile {
	t := v.tree
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.Err() != nil || Check(path) != nil || t.Case != MindsCase || v.level(path, false) < rules.Read {
		return nil
	}
	if t.Delta.Get(path) != nil || t.Delta.Implies(path) || t.masked(path) {
		return nil
	}
	fd, stat, err := t.Open(path, false)
	if err != nil {
		return nil
	}
	return &listedFile{fd: Descriptor(fd), size: stat.Size}
}

// listedFile reads a file from its start.
type listedFile struct {
	fd           Descriptor
	offset, size int64
	ended        bool
}

func (f *listedFile) Read(p []byte) (int, error) {
	if f.ended {
		return 0, io.EOF
	}
	n, err := f.fd.ReadAt(p, f.offset)
	f.offset += int64(n)
	// A short read that reaches the size needs no further one to show the end.
	f.ended = err == nil && n < len(p) && f.offset == f.size
	return n, err
}

func (f *listedFile) Close() error { return unix.Close(int(f.fd)) }

// ReadFile returns a regular file's content.
func (v View) ReadFile(path string) ([]byte, error) {
	file, err := v.OpenFile(path)
	if err != nil {
		return nil, PathError("open", path, err)
	}
	defer file.Close()
	var content bytes.Buffer
	if info, err := file.Stat(); err == nil {
		content.Grow(int(min(info.Size(), 1<<30)) + bytes.MinRead)
	}
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// Stat describes a file, following links.
func (v View) Stat(path string) (fs.FileInfo, error) { return v.stat("stat", path, true) }

// Lstat describes a file or a link.
func (v View) Lstat(path string) (fs.FileInfo, error) { return v.stat("lstat", path, false) }

func (v View) stat(op, path string, follow bool) (fs.FileInfo, error) {
	found, err := v.Find(path, follow)
	if err != nil {
		return nil, PathError(op, path, err)
	}
	return found.Info(path), nil
}

// ReadLink returns where a link points.
func (v View) ReadLink(path string) (string, error) {
	target, err := v.Readlink(path)
	return target, PathError("readlink", path, err)
}

// ReadDir lists a directory, sorted by name, without a stat of each entry.
func (v View) ReadDir(path string) ([]fs.DirEntry, error) {
	dir, entries, err := v.List(path)
	if err != nil {
		return nil, PathError("readdir", path, err)
	}
	backing, all := make([]dirEntry, len(entries)), make([]fs.DirEntry, len(entries))
	for i, entry := range entries {
		backing[i] = dirEntry{v, dir, entry}
		all[i] = &backing[i]
	}
	return all, nil
}

type dirEntry struct {
	view  View
	dir   string
	entry beneath.DirEntry
}

func (e *dirEntry) Name() string               { return e.entry.Name }
func (e *dirEntry) IsDir() bool                { return IsDir(e.entry.Type) }
func (e *dirEntry) Type() fs.FileMode          { return fileMode(e.entry.Type) }
func (e *dirEntry) Info() (fs.FileInfo, error) { return e.view.Lstat(delta.Join(e.dir, e.entry.Name)) }

type openDir struct {
	view   View
	path   string
	rest   []fs.DirEntry
	listed bool
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.view.Stat(d.path) }
func (d *openDir) Read([]byte) (int, error)   { return 0, PathError("read", d.path, unix.EISDIR) }
func (d *openDir) Close() error               { return nil }

func (d *openDir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		d.rest, err = d.view.ReadDir(d.path)
		if err != nil {
			return nil, err
		}
		d.listed = true
	}
	if n > 0 && len(d.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.rest) {
		n = len(d.rest)
	}
	entries, d.rest = d.rest[:n], d.rest[n:]
	return entries, nil
}

// Info describes the file under the last name in path.
func (f Found) Info(path string) fs.FileInfo {
	_, name := delta.Split(path)
	return &fileInfo{name, f.Stat}
}

type fileInfo struct {
	name string
	stat unix.Stat_t
}

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return i.stat.Size }
func (i *fileInfo) Mode() fs.FileMode  { return fileMode(i.stat.Mode) }
func (i *fileInfo) ModTime() time.Time { return time.Unix(i.stat.Mtim.Unix()) }
func (i *fileInfo) IsDir() bool        { return IsDir(i.stat.Mode) }

// Sys returns what package os would. Both types are the kernel's struct stat.
func (i *fileInfo) Sys() any { return (*syscall.Stat_t)(unsafe.Pointer(&i.stat)) }

var fileTypes = [16]fs.FileMode{
	unix.S_IFDIR >> 12:  fs.ModeDir,
	unix.S_IFLNK >> 12:  fs.ModeSymlink,
	unix.S_IFIFO >> 12:  fs.ModeNamedPipe,
	unix.S_IFSOCK >> 12: fs.ModeSocket,
	unix.S_IFBLK >> 12:  fs.ModeDevice,
	unix.S_IFCHR >> 12:  fs.ModeDevice | fs.ModeCharDevice,
}

func fileMode(mode uint32) fs.FileMode { return fileTypes[mode>>12&15] | fs.FileMode(mode&0o777) }
