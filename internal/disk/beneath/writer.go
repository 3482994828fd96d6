//go:build linux

package beneath

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// writerGrace is how long a writer is given to let go of a file.
	writerGrace = 250 * time.Millisecond
	// graceRest follows a wait in vain, so that many open files do not cost a wait each.
	graceRest = 2 * time.Second
)

// HasWriter reports whether any process keeps the file open for writing. Where leases are
// not offered it says no.
//
// It waits a moment before it says yes. A child of this process holds all of its descriptors
// between fork and exec, so a file that was written and closed here can still seem open.
func (r *Root) HasWriter(path string) bool {
	for began := time.Now(); r.refusesLease(path); time.Sleep(time.Millisecond) {
		if last := r.waitedInVain.Load(); last != nil && time.Since(*last) < graceRest {
			return true
		}
		if time.Since(began) >= writerGrace {
			r.waitedInVain.Store(new(time.Now()))
			return r.refusesLease(path) // the time may have passed while this thread was not running
		}
	}
	return false
}

// refusesLease reports whether the kernel refuses a read lease because the file is open for writing.
func (r *Root) refusesLease(path string) bool {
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
