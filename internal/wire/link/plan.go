package link

import (
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Plan is what a Realtime project allows.
type Plan struct {
	// Rate is in messages a second, counted as Supabase does. Zero means no limit.
	Rate int
	// Payload bounds a broadcast, in bytes. Zero means no limit.
	Payload int
}

// Free is Supabase's free plan, which is assumed of a server that names none.
var Free = Plan{Rate: 100, Payload: 256_000}

// Room returns the largest payload to send. More than a mebibyte of content
// and its header would only delay the calls behind it.
func (p Plan) Room() int {
	const most, envelope = 1<<20 + 32<<10, 256
	if p.Payload == 0 {
		return most
	}
	return min(max(p.Payload-envelope, minPacket), most)
}

// PlanOf returns the plan that a joined channel's server has named, or Free.
func PlanOf(state realtime.State) Plan {
	if !state.Quota.Known {
		return Free
	}
	return Plan{Rate: state.Quota.MessagesPerSecond, Payload: state.Quota.MaxPayload}
}

// The events of plain mode, whose payloads are the protocol's JSON.
const (
	PlainRequest = "request"
	PlainResult  = "result"
)

// PlainRoom returns the largest JSON message to send. A server without binary
// frames measures it after parsing, when it can be larger.
func (p Plan) PlainRoom(binary bool) int {
	if binary {
		return p.Room()
	}
	return p.Room() / 4 * 3
}

// Usage counts traffic in both directions.
type Usage struct {
	Broadcasts int64
	// Messages estimates the server's count: each broadcast, and each delivery of it.
	Messages int64
	Bytes    int64
	// RoundTrip is zero if unknown.
	RoundTrip time.Duration
}

// Meter adds up a Usage. It is safe for concurrent use.
type Meter struct{ broadcasts, messages, bytes, roundTrip atomic.Int64 }

// Count adds one broadcast.
func (m *Meter) Count(messages, bytes int) {
	m.broadcasts.Add(1)
	m.messages.Add(int64(messages))
	m.bytes.Add(int64(bytes))
}

// Usage returns the totals.
func (m *Meter) Usage() Usage {
	return Usage{m.broadcasts.Load(), m.messages.Load(), m.bytes.Load(), time.Duration(m.roundTrip.Load())}
}
