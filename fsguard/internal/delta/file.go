//go:build linux

package delta

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// File is a regular file, link, FIFO or socket in [Delta.Files]. It is removed
// with the last entry that names it.
type File struct {
	// Paths are its names in the workspace.
	Paths []string
	// Ino, unless zero, is the inode number to report in place of its own.
	Ino uint64
	// Carried means that it came to its path inside a renamed directory.
	Carried bool
	// Origin is set if the inode is also the folder's, so that the owner can write to it.
	Origin *Origin
	// CopyOf is the folder's version that it was copied from, until it is written. It is not in the journal.
	CopyOf history.Identity
	// Appended means that a program has written to it with O_APPEND. It is not in the journal.
	Appended bool

	id   uint64
	size int64
	refs int
	// frozen means that the inode may have a name elsewhere, and must never be written.
	frozen bool
	// writes counts the calls of Wrote.
	writes uint64
	sum    string
	// summed is the version that sum is of.
	summed history.Identity
}

// Name returns the file's name in [Delta.Files].
func (f *File) Name() string { return strconv.FormatUint(f.id, 10) }

// Size returns a regular file's length.
func (f *File) Size() int64 { return f.size }

// MarshalJSON writes the file's number.
func (f *File) MarshalJSON() ([]byte, error) { return []byte(f.Name()), nil }

// UnmarshalJSON reads the file's number.
func (f *File) UnmarshalJSON(data []byte) (err error) {
	f.id, err = strconv.ParseUint(string(data), 10, 64)
	return err
}

// The next methods make files. They are safe for concurrent use. The caller
// either puts the file in an entry or abandons it.

// Create makes an empty regular file, and opens it for reading and writing.
func (d *Delta) Create(perm uint32) (*File, int, error) {
	f := &File{id: d.lastID.Add(1)}
	fd, err := d.Files.OpenFD(f.Name(), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, perm&0o777|0o600)
	return f, fd, err
}

// Special makes a symbolic link to target, a FIFO or a socket.
func (d *Delta) Special(mode uint32, target string) (*File, error) {
	f := &File{id: d.lastID.Add(1)}
	if mode&unix.S_IFMT == unix.S_IFLNK {
		return f, d.Files.Symlink(target, f.Name())
	}
	return f, d.Files.Mknod(f.Name(), mode&(unix.S_IFMT|0o777))
}

// Store makes a regular file of what r holds. It keeps the times of like, if given.
func (d *Delta) Store(r io.Reader, perm uint32, like *unix.Stat_t) (*File, error) {
	return d.store(perm, like, func(out *os.File) (int64, error) { return io.Copy(out, r) })
}

// StoreCopy is Store for a regular file of that size, with the mode and times of like.
// It keeps holes, and shares blocks where the filesystem can.
func (d *Delta) StoreCopy(in *os.File, size int64, like *unix.Stat_t) (*File, error) {
	return d.store(like.Mode, like, func(out *os.File) (int64, error) {
		if err := beneath.CopyData(out, in, size); err != nil {
			return 0, err
		}
		return out.Seek(0, io.SeekEnd)
	})
}

func (d *Delta) store(perm uint32, like *unix.Stat_t, fill func(*os.File) (size int64, err error)) (*File, error) {
	f, fd, err := d.Create(perm)
	if err != nil {
		return nil, err
	}
	out := os.NewFile(uintptr(fd), f.Name())
	f.size, err = fill(out)
	closeErr := out.Close()
	if err == nil {
		err = closeErr
	}
	if err == nil && like != nil {
		err = d.Files.Utimes(f.Name(), like.Atim, like.Mtim)
	}
	if err != nil {
		d.Abandon(f)
		return nil, err
	}
	return f, nil
}

// Adopt moves in a regular file from elsewhere on the delta's filesystem.
func (d *Delta) Adopt(source string, perm uint32) (*File, error) {
	f := &File{id: d.lastID.Add(1)}
	if err := unix.Renameat(unix.AT_FDCWD, source, d.Files.FD(), f.Name()); err != nil {
		return nil, err
	}
	stat, err := d.Files.Lstat(f.Name())
	if err == nil && (stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink != 1) {
		err = unix.EINVAL
	}
	if err == nil {
		f.size = stat.Size
		err = d.Files.Chmod(f.Name(), perm&0o777|0o600)
	}
	if err != nil {
		d.Abandon(f)
		return nil, err
	}
	return f, nil
}

// Copy copies the file at path, which stat describes.
func (d *Delta) Copy(root *beneath.Root, path string, stat *unix.Stat_t) (f *File, err error) {
	target := ""
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		in, err := root.OpenFile(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return nil, err
		}
		defer in.Close()
		return d.StoreCopy(in, stat.Size, stat)
	case unix.S_IFLNK:
		target, err = root.Readlink(path)
		if err != nil {
			return nil, err
		}
	case unix.S_IFCHR, unix.S_IFBLK:
		return nil, unix.EPERM
	}
	f, err = d.Special(stat.Mode, target)
	if err != nil {
		return nil, err
	}
	_ = d.Files.Utimes(f.Name(), stat.Atim, stat.Mtim) // the copy is good without them
	return f, nil
}

// CopyBase is Copy for an entry's BaseFile, which is not the agent's doing, and so
// does not count in [Delta.Used].
func (d *Delta) CopyBase(root *beneath.Root, path string, stat *unix.Stat_t) (*File, error) {
	f, err := d.Copy(root, path, stat)
	if err == nil {
		f.size = 0
	}
	return f, err
}

// Abandon removes those of the files that no entry names.
func (d *Delta) Abandon(files ...*File) {
	for _, f := range files {
		if f != nil && f.refs == 0 {
			_ = d.Files.Unlink(f.Name()) // Open removes what this leaves
		}
	}
}

// Frozen reports whether f must be copied before it is changed.
func (d *Delta) Frozen(f *File) bool {
	return f.frozen || d.preserved(f)
}

// Freeze records that f is now the folder's too.
func (f *File) Freeze() { f.frozen = true }

// Wrote records that f, which an entry names, has changed and now has this size.
func (d *Delta) Wrote(f *File, size int64) {
	d.used += size - f.size
	f.size, f.sum, f.CopyOf = size, "", history.Identity{}
	f.writes++
}

// Sum returns the SHA-256 of a regular file's content.
func (d *Delta) Sum(f *File) (string, error) {
	if f.sum != "" && !f.frozen {
		return f.sum, nil
	}
	stat, err := d.Files.Lstat(f.Name())
	if err != nil {
		return "", err
	}
	// The owner can write to a shared file. Only a large one is worth trusting its time for.
	if f.sum != "" && f.summed == history.Identify(&stat) && stat.Size > history.MaxMergeSize {
		return f.sum, nil
	}
	in, err := d.Files.OpenFile(f.Name(), unix.O_RDONLY, 0)
	if err != nil {
		return "", err
	}
	defer in.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, in); err != nil {
		return "", err
	}
	f.sum, f.summed = hex.EncodeToString(hash.Sum(nil)), history.Identify(&stat)
	return f.sum, nil
}

func (d *Delta) retain(e *Entry) {
	for _, f := range e.files() {
		if f == nil {
			continue
		}
		f.refs++
		if f.refs == 1 {
			d.used += f.size
		}
		if f.Origin != nil {
			d.shared[f] = struct{}{}
		}
	}
}

func (d *Delta) release(e *Entry) {
	for _, f := range e.files() {
		if f == nil {
			continue
		}
		f.refs--
		if f.refs == 0 {
			delete(d.shared, f)
			d.used -= f.size
			if d.journal != nil {
				d.Abandon(f)
			}
		}
	}
}

func (e *Entry) files() (files [2]*File) {
	if e != nil {
		files = [2]*File{e.File, e.BaseFile}
	}
	return files
}
