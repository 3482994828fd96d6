//go:build linux

package beneath

import (
	"bytes"
	"encoding/binary"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// DirEntry is a name in a directory.
type DirEntry struct {
	Name string
	Ino  uint64
	// Type holds the S_IFMT bits of the mode, such as unix.S_IFDIR.
	Type uint32
}

// Offsets within struct linux_dirent64.
const (
	direntLength = 16
	direntType   = 18
	direntName   = 19
)

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// ReadDir lists a directory in the filesystem's order, without "." and "..".
func (r *Root) ReadDir(path string) ([]DirEntry, error) {
	dir, err := r.Sub(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	buf := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buf)
	var entries []DirEntry
	for {
		var n int
		err := retry(func() (err error) {
			n, err = unix.Getdents(dir.fd, buf[:])
			return err
		})
		if err != nil {
			return nil, wrap("readdir", path, err)
		}
		if n == 0 {
			return entries, nil
		}
		for rest := buf[:n]; len(rest) > 0; {
			record := rest[:binary.NativeEndian.Uint16(rest[direntLength:])]
			rest = rest[len(record):]
			name, _, _ := bytes.Cut(record[direntName:], []byte{0})
			entry := DirEntry{
				Name: string(name),
				Ino:  binary.NativeEndian.Uint64(record),
				Type: uint32(record[direntType]) << 12,
			}
			if entry.Name == "." || entry.Name == ".." {
				continue
			}
			if entry.Type == 0 { // this filesystem does not list types
				stat, err := dir.Lstat(entry.Name)
				if Absent(err) {
					continue
				} else if err != nil {
					return nil, err
				}
				entry.Type = stat.Mode & unix.S_IFMT
			}
			entries = append(entries, entry)
		}
	}
}

// MkdirAll makes a directory and any parents that it lacks.
func (r *Root) MkdirAll(path string, perm uint32) error {
	err := r.Mkdir(path, perm)
	if slash := strings.LastIndexByte(path, '/'); slash > 0 && Errno(err) == unix.ENOENT {
		if err := r.MkdirAll(path[:slash], perm); err != nil {
			return err
		}
		err = r.Mkdir(path, perm)
	}
	if Errno(err) == unix.EEXIST {
		if stat, statErr := r.Lstat(path); statErr == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return nil
		}
	}
	return err
}

// RemoveAll removes path and all beneath it, read-only directories included.
// An absent path is no error. Given the root, it empties it.
func (r *Root) RemoveAll(path string) error {
	err := r.Unlink(path)
	if err == nil || Absent(err) {
		return nil
	}
	stat, statErr := r.Lstat(path)
	if statErr != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return err
	}
	if stat.Mode&0o700 != 0o700 {
		if err := r.Chmod(path, stat.Mode|0o700); err != nil {
			return err
		}
	}
	dir, err := r.Sub(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := dir.RemoveAll(entry.Name); err != nil {
			return err
		}
	}
	if path == "" || path == "." {
		return nil
	}
	return r.Rmdir(path)
}
