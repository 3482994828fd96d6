package channel

import (
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Plan is what a Realtime project allows.
type Plan struct {
	// Rate is in messages a second, counted as Supabase does. Zero means no limit.
	Rate int
	// Payload bounds a broadcast, in bytes. Zero means no limit.
	Payload int
}

// freePlan is Supabase's free plan, which is assumed of a server that names none.
var freePlan = Plan{Rate: 100, Payload: 256_000}

// planOf returns the plan that a joined channel's server has named, or the free one.
func planOf(state realtime.State) Plan {
	if !state.Quota.Known {
		return freePlan
	}
	return Plan{Rate: state.Quota.MessagesPerSecond, Payload: state.Quota.MaxPayload}
}

// room returns the largest payload to send. More than a mebibyte of content
// and its header would only delay the calls behind it.
func (p Plan) room() int {
	const most, envelope = 1<<20 + 32<<10, 256
	if p.Payload == 0 {
		return most
	}
	return min(max(p.Payload-envelope, link.MinPayload), most)
}

// shrinkPause makes the objections that arrive together count as one.
const shrinkPause = 500 * time.Millisecond

// payloadCap is a limit on a broadcast's size that falls when the server objects.
type payloadCap struct {
	mu     sync.Mutex
	limit  int // zero until the first objection
	used   int // what apply last returned
	shrunk time.Time
}

// apply returns payload, or less if the server has objected to that size.
func (c *payloadCap) apply(payload int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit > 0 {
		payload = min(payload, c.limit)
	}
	c.used = payload
	return payload
}

// shrink lowers the limit to the free plan's, and from there by halves.
func (c *payloadCap) shrink() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.shrunk) > shrinkPause {
		c.limit = min(max(c.used/2, link.MinPayload), freePlan.room())
		c.shrunk = time.Now()
	}
}
