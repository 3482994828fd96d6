package agentlink

import (
	"errors"
	"time"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// projectMemory is how long a hub keeps a project that has no clients. The server counts its messages for a
// minute, and the budget can be a minute in debt.
const projectMemory = 2 * time.Minute

type projectKey struct{ url, key string }

// project is what a hub's clients on one Realtime project share.
type project struct {
	key     projectKey
	sockets *realtime.Client
	budget  channel.Budget

	// The hub's mutex guards these.
	clients  int
	eviction *time.Timer // set while there are no clients
}

// enterLocked counts one more client of the pairing's project, which it adds if need be.
func (h *Hub) enterLocked(p pairing.Pairing) (*project, error) {
	key := projectKey{p.URL, p.Key}
	if h.projects[key] == nil {
		added, err := newProject(key, h.settings)
		if err != nil {
			return nil, err
		}
		h.projects[key] = added
	}
	entered := h.projects[key]
	entered.clients++
	entered.keep()
	return entered, nil
}

func newProject(key projectKey, s settings) (*project, error) {
	plan := s.shared.plan
	if plan != nil && (plan.MessagesPerSecond < 0 || plan.MaxPayload < 0) {
		return nil, errors.New("a plan's limits cannot be negative; zero means no limit")
	}
	config := realtime.Config{URL: key.url, Key: key.key, RootCAs: s.shared.rootCAs, Dial: s.shared.dial}
	sockets, err := realtime.NewClient(config)
	if err != nil {
		return nil, err
	}
	p := &project{key: key, sockets: sockets}
	if plan != nil {
		p.budget.SetPlan(channel.Plan{Rate: plan.MessagesPerSecond, Payload: plan.MaxPayload})
	}
	return p, nil
}

// keep calls off the project's eviction.
func (p *project) keep() {
	if p.eviction != nil {
		p.eviction.Stop()
		p.eviction = nil
	}
}

// leaveLocked counts one client less. Pairings may come from a service's users, so a project without clients
// is evicted as soon as its budget no longer matters.
func (h *Hub) leaveLocked(p *project) {
	p.clients--
	if p.clients > 0 || h.closed {
		return
	}
	if p.budget.Usage().Broadcasts == 0 {
		h.evictLocked(p)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(projectMemory, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if p.eviction == timer {
			h.evictLocked(p)
		}
	})
	p.eviction = timer
}

func (h *Hub) evictLocked(p *project) {
	delete(h.projects, p.key)
	h.evictedUsage.add(p.budget.Usage())
	// The last socket may still be saying goodbye, which must not hold up the hub.
	h.evicting.Go(p.sockets.Close)
}

func (u *Usage) add(more link.Usage) {
	u.Broadcasts += more.Broadcasts
	u.Messages += more.Messages
	u.Bytes += more.Bytes
}
