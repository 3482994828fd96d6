package link

import (
	"sync/atomic"
	"time"
)

// Usage counts traffic in both directions.
type Usage struct {
	Broadcasts int64 // packets
	// Messages is what they cost; see [Budget.Cost].
	Messages int64
	Bytes    int64
	// RoundTrip is zero if unknown.
	RoundTrip time.Duration
}

// Meter adds up a Usage. It is safe for concurrent use.
type Meter struct{ broadcasts, messages, bytes, roundTrip atomic.Int64 }

// Count adds one packet, unless it cost nothing, as on a direct path.
func (m *Meter) Count(messages, bytes int) {
	if messages == 0 {
		return
	}
	m.broadcasts.Add(1)
	m.messages.Add(int64(messages))
	m.bytes.Add(int64(bytes))
}

// Usage returns the totals.
func (m *Meter) Usage() Usage {
	return Usage{m.broadcasts.Load(), m.messages.Load(), m.bytes.Load(), time.Duration(m.roundTrip.Load())}
}
