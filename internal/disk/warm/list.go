//go:build linux

package warm

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// List carries out steps in the mount at dir. It follows no link, and skips what it cannot list.
func List(dir string, steps []Step) error {
	mount, err := beneath.Open(dir)
	if err != nil {
		return err
	}
	defer mount.Close()
	for _, step := range steps {
		if sub, err := mount.Sub(step.Dir); err == nil {
			list(sub, step.Names)
			sub.Close()
		}
	}
	return nil
}

func list(dir *beneath.Root, names []string) {
	const usualEntry = 32 // bytes
	var buf [32 << 10]byte
	for room := MaxEntries * usualEntry; room > 0; {
		n, err := unix.Getdents(dir.FD(), buf[:])
		if err != nil {
			return
		}
		if n == 0 {
			break
		}
		room -= n
	}
	// A listing makes the kernel forget the directory's access time.
	_, _ = dir.Lstat(".")
	for _, name := range names {
		_, _ = dir.Lstat(name)
	}
}
