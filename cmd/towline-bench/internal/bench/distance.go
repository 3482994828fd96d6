//go:build linux

package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// distance compares reads with bare round trips over the same delay.
func (b *bench) distance() error {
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
	const ms = time.Millisecond
	for _, plan := range []struct {
		route
		delays []time.Duration
	}{
		{unlimitedRelay, []time.Duration{2 * ms, 0, 10 * ms, 50 * ms}},
		{proRelay, []time.Duration{10 * ms, 2 * ms}},
		{directPath, []time.Duration{2 * ms, 10 * ms}},
	} {
		for _, delay := range plan.delays[:b.size(len(plan.delays), 1)] {
			if err := b.within(func() error { return b.readsAt(plan.route, delay, echo.Addr()) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) readsAt(r route, delay time.Duration, echo net.Addr) error {
	s, files, err := b.shareOver(r, delay)
	if err != nil {
		return err
	}
	bare, err := delayedDialer(delay)(b.ctx, "tcp", echo.String())
	if err != nil {
		return err
	}
	defer bare.Close()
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
	// Under a quota, reads in a row are timed by its pace.
	if delay >= 10*time.Millisecond && r != proRelay {
		singleLimit = 1.05
	}
	if delay > 0 {
		batchLimit = 2
	}
	singles := b.size(smallCount, 3)
	if _, err := b.compare(r.row(fmt.Sprintf("50 reads at %v, one by one", delay)), singleLimit, 0, b.size(5, 1),
		contender{name: "Towline", client: s.Client, do: repeat(singles, s.reader(files).do)},
		contender{name: "50 round trips", do: repeat(singles, roundTrip)}); err != nil {
		return err
	}
	var rest time.Duration
	if r == proRelay {
		rest = proRest
	}
	_, err = b.compare(r.row(fmt.Sprintf("50 reads at %v, batched", delay)), batchLimit, 2, b.size(30, 1),
		contender{name: "Towline", client: s.Client, do: func(int) error {
			res, err := s.Do(b.ctx, batch)
			if err != nil {
				return err
			} else if len(res.Results) != smallCount {
				return fmt.Errorf("wrong answer: %d results", len(res.Results))
			}
			return repeat(smallCount, func(i int) error { return same(res.Results[i].Content, files.contents[i]) })(0)
		}}.rested(rest),
		contender{name: "1 round trip", do: roundTrip}.rested(rest))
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
		if err != nil {
			return nil, err
		}
		return delayed(conn, delay), nil
	}
}

func delayed(conn net.Conn, delay time.Duration) net.Conn {
	if delay == 0 {
		return conn
	}
	c := &delayedConn{Conn: conn, delay: delay, queue: make(chan delayedWrite, 1024)}
	c.closed, c.close = context.WithCancel(context.Background())
	go c.deliver()
	return c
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
