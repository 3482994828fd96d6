package gateway

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/towline-dev/towline/protocol"
)

// limits bounds each user's requests a second, and those in flight.
type limits struct {
	rate, inFlight int
	shared         *sharedRate

	mu     sync.Mutex
	users  map[string]*usage
	pruned time.Time
}

type usage struct {
	pace     *rate.Limiter
	inFlight int
}

// enter admits a request, which must then call leave. An urgent one has twice the room.
func (l *limits) enter(user string, urgent bool) (leave func(), err error) {
	// This replica's own count comes first, so that a flood does not reach Redis.
	leave, err = l.enterHere(user, urgent)
	if err != nil {
		return nil, err
	}
	if !l.shared.allow(user, l.rate) {
		leave()
		return nil, l.tooFast()
	}
	return leave, nil
}

func (l *limits) tooFast() error {
	return protocol.Errorf(protocol.Busy, "the user may send %d requests a second; nothing ran, so try again", l.rate)
}

func (l *limits) enterHere(user string, urgent bool) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pruneLocked()
	u := l.users[user]
	if u == nil {
		u = &usage{pace: rate.NewLimiter(rate.Limit(l.rate), l.rate)}
		l.users[user] = u
	}
	counted := u.inFlight
	if urgent {
		counted -= l.inFlight
	}
	if counted >= l.inFlight {
		return nil, protocol.Errorf(protocol.Busy,
			"the user has %d requests in flight, which is the most; nothing ran, so try again", l.inFlight)
	}
	allowed := u.pace.Allow()
	if !allowed {
		return nil, l.tooFast()
	}
	u.inFlight++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		u.inFlight--
	}, nil
}

// pruneLocked forgets, once a minute, the users who have nothing in flight and
// their whole rate to spend. A new entry for them would be the same.
func (l *limits) pruneLocked() {
	if time.Since(l.pruned) < time.Minute {
		return
	}
	kept := map[string]*usage{}
	for user, u := range l.users {
		if u.inFlight > 0 || u.pace.Tokens() < float64(l.rate) {
			kept[user] = u
		}
	}
	l.users = kept
	l.pruned = time.Now()
}
