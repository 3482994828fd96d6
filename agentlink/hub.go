package agentlink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/towline-dev/towline/internal/wire/direct"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

// Hub holds many sessions. Those of one project share sockets, a hundred to
// each, and take turns at the project's message quota, which their daemons'
// output counts against too. A project is forgotten two minutes after its last
// client has closed. A hub is safe for concurrent use.
type Hub struct {
	settings settings
	// solitary means that the hub ends with its one client.
	solitary bool
	acceptor direct.Acceptor

	mu       sync.Mutex
	closed   bool
	projects map[projectKey]*project
	clients  map[*remote]*Client
	// evictedUsage is the traffic of the projects that have been evicted.
	evictedUsage Usage
	evicting     sync.WaitGroup
}

// NewHub returns a hub whose clients start from options.
func NewHub(options ...Option) *Hub {
	return &Hub{
		settings: settings{}.with(options),
		projects: map[projectKey]*project{},
		clients:  map[*remote]*Client{},
	}
}

// Connect is [Connect] within the hub.
func (h *Hub) Connect(ctx context.Context, pairing string, options ...Option) (*Client, error) {
	client, err := h.Open(pairing, options...)
	if err != nil {
		return nil, err
	}
	if err := client.transport.(*remote).waitOnline(ctx, h.settings.with(options).wait); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// Open returns a client at once, whether or not its daemon is online. The client
// connects when the daemon appears, and costs no messages until then.
func (h *Hub) Open(text string, options ...Option) (*Client, error) {
	s := h.settings.with(options)
	if s.shared.changes != h.settings.shared.changes {
		return nil, errors.New("WithPlan, WithRootCAs and WithDialer apply to a whole hub; give them to NewHub")
	}
	p, err := pairing.Parse(text)
	if err == nil && s.plain {
		p.Plain = true
		err = p.Validate()
	}
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	project, err := h.enterLocked(p)
	if err != nil {
		return nil, err
	}
	r, err := newRemote(h, project, p, s)
	if err != nil {
		h.leaveLocked(project)
		return nil, err
	}
	h.clients[r] = newClient(r)
	return h.clients[r], nil
}

// remove forgets a client that has closed.
func (h *Hub) remove(r *remote) {
	h.mu.Lock()
	delete(h.clients, r)
	h.leaveLocked(r.project)
	h.mu.Unlock()
	if h.solitary {
		h.Close()
	}
}

// Usage returns the traffic of all the clients that the hub has had.
func (h *Hub) Usage() (total Usage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	total = h.evictedUsage
	for _, p := range h.projects {
		total.add(p.budget.Usage())
	}
	return total
}

// Close closes every client and socket.
func (h *Hub) Close() error {
	h.mu.Lock()
	h.closed = true
	clients := slices.Collect(maps.Values(h.clients))
	projects := slices.Collect(maps.Values(h.projects))
	for _, p := range projects {
		p.keep()
	}
	h.mu.Unlock()
	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(func() { client.Close() })
	}
	all.Wait()
	for _, p := range projects {
		p.sockets.Close()
	}
	h.evicting.Wait()
	return nil
}
