package relay

import (
	"fmt"
	"slices"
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
	Free = Quota{
		Connections: 200, MessagesPerSecond: 100, JoinsPerSecond: 100, PresencePerSecond: 20, MaxPayload: 256_500,
	}
	Pro = Quota{
		Connections: 500, MessagesPerSecond: 500, JoinsPerSecond: 500, PresencePerSecond: 50, MaxPayload: 3_000_500,
	}
	Team = Quota{
		Connections: 10_000, MessagesPerSecond: 2500, JoinsPerSecond: 2500, PresencePerSecond: 1000,
		MaxPayload: 3_000_500,
	}
)

// ParseQuota returns the quota called none, free, pro or team.
func ParseQuota(name string) (Quota, error) {
	quota, known := map[string]Quota{"none": {}, "free": Free, "pro": Pro, "team": Team}[name]
	if !known {
		return Quota{}, fmt.Errorf("unknown quota %q; choose none, free, pro or team", name)
	}
	return quota, nil
}

// Supabase measures a push in Erlang's term format. These are the bytes which that adds to each form of broadcast,
// as measured against the server; for text, with a payload of one string.
const (
	rawOverhead  = 26
	jsonOverhead = 24
	textOverhead = 22
)

func (q Quota) exceededBy(push phoenix.Frame) bool {
	overhead := jsonOverhead
	if push.Raw {
		overhead = rawOverhead
	} else if push.Kind == phoenix.Text {
		overhead = textOverhead
	}
	return q.MaxPayload > 0 && len(push.Payload)+len(push.Name)+overhead > q.MaxPayload
}

const (
	bucketWidth = 5 * time.Second
	bucketCount = 12
	idleCheck   = 5 * time.Minute
)

// meter measures a rate as Supabase does. Every 5 seconds it averages its last 12 buckets. A new meter starts
// with one empty bucket, so a burst trips it sooner. Every 5 minutes it is dropped if all its buckets are empty.
type meter struct {
	closed          []int // nil until the meter starts
	open            int
	started, opened time.Time
}

func (m *meter) add(n int) {
	now := time.Now()
	for m.closed != nil && now.Sub(m.opened) >= bucketWidth {
		m.closeBucket()
	}
	if m.closed == nil {
		*m = meter{closed: []int{0}, started: now, opened: now}
	}
	m.open += n
}

func (m *meter) closeBucket() {
	m.closed = append(m.closed, m.open)
	m.closed = m.closed[max(len(m.closed)-bucketCount, 0):]
	m.open = 0
	m.opened = m.opened.Add(bucketWidth)
	if m.opened.Sub(m.started)%idleCheck == 0 && slices.Max(m.closed) == 0 {
		m.closed = nil
	}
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
