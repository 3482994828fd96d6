package faultyrelay

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// Faults says how deliveries are mistreated. Joins and
// heartbeats are spared, and the quota counts as if nothing went wrong.
type Faults struct {
	Seed uint64
	// The chances, from 0 to 1, that a delivery is lost, made twice, or held
	// back so that later ones pass it.
	Drop, Repeat, Reorder float64
	// HoldBack is the longest that Reorder holds one. Zero means 20 ms.
	HoldBack time.Duration
	// Delay is added to every delivery, so a round trip gains twice as much.
	Delay time.Duration
	// Filter sees each delivery first, one at a time, and drops it by returning
	// false. It must not keep payload.
	Filter func(channel, event string, payload []byte) bool
}

// faultLine applies one set of faults.
type faultLine struct {
	Faults

	mu     sync.Mutex
	random *rand.Rand
	held   []heldDelivery // by due time, then by arrival
}

type heldDelivery struct {
	due     time.Time
	to      *connection
	message message
}

func (f *faultLine) deliver(to *connection, m message, frame phoenix.Frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Filter != nil {
		event, payload := frame.Broadcast()
		if !f.Filter(strings.TrimPrefix(frame.Topic, phoenix.TopicPrefix), event, payload) {
			return
		}
	}
	if f.random.Float64() < f.Drop {
		return
	}
	f.scheduleLocked(to, m)
	if f.random.Float64() < f.Repeat {
		f.scheduleLocked(to, m)
	}
}

func (f *faultLine) scheduleLocked(to *connection, m message) {
	delay := f.Delay
	if f.random.Float64() < f.Reorder {
		delay += 1 + time.Duration(f.random.Int64N(int64(cmp.Or(f.HoldBack, 20*time.Millisecond))))
	}
	if delay == 0 {
		to.send(m)
		return
	}
	due := time.Now().Add(delay)
	place := sort.Search(len(f.held), func(i int) bool { return f.held[i].due.After(due) })
	f.held = slices.Insert(f.held, place, heldDelivery{due, to, m})
	time.AfterFunc(delay, f.release) // timers may fire in any order; the queue keeps it
}

func (f *faultLine) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.held) > 0 && !f.held[0].due.After(time.Now()) {
		f.held[0].to.send(f.held[0].message)
		f.held[0], f.held = heldDelivery{}, f.held[1:]
	}
}
