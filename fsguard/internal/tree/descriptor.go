//go:build linux

package tree

import (
	"io"
	"strconv"

	"golang.org/x/sys/unix"
)

// Descriptor is an open file, without the locks and polling of an os.File.
type Descriptor int

// Pread is pread(2), retried when it is interrupted.
func (fd Descriptor) Pread(buf []byte, offset int64) (int, error) {
	for {
		n, err := unix.Pread(int(fd), buf, offset)
		if err != unix.EINTR {
			return max(n, 0), err
		}
	}
}

// ReadAt is Pread that reports the file's end as io.EOF.
func (fd Descriptor) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := fd.Pread(buf, offset)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// WriteAll writes all of data at offset.
func (fd Descriptor) WriteAll(data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(int(fd), data, offset)
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return err
		}
		data = data[n:]
		offset += int64(n)
	}
	return nil
}

// SetTimes sets the file's times. Each may be UTIME_NOW or UTIME_OMIT.
func (fd Descriptor) SetTimes(atime, mtime unix.Timespec) error {
	return unix.UtimesNano(fd.path(), []unix.Timespec{atime, mtime})
}

// path returns a name for the file that works even if it has no other.
func (fd Descriptor) path() string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }
