//go:build linux

package beneath

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Chown sets the user and group of path itself. An ID of -1 stays as it is.
func (r *Root) Chown(path string, uid, gid int) error {
	return wrap("chown", path, r.at(path, func(dir int, name string) error {
		return unix.Fchownat(dir, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
	}))
}

// Xattrs returns the extended attributes of path itself that this user may read.
// ACLs are among them.
func (r *Root) Xattrs(path string) (map[string][]byte, error) {
	attributes := map[string][]byte{}
	err := r.at(path, func(dir int, name string) error {
		file := byDescriptor(dir, name)
		size, err := unix.Llistxattr(file, nil)
		if size <= 0 {
			return err
		}
		const largest = 64 << 10 // Linux's limit for the list, and for a value
		buf := make([]byte, largest)
		size, err = unix.Llistxattr(file, buf)
		if err != nil {
			return err
		}
		for key := range strings.SplitSeq(string(buf[:size]), "\x00") {
			size, err := unix.Lgetxattr(file, key, buf)
			if err == nil {
				attributes[key] = append([]byte{}, buf[:size]...)
			}
		}
		return nil
	})
	return attributes, wrap("listxattr", path, err)
}

// SetXattr sets an extended attribute of path itself.
func (r *Root) SetXattr(path, key string, value []byte) error {
	return wrap("setxattr", path, r.at(path, func(dir int, name string) error {
		return unix.Lsetxattr(byDescriptor(dir, name), key, value, 0)
	}))
}

// byDescriptor names a file for the calls that take no directory.
func byDescriptor(dir int, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(dir) + "/" + name
}
