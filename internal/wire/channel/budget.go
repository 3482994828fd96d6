package channel

import (
	"context"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
)

// The server trips when its average over a minute reaches the plan's rate, but a
// new counter averages over as little as ten seconds. So a budget starts nearly
// empty, and saves up for bursts as the counter ages.
const (
	share       = 0.8 // of the plan's rate
	firstSaving = 400 * time.Millisecond
	maxSaving   = 8 * time.Second
	counterLife = time.Minute // the server may drop a counter that has been idle for this long
	maxDebt     = time.Minute

	objectionPause = 5 * time.Second
	recovery       = 5 * time.Minute // for the rate to double again
	maxHalvings    = 4
)

// Budget spends one project's messages for all the clients that share it. Each
// waits its turn to send, and pays for what its daemon sends too. The zero value
// takes the plan from the server. It is safe for concurrent use.
type Budget struct {
	link.Meter

	mu sync.Mutex
	// chosen is the plan that the user named, and assumed the one that a join suggested.
	chosen, assumed *Plan
	// earned is when everything spent so far will have been earned.
	earned   time.Time
	lastUsed time.Time // on the wall clock, which runs during sleep
	// The server last objected at objected, which left the rate divided by 2^halvings.
	objected time.Time
	halvings int
}

// SetPlan names the plan, whatever the server says.
func (b *Budget) SetPlan(plan Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.chosen = &plan
}

func (b *Budget) assume(plan Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.assumed = &plan
}

func (b *Budget) currentPlan() Plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.planLocked()
}

func (b *Budget) planLocked() Plan {
	switch {
	case b.chosen != nil:
		return *b.chosen
	case b.assumed != nil:
		return *b.assumed
	}
	return freePlan
}

// dropSavings forgoes a burst, because the server may have restarted and so have a new counter.
func (b *Budget) dropSavings() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.earned = later(b.earned, time.Now().Add(-firstSaving))
}

// slowDown pauses and halves the rate, because the server says that the project is
// over its quota. Others may be using it too.
func (b *Budget) slowDown() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.objected) < objectionPause {
		return
	}
	b.halvings = min(b.halvingsLocked(now)+1, maxHalvings)
	b.objected = now
	b.earned = now.Add(objectionPause)
}

func (b *Budget) halvingsLocked(now time.Time) int {
	recovered := int(now.Sub(b.objected) / recovery)
	return max(b.halvings-recovered, 0)
}

// priceLocked returns how long it takes to earn the messages.
func (b *Budget) priceLocked(messages int, now time.Time) time.Duration {
	rate := b.planLocked().Rate
	halvings := b.halvingsLocked(now)
	if rate == 0 && halvings == 0 {
		return 0
	}
	if rate == 0 {
		rate = freePlan.Rate
	}
	seconds := float64(messages<<halvings) / (share * float64(rate))
	return time.Duration(seconds * float64(time.Second))
}

// spendLocked returns when the spender's turn is.
func (b *Budget) spendLocked(price time.Duration, now time.Time) time.Time {
	if price == 0 {
		return now
	}
	saving := maxSaving
	if now.Round(0).Sub(b.lastUsed) > counterLife {
		saving = firstSaving
	}
	turn := later(b.earned, now.Add(-saving))
	b.earned = turn.Add(price)
	b.lastUsed = now.Round(0)
	return turn
}

// account is one session's use of a budget. It is a [link.Budget], whose costs are in messages.
type account struct {
	*Budget
	// daemonEarned is when all that its daemon has sent will have been earned. The budget's mutex guards it.
	daemonEarned time.Time
}

// Cost counts a broadcast, and a delivery to every other subscriber.
func (a *account) Cost(peers int) int { return 1 + max(peers, 1) }

func (a *account) Limited() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.planLocked().Rate > 0 || !a.objected.IsZero()
}

func (a *account) Wait(ctx context.Context, messages int) {
	for ctx.Err() == nil {
		asked := time.Now()
		a.mu.Lock()
		turn := a.spendLocked(a.priceLocked(messages, asked), asked)
		a.mu.Unlock()
		if !turn.After(asked) {
			return
		}
		select {
		case <-time.After(turn.Sub(asked)):
		case <-ctx.Done():
		}
		// An objection voids the turns that were given out before it.
		a.mu.Lock()
		void := a.objected.After(asked)
		a.mu.Unlock()
		if !void {
			return
		}
	}
}

// Charge lets a daemon that ignores its pace run up a debt of a minute at most, after which Supabase has forgotten
// its messages. Otherwise a short flood would stall every other session for hours.
func (a *account) Charge(messages int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if a.daemonEarned.Sub(now) >= maxDebt {
		return
	}
	price := a.priceLocked(messages, now)
	a.daemonEarned = later(a.daemonEarned, now).Add(price)
	a.spendLocked(price, now)
}

// Pace lets a daemon send unasked once for each round of the clients that are waiting.
func (a *account) Pace(messages int) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	price := a.priceLocked(messages, now)
	if price == 0 {
		return 0
	}
	return max(price, a.earned.Sub(now))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
