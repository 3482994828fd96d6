package relay

import (
	"fmt"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// Quota holds a project's limits. A zero field is no limit.
type Quota struct {
	Connections int
	// Rates are averages over the last minute. A broadcast counts as one
	// message, and so does each delivery of it.
	MessagesPerSecond, JoinsPerSecond, PresencePerSecond int
	// MaxPayload is in bytes, of which a binary broadcast's name and framing take about 30.
	MaxPayload int
}

// The published quotas of Supabase's plans.
var (
	Free = Quota{Connections: 200, MessagesPerSecond: 100, JoinsPerSecond: 100, PresencePerSecond: 20, MaxPayload: 256_500}
	Pro  = Quota{Connections: 500, MessagesPerSecond: 500, JoinsPerSecond: 500, PresencePerSecond: 50, MaxPayload: 3_000_500}
	Team = Quota{Connections: 10_000, MessagesPerSecond: 2500, JoinsPerSecond: 2500, PresencePerSecond: 1000, MaxPayload: 3_000_500}
)

// ParseQuota returns the quota called none, free, pro or team.
func ParseQuota(name string) (Quota, error) {
	quota, known := map[string]Quota{"none": {}, "free": Free, "pro": Pro, "team": Team}[name]
	if !known {
		return Quota{}, fmt.Errorf("unknown quota %q; choose none, free, pro or team", name)
	}
	return quota, nil
}

// termOverhead is about what Erlang's term format, in which Supabase measures a
// push, adds to a binary broadcast or to the envelope of a text one.
const termOverhead = 26

func (q Quota) exceededBy(push phoenix.Frame) bool {
	return q.MaxPayload > 0 && len(push.Payload)+len(push.Name)+termOverhead > q.MaxPayload
}

const (
	bucketWidth = 5 * time.Second
	bucketCount = 12
	meterIdle   = 5 * time.Minute
)

// meter measures a rate as Supabase does. Every 5 seconds it averages its last
// 12 buckets. A new meter has fewer, so a burst trips it sooner.
type meter struct {
	closed  []int
	open    int
	opened  time.Time
	lastUse time.Time
}

func (m *meter) add(n int) {
	now := time.Now()
	if now.Sub(m.lastUse) >= meterIdle {
		*m = meter{opened: now}
	}
	m.lastUse = now
	for ; now.Sub(m.opened) >= bucketWidth; m.opened = m.opened.Add(bucketWidth) {
		m.closed = append(m.closed, m.open)
		m.closed, m.open = m.closed[max(len(m.closed)-bucketCount, 0):], 0
	}
	m.open += n
}

func (m *meter) over(perSecond int) bool {
	if perSecond == 0 {
		return false
	}
	m.add(0)
	total := 0
	for _, count := range m.closed {
		total += count
	}
	return total > 0 && total >= perSecond*len(m.closed)*int(bucketWidth/time.Second)
}
