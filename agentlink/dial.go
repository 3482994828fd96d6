package agentlink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// Dial connects to a TCP port inside the sandbox, never the owner's machine.
// As with [net.Dialer.DialContext], the context governs only the connecting.
//
// The connection survives reconnects of the link. It has deadlines, and a
// CloseWrite method like that of [net.TCPConn]. Close waits for up to ten
// seconds for written data to arrive, and reports if that was too short.
func (c *Client) Dial(ctx context.Context, port int) (net.Conn, error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpDial, Port: port})
	if err != nil {
		return nil, err
	}
	t := &tunnel{client: c, name: res.Conn, port: port, sent: make(chan struct{}), received: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(context.Background())
	var incoming, outgoing net.Conn
	t.reader, incoming = net.Pipe()
	t.writer, outgoing = net.Pipe()
	go func() {
		t.receiveErr = t.receive(ctx, incoming)
		close(t.received)
		incoming.Close()
	}()
	go func() {
		t.sendErr = t.send(ctx, outgoing)
		close(t.sent)
	}()
	return t, nil
}

// tunnel joins the caller to two goroutines by a pipe each, which supply the
// deadlines and let each direction close alone.
type tunnel struct {
	client         *Client
	name           string
	port           int
	reader, writer net.Conn
	cancel         context.CancelFunc

	// Each error is set before its channel closes.
	received, sent      chan struct{}
	receiveErr, sendErr error

	closing sync.Once
}

func (t *tunnel) receive(ctx context.Context, to io.Writer) error {
	var offset int64
	for {
		res, err := t.client.Do(ctx, &protocol.Request{
			Type: protocol.OpNetRead, Conn: t.name, Offset: offset, Length: int64(t.client.rangeSize()),
			Wait: protocol.MaxWait,
		})
		if err != nil {
			return err
		}
		if len(res.Content) > 0 {
			if _, err := to.Write(res.Content); err != nil {
				return err
			}
		}
		offset += int64(len(res.Content))
		if res.EOF {
			return io.EOF
		}
	}
}

func (t *tunnel) send(ctx context.Context, from net.Conn) error {
	defer from.Close()
	var offset int64
	return t.client.pump(ctx, from, func(data []byte, eof bool) error {
		_, err := t.client.Do(ctx, &protocol.Request{
			Type: protocol.OpNetWrite, Conn: t.name, Offset: offset, Content: data, EOF: eof,
		})
		offset += int64(len(data))
		return err
	})
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.reader.Read(p)
	switch err {
	case io.ErrClosedPipe:
		err = net.ErrClosed
	case io.EOF:
		<-t.received
		err = t.receiveErr
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.writer.Write(p)
	if err == io.ErrClosedPipe {
		err = net.ErrClosed
		select {
		case <-t.sent:
			err = errors.Join(t.sendErr, err)
		default:
		}
	}
	return n, err
}

// CloseWrite tells the other end that nothing follows what has been written.
func (t *tunnel) CloseWrite() error { return t.writer.Close() }

func (t *tunnel) Close() error {
	err := net.ErrClosed
	t.closing.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTime)
		defer cancel()
		t.reader.Close()
		t.writer.Close()
		select {
		case <-t.sent:
			err = nil
		case <-ctx.Done():
			err = fmt.Errorf("closing the connection to port %d before all that was written had arrived: %w", t.port,
				ctx.Err())
		}
		// Closing first ends the waiting read, which then needs no cancel.
		ctx, cancel = context.WithTimeout(context.Background(), cleanupTime)
		defer cancel()
		_, _ = t.client.Do(ctx, &protocol.Request{Type: protocol.OpNetClose, Conn: t.name})
		t.cancel()
		<-t.sent
		<-t.received
	})
	return err
}

func (t *tunnel) SetDeadline(deadline time.Time) error {
	return errors.Join(t.SetReadDeadline(deadline), t.SetWriteDeadline(deadline))
}

// The pipes refuse a deadline once either end has closed, where TCP would not;
// such a direction never blocks, so it needs none.

func (t *tunnel) SetReadDeadline(deadline time.Time) error {
	_ = t.reader.SetReadDeadline(deadline)
	return nil
}

func (t *tunnel) SetWriteDeadline(deadline time.Time) error {
	_ = t.writer.SetWriteDeadline(deadline)
	return nil
}

func (t *tunnel) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (t *tunnel) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: t.port} }
