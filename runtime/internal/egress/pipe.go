package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
)

// join copies both ways until both have ended or ctx does, and closes both.
func (p *Proxy) join(ctx context.Context, a, b net.Conn) {
	closeBoth := func() {
		a.Close()
		b.Close()
	}
	defer closeBoth()
	stopWatching := context.AfterFunc(ctx, closeBoth)
	defer stopWatching()
	pump := func(to, from net.Conn) {
		err := p.guard.Run(func() error {
			if _, err := io.Copy(to, from); err != nil {
				return err
			}
			// One side may have finished sending and still await the answer.
			return closeWrite(to)
		})
		if err != nil {
			closeBoth()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pump(a, b) })
	pump(b, a)
	back.Wait()
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// withBuffered gives conn back the bytes that reader took beyond an HTTP header.
func withBuffered(conn net.Conn, reader *bufio.Reader) net.Conn {
	if reader.Buffered() == 0 {
		return conn
	}
	return &bufferedConn{conn, io.MultiReader(io.LimitReader(reader, int64(reader.Buffered())), conn)}
}

type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c *bufferedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }
func (c *bufferedConn) CloseWrite() error             { return closeWrite(c.Conn) }

// limitedListener keeps the sandbox from using up the daemon's descriptors.
// Unlike netutil.LimitListener, its connections can still be half closed.
type limitedListener struct {
	net.Listener
	slots chan struct{}
}

// Accept closes connections beyond the limit at once, so that no command hangs.
func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case l.slots <- struct{}{}:
			return &limitedConn{conn, sync.OnceFunc(func() { <-l.slots })}, nil
		default:
			conn.Close()
		}
	}
}

type limitedConn struct {
	net.Conn
	release func()
}

func (c *limitedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *limitedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// singleListener gives an HTTP server one connection, and closes when that has ended.
type singleListener struct {
	conn  net.Conn
	ended <-chan struct{}
	taken bool
}

func (l *singleListener) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.ended
	return nil, net.ErrClosed
}

func (l *singleListener) Close() error   { return l.conn.Close() }
func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }

type endingConn struct {
	net.Conn
	end func()
}

func (c *endingConn) Close() error {
	c.end()
	return c.Conn.Close()
}
