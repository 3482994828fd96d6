//go:build linux

package warm

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Listers is how many directories are listed at once, so that the server need not wait for the next request.
const Listers = 4

// List carries out steps in the mount at dir. It follows no link, and skips what it cannot list.
func List(dir string, steps []Step) error {
	mount, err := beneath.Open(dir)
	if err != nil {
		return err
	}
	defer mount.Close()
	queue := make(chan Step, len(steps))
	for _, step := range steps {
		queue <- step
	}
	close(queue)
	var running sync.WaitGroup
	for range min(len(steps), Listers) {
		running.Go(func() {
			for step := range queue {
				list(mount, step)
			}
		})
	}
	running.Wait()
	return nil
}

func list(mount *beneath.Root, step Step) {
	dir, err := mount.Sub(step.Dir)
	if err != nil {
		return
	}
	defer dir.Close()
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
	for _, name := range step.Names {
		_, _ = dir.Lstat(name)
	}
}
