// Package clock holds requests while the owner has paused a session, and keeps
// the timers of commands, which do not count the time spent waiting for the owner.
package clock

import (
	"context"
	"sync"
	"time"
)

// Gate is a session's pause. Its zero value is open, and it is safe for concurrent use.
type Gate struct {
	// mu guards the gate's timers too.
	mu sync.Mutex
	// resumed is nil unless paused, and is closed on resuming.
	resumed chan struct{}
	timers  map[*Timer]struct{}
	// pausedAt is the start of the latest pause, and pastPauses the length of all that have ended.
	pausedAt   time.Time
	pastPauses time.Duration
}

// SetPaused reports whether that was a change.
func (g *Gate) SetPaused(paused bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if paused == (g.resumed != nil) {
		return false
	}
	if paused {
		g.resumed = make(chan struct{})
		g.pausedAt = time.Now()
	} else {
		g.pastPauses += time.Since(g.pausedAt)
		close(g.resumed)
		g.resumed = nil
	}
	for timer := range g.timers {
		timer.updateLocked()
	}
	return true
}

// Paused reports whether the gate is closed.
func (g *Gate) Paused() bool { return g.pause() != nil }

func (g *Gate) pause() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.resumed
}

// Wait returns once the gate is open, or with an error once ctx has ended.
func (g *Gate) Wait(ctx context.Context) error {
	for ctx.Err() == nil {
		resumed := g.pause()
		if resumed == nil {
			return nil
		}
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Timer ends a context after a timeout. It stands still while its gate is paused,
// and while it is held.
type Timer struct {
	gate   *Gate
	cancel context.CancelCauseFunc
	cause  error
	// wait is that of the request which the timer bounds, or nil.
	wait *Wait

	holds int
	left  time.Duration
	// running is nil while the timer stands still, and was started at since.
	running *time.Timer
	since   time.Time
}

// WithTimeout is like context.WithTimeoutCause. The caller must close the timer.
func (g *Gate) WithTimeout(ctx context.Context, timeout time.Duration, cause error) (context.Context, *Timer) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := &Timer{gate: g, cancel: cancel, cause: cause, wait: waitOf(ctx), left: timeout}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timers == nil {
		g.timers = map[*Timer]struct{}{}
	}
	g.timers[timer] = struct{}{}
	timer.updateLocked()
	return ctx, timer
}

// Hold stops this timer, and no other, until release is called. Its request counts as waiting meanwhile.
func (t *Timer) Hold() (release func()) {
	t.addHolds(1)
	endWait := t.wait.begin()
	return func() {
		endWait()
		t.addHolds(-1)
	}
}

// Close ends the timer and its context.
func (t *Timer) Close() {
	t.cancel(nil)
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	delete(t.gate.timers, t)
	t.updateLocked()
}

func (t *Timer) addHolds(n int) {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	t.holds += n
	t.updateLocked()
}

func (t *Timer) updateLocked() {
	_, open := t.gate.timers[t]
	shouldRun := open && t.holds == 0 && t.gate.resumed == nil
	if shouldRun && t.running == nil {
		t.since = time.Now()
		t.running = time.AfterFunc(t.left, func() { t.cancel(t.cause) })
	}
	if !shouldRun && t.running != nil {
		t.running.Stop()
		t.running = nil
		t.left -= time.Since(t.since)
	}
}

// Deadline is when the timer ends its context. For one that stands still, it is as if it went on now.
func (t *Timer) Deadline() time.Time {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	if t.running == nil {
		return time.Now().Add(t.left)
	}
	return t.since.Add(t.left)
}
