package runtime

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
)

const (
	// Each stream keeps its first MiB and this much of its latest.
	commandRing = 64 << 20
	processRing = 8 << 20
	// followWindow is how far a command may run ahead of a following reader.
	followWindow = 8 << 20
)

// The streams of an Output.
const (
	stdout = iota
	stderr
)

// Output holds the exact bytes that a command writes, and can be read while it
// runs. Of each stream it keeps the first MiB and the latest 64 MiB (8 MiB for a
// background process), with all but the first 128 KiB on disk. It is safe for
// concurrent use.
type Output struct {
	mu       sync.Mutex
	streams  [2]spool
	follow   bool
	acked    [2]int64
	finished bool
	exit     *Exit
	// changed is closed at the next change. It is nil while nobody waits.
	changed chan struct{}
}

func newOutput(dir string, ring int64, follow bool) *Output {
	return &Output{streams: [2]spool{newSpool(dir, ring), newSpool(dir, ring)}, follow: follow}
}

// View is a command's output, cut to a limit.
type View struct {
	Stdout, Stderr []byte
	// StdoutSize and StderrSize count all that the command wrote.
	StdoutSize, StderrSize int64
	// Truncated means that the middle of a stream is left out.
	Truncated bool
}

// View returns at most limit bytes of each stream. Of a longer one it gives the
// first limit/2 (a MiB at most), followed directly by the last.
func (o *Output) View(limit int) View {
	o.mu.Lock()
	defer o.mu.Unlock()
	out, errs := &o.streams[stdout], &o.streams[stderr]
	limit = max(limit, 0)
	v := View{Stdout: out.view(limit), Stderr: errs.view(limit), StdoutSize: out.size, StderrSize: errs.size}
	v.Truncated = int64(len(v.Stdout)) < out.size || int64(len(v.Stderr)) < errs.size
	return v
}

// Cursor is a position in both streams. The zero value is their start.
type Cursor struct{ Stdout, Stderr int64 }

// String returns the form that ParseCursor reads.
func (c Cursor) String() string { return fmt.Sprintf("%d:%d", c.Stdout, c.Stderr) }

// ParseCursor reads a cursor's String. Empty text is the start.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	first, second, _ := strings.Cut(text, ":")
	out, outErr := strconv.ParseUint(first, 10, 63)
	errs, errsErr := strconv.ParseUint(second, 10, 63)
	if outErr != nil || errsErr != nil {
		return Cursor{}, fmt.Errorf("%w: %.40q is not a cursor from an earlier read", ErrInvalid, text)
	}
	return Cursor{int64(out), int64(errs)}, nil
}

// Chunk is a piece of output.
type Chunk struct {
	Stdout, Stderr []byte
	// Next is where to go on reading.
	Next Cursor
	// Dropped means that bytes between the cursor and this chunk are no longer kept.
	Dropped bool
	// EOF means that the command has ended and nothing follows.
	EOF bool
}

// Read returns up to limit bytes of each stream from a cursor. It waits until
// there is something to report, or returns an empty chunk when ctx ends.
func (o *Output) Read(ctx context.Context, from Cursor, limit int) (Chunk, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	out, errs := &o.streams[stdout], &o.streams[stderr]
	if limit <= 0 || min(from.Stdout, from.Stderr) < 0 || from.Stdout > out.size || from.Stderr > errs.size {
		return Chunk{}, fmt.Errorf("%w: cannot read %d bytes at %v of output that ends at %v",
			ErrInvalid, limit, from, Cursor{out.size, errs.size})
	}
	acked := [2]int64{max(o.acked[stdout], from.Stdout), max(o.acked[stderr], from.Stderr)}
	if acked != o.acked {
		o.acked = acked
		o.notifyLocked()
	}
	for from == (Cursor{out.size, errs.size}) && !o.finished && ctx.Err() == nil {
		o.waitLocked(ctx.Done())
	}
	var c Chunk
	c.Stdout, c.Next.Stdout = out.read(from.Stdout, limit)
	c.Stderr, c.Next.Stderr = errs.read(from.Stderr, limit)
	c.Dropped = c.Next != Cursor{from.Stdout + int64(len(c.Stdout)), from.Stderr + int64(len(c.Stderr))}
	c.EOF = o.finished && c.Next == Cursor{out.size, errs.size}
	return c, nil
}

// Exit says how the command ended. It is nil until then, and if it never ran.
func (o *Output) Exit() *Exit {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.exit
}

// Release frees the output's memory and disk. Later reads find it all dropped, and
// a command that still runs goes on.
func (o *Output) Release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streams[stdout].release()
	o.streams[stderr].release()
	o.finished = true
	o.notifyLocked()
}

// The methods that the runtime writes with accept a nil Output, and discard.

func (o *Output) write(stream int, data []byte) {
	if o == nil || len(data) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.follow && !o.finished && o.streams[stream].size-o.acked[stream] >= followWindow {
		o.waitLocked(nil)
	}
	if !o.finished {
		o.streams[stream].write(data)
		o.notifyLocked()
	}
}

// stopWaiting ends backpressure. What an ended command left in its pipes fits the ring.
func (o *Output) stopWaiting() {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.follow {
		o.follow = false
		o.notifyLocked()
	}
}

func (o *Output) finish(exit *Exit) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished, o.exit = true, exit
	o.notifyLocked()
}

func (o *Output) notifyLocked() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

// waitLocked lets go of the lock until the next change, or until cancel closes.
func (o *Output) waitLocked(cancel <-chan struct{}) {
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	changed := o.changed
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-changed:
	case <-cancel:
	}
}
