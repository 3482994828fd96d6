package link

import (
	"context"
	"sync"
	"time"
)

// The server trips when its average over a minute reaches the plan's rate, but a
// new counter averages over as little as five seconds. So a budget starts nearly
// empty, and saves up for bursts as the counter ages.
const (
	share       = 0.8 // of the plan's rate
	firstSaving = 400 * time.Millisecond
	maxSaving   = 8 * time.Second
	counterLife = time.Minute // the server may drop a counter that has been idle for this long
	maxDebt     = time.Minute

	objectionPause = 5 * time.Second
	recovery       = 5 * time.Minute // for the rate to double again
	maxSlowdown    = 16
)

// Budget spends one project's messages for all the clients that share it. Each
// waits its turn to send, and pays for what its server sends too.
// The zero value assumes the free plan. It is safe for concurrent use.
type Budget struct {
	Meter

	mu    sync.Mutex
	plan  Plan
	known bool
	// next is when everything spent so far will have been earned.
	next, used time.Time
	// The server last objected at objected, which left the rate divided by 2^halvings.
	objected time.Time
	halvings int
}

// SetPlan replaces the plan.
func (b *Budget) SetPlan(plan Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.plan, b.known = plan, true
}

// Restart gives up what has been saved, because the server may have restarted and so have a new counter.
func (b *Budget) Restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next = later(b.next, time.Now().Add(-firstSaving))
}

// Plan returns the plan.
func (b *Budget) Plan() Plan {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.planLocked()
}

// free reports whether sending never has to wait: there is no rate, and the server has not objected.
func (b *Budget) free() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.planLocked().Rate == 0 && b.objected.IsZero()
}

func (b *Budget) planLocked() Plan {
	if !b.known {
		return Free
	}
	return b.plan
}

func (b *Budget) halvingsLocked(now time.Time) int {
	return max(b.halvings-int(now.Sub(b.objected)/recovery), 0)
}

// priceLocked returns how long it takes to earn the messages.
func (b *Budget) priceLocked(messages int, now time.Time) time.Duration {
	rate, halvings := b.planLocked().Rate, b.halvingsLocked(now)
	if rate == 0 && halvings == 0 {
		return 0
	}
	if rate == 0 {
		rate = Free.Rate
	}
	return time.Duration(float64(messages<<halvings) / (share * float64(rate)) * float64(time.Second))
}

// Account holds what one client's server has cost. The budget's mutex guards it.
type Account struct{ earned time.Time }

// Charge spends messages that a client's server has sent. Supabase forgets them
// after a minute, so a server that ignores its pace can run up no greater debt:
// otherwise a short flood would stall every other session for hours.
func (b *Budget) Charge(account *Account, messages int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if price := b.priceLocked(messages, now); account.earned.Sub(now) < maxDebt {
		account.earned = later(account.earned, now).Add(price)
		b.spendLocked(price, now)
	}
}

// spendLocked returns when the spender's turn is.
func (b *Budget) spendLocked(price time.Duration, now time.Time) time.Time {
	if price == 0 {
		return now
	}
	saving := maxSaving
	if now.Round(0).Sub(b.used) > counterLife {
		saving = firstSaving
	}
	turn := later(b.next, now.Add(-saving))
	b.next, b.used = turn.Add(price), now.Round(0)
	return turn
}

// Wait spends messages, and waits for the spender's turn or the end of ctx.
func (b *Budget) Wait(ctx context.Context, messages int) {
	for asked := time.Now(); ctx.Err() == nil; asked = time.Now() {
		b.mu.Lock()
		wait := b.spendLocked(b.priceLocked(messages, asked), asked).Sub(asked)
		b.mu.Unlock()
		if wait <= 0 {
			return
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		b.mu.Lock()
		overtaken := b.objected.After(asked)
		b.mu.Unlock()
		if !overtaken {
			return
		}
	}
}

// pace returns how often one server may send unasked: once for each round of
// the clients that are waiting.
func (b *Budget) pace(messages int) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	price := b.priceLocked(messages, now)
	if price == 0 {
		return 0
	}
	return max(price, b.next.Sub(now))
}

// Object pauses and halves the rate, because the server says that the project is
// over its quota. Others may be using it too.
func (b *Budget) Object() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.objected) < objectionPause {
		return
	}
	if b.halvings = b.halvingsLocked(now); 1<<b.halvings < maxSlowdown {
		b.halvings++
	}
	b.objected, b.next = now, now.Add(objectionPause)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
