package clock

import (
	"context"
	"time"
)

// Wait adds up how long one request spends on the owner: paused, or waiting for an
// answer. Time in which it does both counts once.
type Wait struct {
	// gate's mutex guards the rest.
	gate *Gate
	// questions counts the answers that the request waits for.
	questions int
	// total is the sum as of since, when the gate had been paused for paused in all.
	total, paused time.Duration
	since         time.Time
}

type waitKey struct{}

// NewWait starts counting for a request. The timers of the returned context report their holds to it.
func (g *Gate) NewWait(ctx context.Context) (context.Context, *Wait) {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := &Wait{gate: g, paused: g.pausedLocked()}
	return context.WithValue(ctx, waitKey{}, w), w
}

// Asking notes that the context's request, if it has one, waits for an answer until end is called.
func Asking(ctx context.Context) (end func()) { return waitOf(ctx).begin() }

func waitOf(ctx context.Context) *Wait {
	w, _ := ctx.Value(waitKey{}).(*Wait)
	return w
}

func (w *Wait) begin() (end func()) {
	if w == nil {
		return func() {}
	}
	w.add(1)
	return func() { w.add(-1) }
}

// Total returns the sum so far.
func (w *Wait) Total() time.Duration { return w.add(0) }

// Asking reports whether the request waits for an answer now.
func (w *Wait) Asking() bool {
	w.gate.mu.Lock()
	defer w.gate.mu.Unlock()
	return w.questions > 0
}

// add brings the sum up to date and returns it, and changes the number of questions.
func (w *Wait) add(questions int) time.Duration {
	w.gate.mu.Lock()
	defer w.gate.mu.Unlock()
	paused := w.gate.pausedLocked()
	if w.questions > 0 {
		w.total += time.Since(w.since)
	} else {
		w.total += paused - w.paused
	}
	w.since = time.Now()
	w.paused = paused
	w.questions += questions
	return w.total
}

// pausedLocked returns how long the gate has been paused in all.
func (g *Gate) pausedLocked() time.Duration {
	if g.resumed == nil {
		return g.pastPauses
	}
	return g.pastPauses + time.Since(g.pausedAt)
}
