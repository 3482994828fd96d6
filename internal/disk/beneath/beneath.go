//go:build linux

// Package beneath is the one route to a real directory tree. Every call starts
// from a descriptor, follows no symbolic link in any component and cannot leave
// the root, whatever another process renames or swaps meanwhile.
//
// Paths are slash-separated and relative; "" and "." name the root. A link in
// place of a parent directory gives ENOTDIR, opening a link gives ELOOP, and a
// path that would leave the root gives EINVAL. Errors are *fs.PathError around
// a syscall.Errno. Interrupted calls are retried, and descriptors are
// close-on-exec.
package beneath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Root is an open directory. It is safe for concurrent use until Close.
type Root struct {
	fd    int
	graft graft
	// waitedInVain is when [Root.HasWriter] last waited for a writer that stayed.
	waitedInVain atomic.Pointer[time.Time]
}

// Open opens dir, which is trusted and so may itself be reached through links.
func Open(dir string) (*Root, error) {
	fd := -1
	err := retry(func() (err error) {
		fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, wrap("open", dir, err)
	}
	probe, err := openat(fd, ".", unix.O_PATH, 0)
	if err != nil {
		unix.Close(fd)
		if err == unix.ENOSYS || err == unix.EPERM {
			return nil, fmt.Errorf("confining access to %s needs openat2: use Linux 5.6 or later, "+
				"and allow the call in any seccomp profile: %w", dir, err)
		}
		return nil, wrap("open", dir, err)
	}
	unix.Close(probe)
	return &Root{fd: fd}, nil
}

// Sub opens a directory as a root of its own. Calls on its direct children
// cost one system call each.
func (r *Root) Sub(path string) (*Root, error) {
	fd, err := r.OpenFD(path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if path == "" || path == "." {
		return &Root{fd: fd, graft: r.graft}, nil
	}
	return &Root{fd: fd}, nil
}

// FD returns the root's descriptor, for calls such as fstatfs, fsync and syncfs.
func (r *Root) FD() int { return r.fd }

// Close releases the root.
func (r *Root) Close() error {
	fd := r.fd
	r.fd = -1
	return unix.Close(fd)
}

// OpenFD opens path with the flags of open(2), and returns a descriptor that
// the caller closes. With O_PATH it opens a final symbolic link itself. Pass
// O_NONBLOCK where the file might be a FIFO.
func (r *Root) OpenFD(path string, flags int, perm uint32) (int, error) {
	start, rest := r.route(path)
	fd, err := openat(start, rest, flags, perm)
	if err == unix.ELOOP {
		// Tell a link among the parents from a link at the end.
		if _, statErr := r.Lstat(path); statErr != nil {
			err = Errno(statErr)
		}
	}
	return fd, wrap("open", path, err)
}

// OpenFile is OpenFD for callers that want an *os.File.
func (r *Root) OpenFile(path string, flags int, perm uint32) (*os.File, error) {
	fd, err := r.OpenFD(path, flags, perm)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Errno returns the error number in err: 0 for nil, and EIO if it has none.
func Errno(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}

// Absent reports whether err means that nothing is at the path, which includes
// a parent that is not a directory.
func Absent(err error) bool {
	errno := Errno(err)
	return errno == unix.ENOENT || errno == unix.ENOTDIR
}

func openat(dir int, path string, flags int, perm uint32) (fd int, err error) {
	if path == "" {
		path = "."
	}
	if len(path) >= unix.PathMax {
		// A tree may be deeper than one call can name.
		cut := strings.LastIndexByte(path[:unix.PathMax-1], '/')
		if cut <= 0 {
			return -1, unix.ENAMETOOLONG
		}
		middle, err := openat(dir, path[:cut], unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(middle)
		return openat(middle, path[cut+1:], flags, perm)
	}
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	}
	if flags&unix.O_CREAT != 0 || flags&unix.O_TMPFILE == unix.O_TMPFILE {
		how.Mode = uint64(perm & 0o7777)
	}
	err = retry(func() (err error) {
		fd, err = unix.Openat2(dir, path, &how)
		return err
	})
	if err == unix.EXDEV {
		err = unix.EINVAL // callers take EXDEV to mean "copy instead"
	}
	return fd, err
}

// at calls do with the directory that holds path, and path's last name.
func (r *Root) at(path string, do func(dir int, name string) error) error {
	start, path := r.route(path)
	dir, name := start, path
	slash := strings.LastIndexByte(path, '/')
	if slash >= 0 {
		name = path[slash+1:]
	}
	switch {
	case path == "":
		name = "."
	case slash == 0 || name == "" || name == "..":
		return unix.EINVAL
	case slash > 0:
		var err error
		dir, err = openat(start, path[:slash], unix.O_PATH|unix.O_DIRECTORY, 0)
		if err == unix.ELOOP {
			return unix.ENOTDIR
		} else if err != nil {
			return err
		}
		defer unix.Close(dir)
	}
	return retry(func() error { return do(dir, name) })
}

func retry(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

func wrap(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
