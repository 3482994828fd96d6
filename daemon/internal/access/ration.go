//go:build linux

package access

import (
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

// An agent that may ask without end can wear its owner down.
const (
	maxWaiting = 3
	// maxAsked is how many questions fit in one period. What the owner denied is not asked again for as long.
	maxAsked = 10
	period   = 10 * time.Minute
)

// Ration bounds an agent's questions. Its zero value is ready, and it is safe for concurrent use.
type Ration struct {
	mu    sync.Mutex
	asked []*question
}

type question struct {
	want session.Grant
	// time is when it was asked, and then when it ended.
	time            time.Time
	waiting, denied bool
}

// Take returns an error if the owner may not be asked for this now. Otherwise the caller calls
// ended, once they have answered or the question has been withdrawn.
func (r *Ration) Take(want session.Grant) (ended func(denied bool), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = slices.DeleteFunc(r.asked, func(q *question) bool { return !q.waiting && time.Since(q.time) >= period })
	waiting := 0
	for _, q := range r.asked {
		if q.want == want && q.denied {
			return nil, protocol.Errorf(protocol.Denied, "the owner has just denied this, and was not asked again")
		}
		if q.want == want && q.waiting {
			return nil, protocol.Errorf(protocol.Busy, "the owner is being asked for this already")
		}
		if q.waiting {
			waiting++
		}
	}
	if waiting >= maxWaiting || len(r.asked) >= maxAsked {
		return nil, protocol.Errorf(protocol.Busy, "the owner was not asked: up to %d requests for access may wait, "+
			"and %d be made in %.0f minutes; tell the user what you need", maxWaiting, maxAsked, period.Minutes())
	}
	q := &question{want: want, time: time.Now(), waiting: true}
	r.asked = append(r.asked, q)
	return func(denied bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		q.time, q.waiting, q.denied = time.Now(), false, denied
	}, nil
}
