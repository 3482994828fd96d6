package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// maxHops ends a chase after a session that keeps moving, or after room that is always taken.
const maxHops = 4

var errMoving = protocol.Errorf(protocol.Unavailable, "the session is moving between replicas; try again")

// Trip is one request's way through a cluster. When the request belongs on another
// replica, the fleet notes that here and fails it, and its server passes it on.
// A nil Trip goes nowhere.
type Trip struct {
	// Via names the replicas that have passed the request on.
	Via []string

	mu      sync.Mutex
	next    store.Replica
	settled bool
	// found spares the request a second query.
	found     store.Place
	rollbacks []time.Time
	// refusal is why the fleet kept a request from a daemon. It must not pass for the daemon's answer.
	refusal error
}

type tripKey struct{}

// WithTrip returns a context for the request that makes the trip.
func WithTrip(ctx context.Context, trip *Trip) context.Context {
	return context.WithValue(ctx, tripKey{}, trip)
}

func tripOf(ctx context.Context) *Trip {
	trip, _ := ctx.Value(tripKey{}).(*Trip)
	return trip
}

func (t *Trip) with(do func()) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		do()
	}
}

// Next returns the replica to pass the request to, if there is one. Nothing of it has then run here.
func (t *Trip) Next() (next store.Replica, leaves bool) {
	t.with(func() { next = t.next })
	return next, next.ID != ""
}

// Settled reports whether the request has begun to run here, and so will go no further.
func (t *Trip) Settled() (settled bool) {
	t.with(func() { settled = t.settled })
	return settled
}

// Rollbacks returns the [store.Session.Rollbacks] of the session that the request used.
func (t *Trip) Rollbacks() (rollbacks []time.Time) {
	t.with(func() { rollbacks = t.rollbacks })
	return rollbacks
}

// settle must come before a request has any effect, or reads a stream.
func (t *Trip) settle(rollbacks []time.Time) (err error) {
	t.with(func() {
		if t.next.ID != "" {
			err = errMoving
			return
		}
		t.settled, t.rollbacks = true, rollbacks
	})
	return err
}

func (t *Trip) refuse(why error) { t.with(func() { t.refusal = why }) }

func (t *Trip) takeRefusal() (why error) {
	t.with(func() { why, t.refusal = t.refusal, nil })
	return why
}

// leaveFor sends the request to another replica, if it can still go.
func (t *Trip) leaveFor(next store.Replica) {
	t.with(func() {
		if !t.settled && len(t.Via) < maxHops {
			t.next = next
		}
	})
}
