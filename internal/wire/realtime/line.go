package realtime

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	firstRetry = 50 * time.Millisecond
	maxRedial  = 10 * time.Second
	maxRejoin  = 30 * time.Second
	// A connection or join that lasted this long worked, so its end starts the backoff afresh.
	settled = 5 * time.Second
)

// line is one socket through all of its connections. It redials for its
// channels, so that a hundred of them make one attempt and not a hundred.
type line struct {
	cancel context.CancelFunc

	// The client's mutex guards these.
	topics    map[string]bool
	probation bool // it holds only channels whose join was refused; see isolate

	mu      sync.Mutex
	conn    *conn
	err     error         // why conn is nil; nil during the first dial
	changed chan struct{} // closed and replaced when either changes
}

func (l *line) run(ctx context.Context, dialer *dialer) {
	retry := backoff{limit: maxRedial}
	for {
		socket, err := dialer.dial(ctx)
		if err == nil {
			c, start := newConn(socket, dialer), time.Now()
			l.publish(c, nil)
			err = c.run(ctx)
			if c.delivered || time.Since(start) > settled {
				retry.reset()
			}
		}
		l.publish(nil, err)
		if !retry.wait(ctx) {
			return
		}
	}
}

func (l *line) publish(c *conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn, l.err = c, err
	close(l.changed)
	l.changed = make(chan struct{})
}

// await returns a live connection, or nil once ctx ends. Until then it reports
// each failure.
func (l *line) await(ctx context.Context, failed func(error)) *conn {
	for {
		l.mu.Lock()
		c, err, changed := l.conn, l.err, l.changed
		l.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return nil
		case c != nil && c.life.Err() == nil:
			return c
		case err != nil:
			failed(err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// backoff doubles a wait up to a limit. Half of each wait is random, so that
// clients cut off together do not return together.
type backoff struct{ limit, last time.Duration }

func (b *backoff) reset() { b.last = 0 }

// wait reports false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, firstRetry), b.limit)
	select {
	case <-time.After(b.last/2 + rand.N(b.last/2)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
