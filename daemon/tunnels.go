//go:build linux

package daemon

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/towline-dev/towline/protocol"
)

const (
	maxTunnels = 256
	// tunnelIdle is how long a tunnel outlives an agent that vanished without closing it.
	tunnelIdle = 30 * time.Minute
)

// tunnel is a connection to a port in the sandbox. Both directions go by offset,
// so a repeated request does no harm and none needs the journal.
type tunnel struct {
	conn *net.TCPConn
	idle *time.Timer

	reading sync.Mutex
	// unacknowledged was sent to the agent, which may ask for it again. It starts at readOffset.
	unacknowledged []byte
	readOffset     int64

	writing sync.Mutex
	written int64
}

type tunnels struct {
	mu   sync.Mutex
	open map[string]*tunnel
}

func (ts *tunnels) add(conn *net.TCPConn) (string, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.open) >= maxTunnels {
		conn.Close()
		return "", protocol.Errorf(protocol.Busy, "%d connections are open; close one first", maxTunnels)
	}
	if ts.open == nil {
		ts.open = map[string]*tunnel{}
	}
	handle := newHandle("conn")
	ts.open[handle] = &tunnel{conn: conn, idle: time.AfterFunc(tunnelIdle, func() { ts.close(handle) })}
	return handle, nil
}

func (ts *tunnels) find(handle string) (*tunnel, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.open[handle]
	if t == nil {
		return nil, protocol.Errorf(protocol.NotFound, "the connection %q is closed; open another with net.dial", handle)
	}
	t.idle.Reset(tunnelIdle)
	return t, nil
}

func (ts *tunnels) close(handle string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closeLocked(handle)
}

func (ts *tunnels) closeLocked(handle string) {
	if t := ts.open[handle]; t != nil {
		t.idle.Stop()
		t.conn.Close()
		delete(ts.open, handle)
	}
}

func (ts *tunnels) closeAll() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for handle := range ts.open {
		ts.closeLocked(handle)
	}
}

func (d *Daemon) dial(ctx context.Context, c *call) error {
	sandbox, err := d.sandboxFor(ctx)
	if err != nil {
		return err
	}
	defer d.noticeRestart(c, sandbox)
	conn, err := sandbox.Dial(ctx, c.Port)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return protocol.Errorf(protocol.Unavailable, "nothing in the sandbox accepts connections on port %d; start the server with proc.start", c.Port)
	} else if err != nil {
		return err
	}
	c.result.Conn, err = d.tunnels.add(conn)
	return err
}

// until makes I/O on one direction of a connection give up when ctx ends, and
// returns what to call once that I/O is over.
func until(ctx context.Context, setDeadline func(time.Time) error) (done func()) {
	_ = setDeadline(time.Time{}) // a closed connection fails the I/O itself
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Now())
		close(expired)
	})
	return func() {
		if !stop() {
			<-expired // or it could cut the next request short
		}
	}
}

func (d *Daemon) readTunnel(ctx context.Context, c *call) error {
	t, err := d.tunnels.find(c.Conn)
	if err != nil {
		return err
	}
	t.reading.Lock()
	defer t.reading.Unlock()
	acknowledged := c.Offset - t.readOffset
	if acknowledged < 0 || acknowledged > int64(len(t.unacknowledged)) {
		return protocol.Errorf(protocol.BadRequest, "offset %d is not in what the connection holds; continue from %d", c.Offset, t.readOffset)
	}
	t.unacknowledged, t.readOffset = t.unacknowledged[acknowledged:], c.Offset
	if len(t.unacknowledged) == 0 {
		// A deadline that has passed would stop Read from taking even what is there.
		waiting, stop := context.WithTimeout(ctx, max(seconds(c.Wait), 10*time.Millisecond))
		defer stop()
		defer until(waiting, t.conn.SetReadDeadline)()
		buffer := make([]byte, min(c.chunkSize(), 256<<10))
		n, err := t.conn.Read(buffer)
		t.unacknowledged, c.result.EOF = bytes.Clone(buffer[:n]), err == io.EOF
		if err != nil && err != io.EOF && !errors.Is(err, os.ErrDeadlineExceeded) {
			return broken(err)
		}
	}
	c.result.Content = t.unacknowledged[:min(len(t.unacknowledged), c.chunkSize())]
	return ctx.Err()
}

func (d *Daemon) writeTunnel(ctx context.Context, c *call) error {
	t, err := d.tunnels.find(c.Conn)
	if err != nil {
		return err
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	if c.Offset > t.written {
		return protocol.Errorf(protocol.BadRequest, "offset %d leaves a gap; continue from %d", c.Offset, t.written)
	}
	if fresh := c.Content[min(t.written-c.Offset, int64(len(c.Content))):]; len(fresh) > 0 {
		defer until(ctx, t.conn.SetWriteDeadline)()
		n, err := t.conn.Write(fresh)
		if t.written += int64(n); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return broken(err)
		}
	}
	if c.EOF {
		_ = t.conn.CloseWrite() // a repeat, or a peer that has left, is no failure
	}
	return nil
}

func (d *Daemon) closeTunnel(_ context.Context, c *call) error {
	d.tunnels.close(c.Conn)
	return nil
}

func broken(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return protocol.Errorf(protocol.Canceled, "the connection was closed")
	}
	return protocol.Errorf(protocol.Unavailable, "the connection broke: %v", err)
}
