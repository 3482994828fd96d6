//go:build linux

package beneath

import "golang.org/x/sys/unix"

// HasWriter reports whether any process has the file open for writing, which is
// when the kernel refuses a read lease. Where leases are not offered it says no.
func (r *Root) HasWriter(path string) bool {
	fd, err := r.OpenFD(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Closing would not end the lease if a child is between fork and exec.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err == unix.EAGAIN && !remote(fd)
}

// remote reports a network filesystem, which refuses leases for reasons of its own.
func remote(fd int) bool {
	var stat unix.Statfs_t
	if unix.Fstatfs(fd, &stat) != nil {
		return false
	}
	kind := uint32(stat.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}
