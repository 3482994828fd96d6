//go:build linux

package daemon

import (
	"context"
	"sync"
	"time"
)

// gate holds requests while the owner has paused the session. It also keeps the
// clock that commands time out by, which stands still while they wait for the owner.
type gate struct {
	mu sync.Mutex
	// resumed is nil unless paused, and is closed on resuming.
	resumed chan struct{}
	// stops counts the reasons why the clock stands, which it has since stoppedAt.
	stops     int
	stoppedAt time.Time
	lost      time.Duration
}

// setPaused reports whether that was a change.
func (g *gate) setPaused(paused bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case paused == (g.resumed != nil):
		return false
	case paused:
		g.resumed = make(chan struct{})
		g.addStopsLocked(1)
	default:
		close(g.resumed)
		g.resumed = nil
		g.addStopsLocked(-1)
	}
	return true
}

func (g *gate) paused() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.resumed
}

func (g *gate) wait(ctx context.Context) error {
	for resumed := g.paused(); resumed != nil && ctx.Err() == nil; resumed = g.paused() {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// stopClock stops the clock until restart is called.
func (g *gate) stopClock() (restart func()) {
	add := func(n int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.addStopsLocked(n)
	}
	add(1)
	return func() { add(-1) }
}

func (g *gate) addStopsLocked(n int) {
	now := time.Now()
	if g.stops > 0 {
		g.lost += now.Sub(g.stoppedAt)
	}
	g.stops, g.stoppedAt = g.stops+n, now
}

func (g *gate) now() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stops > 0 {
		return g.stoppedAt.Add(-g.lost)
	}
	return time.Now().Add(-g.lost)
}

// withTimeout is context.WithTimeoutCause on the gate's clock.
func (g *gate) withTimeout(ctx context.Context, timeout time.Duration, cause error) (context.Context, func()) {
	// A stopped clock with little time left must not make the timer spin.
	const shortestWait = 10 * time.Millisecond
	ctx, cancel := context.WithCancelCause(ctx)
	deadline := g.now().Add(timeout)
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(timeout, func() {
		mu.Lock()
		defer mu.Unlock()
		if left := deadline.Sub(g.now()); left <= 0 {
			cancel(cause)
		} else if ctx.Err() == nil {
			timer.Reset(max(left, shortestWait))
		}
	})
	return ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		cancel(nil)
		timer.Stop()
	}
}
