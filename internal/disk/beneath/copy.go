//go:build linux

package beneath

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// CopyData copies the first size bytes of a regular file into an empty one. Holes stay
// holes. Package os uses copy_file_range(2), which makes reflinks where the filesystem
// has them.
func CopyData(to, from *os.File, size int64) error {
	for offset := int64(0); offset < size; {
		start, end, err := NextData(from, offset, size)
		if err != nil {
			return err
		}
		for _, file := range []*os.File{from, to} {
			if _, err := file.Seek(start, io.SeekStart); err != nil {
				return err
			}
		}
		copied, err := io.CopyN(to, from, end-start)
		if err == io.EOF {
			return to.Truncate(start + copied) // it has shrunk meanwhile
		}
		if err != nil {
			return err
		}
		if start == end {
			return to.Truncate(size)
		}
		offset = end
	}
	return nil
}

// NextData finds the first data between offset and size. If there is none, the range is empty.
func NextData(file *os.File, offset, size int64) (start, end int64, err error) {
	start, err = file.Seek(offset, unix.SEEK_DATA)
	if err == nil {
		end, err = file.Seek(start, unix.SEEK_HOLE)
	}
	if Errno(err) == unix.ENXIO {
		return size, size, nil
	}
	return min(start, size), min(end, size), err
}
