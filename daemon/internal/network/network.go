//go:build linux

// Package network is the family of operations that connect the agent to ports
// in the sandbox: net.*.
package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Family implements [family.Family].
type Family struct {
	sandbox *sandbox.Lazy
	tunnels tunnels
}

// New returns the family.
func New(box *sandbox.Lazy) *Family { return &Family{sandbox: box} }

// Register adds the family's handlers.
func (f *Family) Register(handlers family.Handlers) {
	handlers[protocol.OpDial] = family.Handler{Run: f.sandbox.With(f.dial), Describe: describeDial}
	handlers[protocol.OpNetRead] = family.Handler{Run: f.readTunnel, WithoutFolder: true}
	handlers[protocol.OpNetWrite] = family.Handler{Run: f.writeTunnel}
	handlers[protocol.OpNetClose] = family.Handler{Run: f.closeTunnel, WithoutFolder: true}
}

// Stop closes every connection.
func (f *Family) Stop(error) error {
	f.tunnels.closeAll()
	return nil
}

func (f *Family) dial(ctx context.Context, c *family.Call, box *runtime.Sandbox) error {
	conn, err := box.Dial(ctx, c.Port)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return protocol.Errorf(protocol.Unavailable,
			"nothing in the sandbox accepts connections on port %d; start the server with proc.start", c.Port)
	}
	if err != nil {
		return err
	}
	c.Result.Conn, err = f.tunnels.add(conn)
	return err
}

func describeDial(_ context.Context, _ *family.Call, q *approvals.Question) error {
	q.Covers("this port")
	return nil
}

func (f *Family) readTunnel(ctx context.Context, c *family.Call) error {
	t, err := f.tunnels.find(c.Conn)
	if err != nil {
		return err
	}
	t.reading.Lock()
	defer t.reading.Unlock()
	acknowledged := c.Offset - t.readOffset
	if acknowledged < 0 || acknowledged > int64(len(t.unacknowledged)) {
		return protocol.Errorf(protocol.BadRequest,
			"offset %d is not in what the connection holds; continue from %d", c.Offset, t.readOffset)
	}
	t.unacknowledged = t.unacknowledged[acknowledged:]
	t.readOffset = c.Offset
	if len(t.unacknowledged) == 0 {
		// A deadline that has passed would stop Read from taking even what is there.
		waiting, stop := context.WithTimeout(ctx, max(family.Seconds(c.Wait), 10*time.Millisecond))
		defer stop()
		done := until(waiting, t.conn.SetReadDeadline)
		defer done()
		buffer := make([]byte, min(c.ChunkSize(), 256<<10))
		n, err := t.conn.Read(buffer)
		t.unacknowledged = bytes.Clone(buffer[:n])
		c.Result.EOF = err == io.EOF
		if err != nil && err != io.EOF && !errors.Is(err, os.ErrDeadlineExceeded) {
			return broken(err)
		}
	}
	c.Result.Content = t.unacknowledged[:min(len(t.unacknowledged), c.ChunkSize())]
	return ctx.Err()
}

func (f *Family) writeTunnel(ctx context.Context, c *family.Call) error {
	t, err := f.tunnels.find(c.Conn)
	if err != nil {
		return err
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	if c.Offset > t.written {
		return protocol.Errorf(protocol.BadRequest, "offset %d leaves a gap; continue from %d", c.Offset, t.written)
	}
	repeated := min(t.written-c.Offset, int64(len(c.Content)))
	fresh := c.Content[repeated:]
	if len(fresh) > 0 {
		done := until(ctx, t.conn.SetWriteDeadline)
		defer done()
		n, err := t.conn.Write(fresh)
		t.written += int64(n)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return broken(err)
		}
	}
	if c.EOF {
		_ = t.conn.CloseWrite() // a repeat, or a peer that has left, is no failure
	}
	return nil
}

func (f *Family) closeTunnel(_ context.Context, c *family.Call) error {
	f.tunnels.close(c.Conn)
	return nil
}

func broken(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return protocol.Errorf(protocol.Canceled, "the connection was closed")
	}
	return protocol.Errorf(protocol.Unavailable, "the connection broke: %v", err)
}
