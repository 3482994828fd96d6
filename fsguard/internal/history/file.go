//go:build linux

package history

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// identify returns the zero Identity for a file that is absent.
func (f File) identify() (Identity, error) {
	stat, err := f.Root.Lstat(f.Path)
	if beneath.Absent(err) {
		return Identity{}, nil
	}
	return Identify(&stat), err
}

// open does not block if the owner has just put a FIFO there.
func (f File) open() (*os.File, error) {
	return f.Root.OpenFile(f.Path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
}

// content returns a regular file's data or a link's target. It reports false
// for anything else, and for a file that is unreadable or over MaxMergeSize.
func (f File) content() ([]byte, bool) { return f.contentUpTo(MaxMergeSize) }

func (f File) contentUpTo(limit int64) ([]byte, bool) {
	if f.Root == nil {
		return nil, false
	}
	// A bare descriptor: this runs for every file of a large commit.
	fd, err := f.Root.OpenFD(f.Path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		target, err := f.Root.Readlink(f.Path)
		return []byte(target), err == nil
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || !Identify(&stat).isRegular() || stat.Size > limit {
		return nil, false
	}
	data := make([]byte, stat.Size)
	for done := 0; done < len(data); {
		n, err := unix.Read(fd, data[done:])
		if err == unix.EINTR {
			continue
		} else if err != nil || n == 0 {
			return nil, false
		}
		done += n
	}
	return data, true
}

func diskOf(stat *unix.Stat_t) int64 { return stat.Blocks * 512 }

// disk returns the space that a file really takes, or 0 if it is absent.
func (f File) disk() int64 {
	stat, _ := f.Root.Lstat(f.Path)
	return diskOf(&stat)
}

// create makes a new regular file, which fill writes. One that fails part way is removed.
func (f File) create(perm uint32, fill func(*os.File) error) error {
	file, err := f.Root.OpenFile(f.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil && perm != 0o600 {
		err = file.Chmod(fs.FileMode(perm & 0o777))
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = f.Root.Unlink(f.Path)
	}
	return err
}

func (f File) write(perm uint32, data []byte) error {
	return f.create(perm, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// setTimes sets those of the times that are not zero.
func (f File) setTimes(accessed, modified time.Time) error {
	if accessed.IsZero() && modified.IsZero() {
		return nil
	}
	spec := func(t time.Time) unix.Timespec {
		if t.IsZero() {
			return unix.Timespec{Nsec: unix.UTIME_OMIT}
		}
		return unix.NsecToTimespec(t.UnixNano())
	}
	return f.Root.Utimes(f.Path, spec(accessed), spec(modified))
}

// copyTo copies anything but a directory, with its permissions, times and [access].
func (f File) copyTo(to File) error { return f.copyPrefixTo(to, 0) }

// copyPrefixTo is copyTo for so many bytes of a regular file, or for 0, all.
func (f File) copyPrefixTo(to File, prefix int64) error {
	stat, err := f.Root.Lstat(f.Path)
	if err != nil {
		return err
	}
	switch Identify(&stat).kind() {
	case unix.S_IFREG:
		err = f.copyData(to, stat.Mode, cmp.Or(prefix, stat.Size))
	case unix.S_IFLNK:
		var target string
		target, err = f.Root.Readlink(f.Path)
		if err == nil {
			err = to.Root.Symlink(target, to.Path)
		}
	case unix.S_IFIFO, unix.S_IFSOCK:
		err = to.Root.Mknod(to.Path, stat.Mode&(unix.S_IFMT|0o777))
	default:
		err = &fs.PathError{Op: "copy", Path: f.Path, Err: unix.EOPNOTSUPP}
	}
	if err != nil {
		return err
	}
	if err := to.Root.Utimes(to.Path, stat.Atim, stat.Mtim); err != nil {
		return err
	}
	return to.grant(f.access(), stat.Mode)
}

func (f File) copyData(to File, mode uint32, size int64) error {
	file, err := f.open()
	if beneath.Errno(err) == unix.EACCES {
		// Its own mode must not keep a file from being kept or restored.
		if chmodErr := f.Root.Chmod(f.Path, mode|0o400); chmodErr != nil {
			return err
		}
		file, err = f.open()
		_ = f.Root.Chmod(f.Path, mode)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return to.create(mode&0o777, func(copied *os.File) error { return beneath.CopyData(copied, file, size) })
}

// linkTo makes to a hard link, or where the filesystems forbid that, a copy.
func (f File) linkTo(to File) error {
	err := f.Root.Link(f.Path, to.Root, to.Path)
	if cannotLink(err) {
		return f.copyTo(to)
	}
	return err
}

func cannotLink(err error) bool {
	switch beneath.Errno(err) {
	case unix.EXDEV, unix.EPERM, unix.EMLINK, unix.EOPNOTSUPP, unix.ENOSYS:
		return true
	}
	return false
}

func (f File) rename(to File) error { return f.Root.Rename(f.Path, to.Root, to.Path, 0) }

func (f File) remove() error { return f.Root.RemoveAll(f.Path) }

func (f File) sync() error {
	file, err := f.open()
	if beneath.Errno(err) == unix.EACCES {
		return unix.Syncfs(f.Root.FD())
	} else if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

func (f File) hasWriter() bool { return f.Root.HasWriter(f.Path) }
