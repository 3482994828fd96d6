//go:build linux

package beneath

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Lstat describes path itself, even if it is a symbolic link.
func (r *Root) Lstat(path string) (stat unix.Stat_t, err error) {
	err = r.at(path, func(dir int, name string) error {
		return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	})
	return stat, wrap("lstat", path, err)
}

// Readlink returns where the symbolic link at path points.
func (r *Root) Readlink(path string) (target string, err error) {
	err = r.at(path, func(dir int, name string) error {
		var buf [unix.PathMax]byte
		n, err := unix.Readlinkat(dir, name, buf[:])
		if err == nil {
			target = string(buf[:n])
		}
		return err
	})
	return target, wrap("readlink", path, err)
}

// Mkdir makes a directory. The umask applies, as it does to Mknod and OpenFD.
func (r *Root) Mkdir(path string, perm uint32) error {
	return wrap("mkdir", path, r.at(path, func(dir int, name string) error {
		return unix.Mkdirat(dir, name, perm)
	}))
}

// Symlink makes path a symbolic link to target, which is not checked.
func (r *Root) Symlink(target, path string) error {
	return wrap("symlink", path, r.at(path, func(dir int, name string) error {
		return unix.Symlinkat(target, dir, name)
	}))
}

// Mknod makes a FIFO, a socket or an empty file; mode includes the type.
func (r *Root) Mknod(path string, mode uint32) error {
	return wrap("mknod", path, r.at(path, func(dir int, name string) error {
		return unix.Mknodat(dir, name, mode, 0)
	}))
}

// Unlink removes anything but a directory.
func (r *Root) Unlink(path string) error {
	return wrap("unlink", path, r.at(path, func(dir int, name string) error {
		return unix.Unlinkat(dir, name, 0)
	}))
}

// Rmdir removes an empty directory.
func (r *Root) Rmdir(path string) error {
	return wrap("rmdir", path, r.at(path, func(dir int, name string) error {
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}))
}

// Link gives the file at path a second name, newPath in the root to.
func (r *Root) Link(path string, to *Root, newPath string) error {
	return wrap("link", newPath, r.at(path, func(dir int, name string) error {
		return to.at(newPath, func(newDir int, newName string) error {
			return unix.Linkat(dir, name, newDir, newName, 0)
		})
	}))
}

// Rename moves path to newPath in the root to, with the flags of renameat2(2).
func (r *Root) Rename(path string, to *Root, newPath string, flags uint) error {
	return wrap("rename", path, r.at(path, func(dir int, name string) error {
		return to.at(newPath, func(newDir int, newName string) error {
			return unix.Renameat2(dir, name, newDir, newName, flags)
		})
	}))
}

// Chmod sets permission bits. On a symbolic link it gives EOPNOTSUPP.
func (r *Root) Chmod(path string, perm uint32) error {
	// Before Linux 6.6 chmod always follows a link, so pin the inode first.
	fd, err := r.OpenFD(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return wrap("chmod", path, retry(func() error {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), perm&0o7777)
	}))
}

// Utimes sets the times of path itself. Nsec may be UTIME_NOW or UTIME_OMIT.
func (r *Root) Utimes(path string, atime, mtime unix.Timespec) error {
	return wrap("utimes", path, r.at(path, func(dir int, name string) error {
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{atime, mtime}, unix.AT_SYMLINK_NOFOLLOW)
	}))
}
