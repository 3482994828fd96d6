//go:build linux

package inotify

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

const (
	listingMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	watchMask   = listingMask | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

	// rest follows each wake-up, so that a burst of events is taken in batches.
	rest = 5 * time.Millisecond
)

// Watcher is a set of watched directories. A nil Watcher watches nothing, and
// fails every Add. Drain must not be called concurrently with itself.
type Watcher struct {
	file *os.File
	conn syscall.RawConn
	buf  []byte
	done chan struct{}
}

// New returns a Watcher that calls ready, on a goroutine of its own, while
// there are events to drain. If ready panics, it calls panicked, and then nothing more.
func New(ready func(), panicked func(value any)) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	w := &Watcher{file: os.NewFile(uintptr(fd), "inotify"), buf: make([]byte, 32<<10), done: make(chan struct{})}
	w.conn, err = w.file.SyscallConn()
	if err != nil {
		w.file.Close()
		return nil, err
	}
	go func() {
		defer close(w.done)
		defer func() {
			if value := recover(); value != nil {
				panicked(value)
			}
		}()
		for w.conn.Read(hasEvents) == nil {
			ready()
			time.Sleep(rest)
		}
	}()
	return w, nil
}

func hasEvents(fd uintptr) bool {
	n, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
	return err != nil || n > 0
}

// Add watches a directory. The same directory always gives the same positive
// number, and one that replaces it gives another.
func (w *Watcher) Add(root *beneath.Root, dir string) (watch int, err error) {
	fd, err := root.OpenFD(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if w == nil {
		return 0, unix.EMFILE
	}
	closed := w.conn.Control(func(self uintptr) {
		watch, err = unix.InotifyAddWatch(int(self), "/proc/self/fd/"+strconv.Itoa(fd), watchMask)
	})
	if closed != nil {
		return 0, closed
	}
	return watch, err
}

// MaxWatches returns how many watches all of the user's programs may have together.
func MaxWatches() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	limit, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 8192 // the least that Linux sets
	}
	return limit
}

// Remove ends a watch, if the kernel has not already.
func (w *Watcher) Remove(watch int) {
	_ = w.conn.Control(func(self uintptr) { _, _ = unix.InotifyRmWatch(int(self), uint32(watch)) })
}

// Drain returns the events queued so far, merged into one for each name, and
// whether the kernel dropped any.
func (w *Watcher) Drain() (events []Event, overflowed bool) {
	if w == nil {
		return nil, false
	}
	_ = w.conn.Control(func(self uintptr) {
		// Taking only what is queued now keeps a busy folder from holding us forever.
		queued, _ := unix.IoctlGetInt(int(self), unix.TIOCINQ)
		for queued > 0 {
			n, err := unix.Read(int(self), w.buf)
			if err != nil {
				overflowed = true
				return
			}
			queued -= n
			var dropped bool
			events, dropped = parse(events, w.buf[:n])
			overflowed = overflowed || dropped
		}
	})
	return merge(events), overflowed
}

// Offsets within struct inotify_event.
const (
	eventMask       = 4
	eventCookie     = 8
	eventNameLength = 12
)

// parse appends the events in data, and reports whether the kernel dropped any.
func parse(events []Event, data []byte) (_ []Event, overflowed bool) {
	for len(data) > 0 {
		mask := binary.NativeEndian.Uint32(data[eventMask:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[eventNameLength:]))
		overflowed = overflowed || mask&unix.IN_Q_OVERFLOW != 0
		events = append(events, Event{
			Watch:   int(int32(binary.NativeEndian.Uint32(data))),
			Name:    string(bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00")),
			Listing: mask&listingMask != 0,
			Written: mask&unix.IN_MODIFY != 0,
			Attrib:  mask&unix.IN_ATTRIB != 0,
			Made:    mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0,
			IsDir:   mask&unix.IN_ISDIR != 0,
			cookie:  binary.NativeEndian.Uint32(data[eventCookie:]),
		})
		data = data[end:]
	}
	return events, overflowed
}

// Close returns once ready is no longer running.
func (w *Watcher) Close() {
	if w != nil {
		w.file.Close()
		<-w.done
	}
}
