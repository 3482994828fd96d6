//go:build linux

package echo

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// attempts bounds the tries at a step. One fails if another process refreshes a
// directory's mode, or holds its lock, at the wrong moment.
const attempts = 3

// Player plays the steps of one mount. Its goroutine must stay locked to one thread,
// which does nothing else.
type Player struct {
	// mount is nil until the server has recognised the thread. It follows no link, so a
	// command cannot divert an echo to a file outside, where it would take effect.
	mount *beneath.Root
}

// Play makes the system calls of a step, in the mount at dir.
func (p *Player) Play(dir string, step Step) (err error) {
	if p.mount == nil {
		p.mount, err = introduce(dir, step.Key)
		if err != nil {
			return err
		}
	}
	for range attempts {
		err = p.play(step)
		if !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.ESTALE) {
			break
		}
	}
	return err
}

// ErrUnknownThread means that the server would take the thread's echoes for real changes.
var ErrUnknownThread = errors.New("the mount's server does not recognise the thread")

func introduce(dir, key string) (*beneath.Root, error) {
	mount, err := beneath.Open(dir)
	if err != nil {
		return nil, err
	}
	if _, err := mount.Lstat(key); err != nil || key == "" {
		mount.Close()
		return nil, ErrUnknownThread
	}
	return mount, nil
}

func (p *Player) play(step Step) error {
	now, omit := unix.Timespec{Nsec: unix.UTIME_NOW}, unix.Timespec{Nsec: unix.UTIME_OMIT}
	switch {
	case step.Op == Create && step.IsDir:
		return p.mount.Mkdir(step.Path, 0o755)
	case step.Op == Create:
		return p.mount.Mknod(step.Path, unix.S_IFREG|0o644)
	case step.Op == Modify:
		// Setting the modification time alone counts as a write, and needs no permission to write.
		err := p.mount.Utimes(step.Path, omit, now)
		p.closeWrite(step.Path)
		return err
	case step.Op == Attrib:
		return p.mount.Utimes(step.Path, unix.Timespec{}, unix.Timespec{})
	case step.Op == Delete && step.IsDir:
		return p.mount.Rmdir(step.Path)
	case step.Op == Delete:
		return p.mount.Unlink(step.Path)
	case step.Op == Rename:
		err := p.mount.Rename(step.Path, p.mount, step.To, 0)
		_, _ = p.mount.Lstat(step.To) // gives a directory its name back, for a process that works in it
		return err
	}
	return fmt.Errorf("%d is no kind of echo", step.Op)
}

// closeWrite opens a file for writing and closes it, if its mode allows that.
func (p *Player) closeWrite(path string) {
	fd, err := p.mount.OpenFD(path, unix.O_WRONLY|unix.O_NONBLOCK, 0)
	if err == nil {
		unix.Close(fd)
	}
}
