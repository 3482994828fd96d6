//go:build linux

package runtime

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stragglerWait is how long after a command's end its children may still add to
	// its output, as in `make > >(tee log)`. It passes only if one holds a stream open.
	stragglerWait = 50 * time.Millisecond
	// stragglerBytes bounds what is taken after the end. It is more than a pipe holds.
	stragglerBytes = 2 << 20
)

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// A capture copies a command's streams to an Output.
type capture struct {
	box     *instance
	output  *Output
	sources []*os.File
	ended   atomic.Bool
	copying sync.WaitGroup
	// open marks the sources that had not reached their end when copying stopped.
	open [2]bool
}

// capture takes over fds, which are stdout and perhaps stderr, until end is called.
func (box *instance) capture(output *Output, fds ...int) *capture {
	c := &capture{box: box, output: output}
	for stream, fd := range fds {
		source := pollable(fd)
		c.sources = append(c.sources, source)
		c.copying.Go(func() {
			box.guarded(func() { c.open[stream] = c.copy(stream, source) })
		})
	}
	return c
}

// copy reports whether the source was still open when it stopped.
func (c *capture) copy(stream int, source *os.File) (open bool) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	read := source.Read
	for late := 0; late < stragglerBytes; {
		n, err := read(buffer[:])
		if c.ended.Load() {
			late += n
		}
		c.output.write(stream, buffer[:n])
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			// On a busy machine the deadline can pass with the command's own bytes unread.
			read = readWithoutWaiting(source)
		case err != nil:
			return errors.Is(err, unix.EAGAIN)
		}
	}
	return true
}

// end returns once all that the command wrote is in the Output. What it left running
// is read and discarded from then on, so as neither to block nor to die of SIGPIPE.
func (c *capture) end() {
	c.ended.Store(true)
	c.output.stopWaiting()
	for _, source := range c.sources {
		_ = source.SetReadDeadline(time.Now().Add(stragglerWait)) // pollable files take deadlines
	}
	c.copying.Wait()
	for stream, source := range c.sources {
		if !c.open[stream] {
			source.Close()
			continue
		}
		_ = source.SetReadDeadline(time.Time{})
		go c.box.using(source, func() { _, _ = io.Copy(io.Discard, source) })
	}
}

func readWithoutWaiting(source *os.File) func([]byte) (int, error) {
	return func(buffer []byte) (n int, err error) {
		err = control(source, func(fd int) (err error) {
			n, err = unix.Read(fd, buffer)
			if n == 0 {
				return io.EOF
			}
			return err
		})
		return max(n, 0), err
	}
}

// control calls use with file's descriptor. Unlike Fd, it keeps the file pollable.
func control(file *os.File, use func(fd int) error) (err error) {
	raw, rawErr := file.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = use(int(fd)) })
	}
	return errors.Join(rawErr, err)
}

// pollable takes over a pipe, terminal or socket, as a file that honours deadlines.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // fails only for a closed descriptor
	return os.NewFile(uintptr(fd), "sandbox stream")
}
