//go:build linux

package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// distance compares reads with bare round trips over the same delay.
func (b *bench) distance() error {
	near, files, err := b.shareNew()
	if err != nil {
		return err
	}
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b.atEnd(func() { echo.Close() })
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	delays := []time.Duration{0, 2 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond}
	for _, delay := range delays[:b.size(4, 2)] {
		dial := delayedDialer(delay)
		s, err := b.connect(near.daemon, agentlink.WithDialer(dial))
		if err != nil {
			return err
		}
		bare, err := dial(b.ctx, "tcp", echo.Addr().String())
		if err != nil {
			return err
		}
		b.atEnd(func() { bare.Close() })
		if err := b.readsAt(delay, s, files, bare); err != nil {
			return err
		}
		s.Close() // or it would hear, and slow, the next client's broadcasts
	}
	return nil
}

func (b *bench) readsAt(delay time.Duration, s *share, files *smallFiles, bare net.Conn) error {
	repeat := func(count int, do func(int) error) func(int) error {
		return func(int) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = do(i)
			}
			return err
		}
	}
	roundTrip := func(int) error {
		if _, err := bare.Write([]byte{0}); err != nil {
			return err
		}
		_, err := bare.Read(make([]byte, 1))
		return err
	}
	batch := &protocol.Request{Type: protocol.OpBatch}
	for i := range smallCount {
		batch.Requests = append(batch.Requests, readRequest(i))
	}
	singleLimit, batchLimit := 0.0, 0.0
	if delay >= 10*time.Millisecond {
		singleLimit = 1.05
	}
	if delay > 0 {
		batchLimit = 2
	}
	if _, err := b.compare(fmt.Sprintf("50 reads at %v, one by one", delay), singleLimit, 0, b.size(5, 1),
		contender{name: "Towline", client: s.Client, do: repeat(smallCount, s.reader(files).do)},
		contender{name: "50 round trips", do: repeat(smallCount, roundTrip)}); err != nil {
		return err
	}
	_, err := b.compare(fmt.Sprintf("50 reads at %v, batched", delay), batchLimit, 2, b.size(30, 1),
		contender{name: "Towline", client: s.Client, do: func(int) error {
			res, err := s.Do(b.ctx, batch)
			if err != nil {
				return err
			} else if len(res.Results) != smallCount {
				return fmt.Errorf("wrong answer: %d results", len(res.Results))
			}
			return repeat(smallCount, func(i int) error { return same(res.Results[i].Content, files.contents[i]) })(0)
		}},
		contender{name: "1 round trip", do: roundTrip})
	return err
}

// delayedConn holds back what is written. Putting the whole round trip on one
// direction looks the same to a caller who waits for an answer.
type delayedConn struct {
	net.Conn
	delay  time.Duration
	queue  chan delayedWrite
	closed context.Context
	close  context.CancelFunc
}

type delayedWrite struct {
	data []byte
	due  time.Time
}

func delayedDialer(delay time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil || delay == 0 {
			return conn, err
		}
		c := &delayedConn{Conn: conn, delay: delay, queue: make(chan delayedWrite, 1024)}
		c.closed, c.close = context.WithCancel(context.Background())
		go c.deliver()
		return c, nil
	}
}

func (c *delayedConn) Write(data []byte) (int, error) {
	select {
	case c.queue <- delayedWrite{append([]byte{}, data...), time.Now().Add(c.delay)}:
		return len(data), nil
	case <-c.closed.Done():
		return 0, net.ErrClosed
	}
}

func (c *delayedConn) Close() error {
	c.close()
	return c.Conn.Close()
}

func (c *delayedConn) deliver() {
	for {
		select {
		case <-c.closed.Done():
			return
		case write := <-c.queue:
			// Go's own timers can be a millisecond late, which is half of the shortest delay.
			for left := time.Until(write.due); left > 0; left = time.Until(write.due) {
				_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(left))), nil)
			}
			if _, err := c.Conn.Write(write.data); err != nil {
				c.Close()
			}
		}
	}
}
