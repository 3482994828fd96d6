package relay

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/wire"
)

// Faults makes a relay mistreat deliveries, for tests and benchmarks. Joins and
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

// SetFaults replaces the faults. Deliveries already held back still arrive.
func (r *Relay) SetFaults(faults Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = &faultLine{Faults: faults, random: rand.New(rand.NewPCG(faults.Seed, 0))}
}

// Cut drops every connection without a goodbye.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.sockets {
		s.Abort()
	}
}

// SetSilent makes the relay answer nothing and close nothing. A connection that
// meets the silence stays half open for good; after it, new ones work.
func (r *Relay) SetSilent(silent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silent = silent
	for s := range r.sockets {
		s.deaf.CompareAndSwap(false, silent)
	}
}

// CloseChannels ends every channel with a system message, and keeps the sockets.
func (r *Relay) CloseChannels(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.membersLocked() {
		m.shutDownLocked(message)
	}
}

// faultLine applies one set of faults.
type faultLine struct {
	Faults

	mu     sync.Mutex
	random *rand.Rand
	held   []heldDelivery // by due time, then by arrival
}

type heldDelivery struct {
	due  time.Time
	to   *member
	push wire.Frame
}

func (f *faultLine) deliver(to *member, push wire.Frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Filter != nil {
		if event, payload := push.Broadcast(); !f.Filter(to.name(), event, payload) {
			return
		}
	}
	if f.random.Float64() < f.Drop {
		return
	}
	f.scheduleLocked(to, push)
	if f.random.Float64() < f.Repeat {
		f.scheduleLocked(to, push)
	}
}

func (f *faultLine) scheduleLocked(to *member, push wire.Frame) {
	delay := f.Delay
	if f.random.Float64() < f.Reorder {
		delay += 1 + time.Duration(f.random.Int64N(int64(cmp.Or(f.HoldBack, 20*time.Millisecond))))
	}
	if delay == 0 {
		to.deliver(push)
		return
	}
	push.Payload, push.Metadata = bytes.Clone(push.Payload), nil
	due := time.Now().Add(delay)
	place := sort.Search(len(f.held), func(i int) bool { return f.held[i].due.After(due) })
	f.held = slices.Insert(f.held, place, heldDelivery{due, to, push})
	time.AfterFunc(delay, f.release) // timers may fire in any order; the queue keeps it
}

func (f *faultLine) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.held) > 0 && !f.held[0].due.After(time.Now()) {
		f.held[0].to.deliver(f.held[0].push)
		f.held[0], f.held = heldDelivery{}, f.held[1:]
	}
}
