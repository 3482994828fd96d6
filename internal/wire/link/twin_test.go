package link

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// air is a broadcast channel in memory, which can lose, repeat, reorder and crawl.
type air struct {
	mu        sync.Mutex
	random    *rand.Rand
	listeners []*antenna
	// chance is that of a loss, of a repeat and of a hold-up, each.
	chance float64
	// rate is each sender's bytes a second, with no bound on its queue. Zero is no limit.
	rate  int
	tap   func(realtime.Message)
	bytes int
}

type antenna struct {
	air      *air
	endpoint Endpoint
	free     time.Time // when its queue will be empty
}

func (a *air) join(endpoint Endpoint, binary bool) {
	a.mu.Lock()
	joined := &antenna{air: a, endpoint: endpoint}
	a.listeners = append(a.listeners, joined)
	a.mu.Unlock()
	endpoint.Up(joined, binary)
}

func (a *air) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (n *antenna) Send(_ context.Context, event string, payload []byte) error {
	n.broadcast(realtime.Message{Event: event, Payload: payload, Binary: true})
	return nil
}

func (n *antenna) SendJSON(_ context.Context, event string, payload []byte) error {
	n.broadcast(realtime.Message{Event: event, Payload: payload})
	return nil
}

func (n *antenna) broadcast(m realtime.Message) {
	a := n.air
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes += len(m.Payload); a.tap != nil {
		a.tap(clone(m))
	}
	n.free = later(n.free, time.Now()).Add(time.Microsecond)
	if a.rate > 0 {
		n.free = n.free.Add(time.Duration(len(m.Payload)) * time.Second / time.Duration(a.rate))
	}
	for _, to := range a.listeners {
		for first := true; to != n && (first || a.random.Float64() < a.chance); first = false {
			delay := time.Until(n.free) + 5*time.Millisecond
			if a.random.Float64() < a.chance {
				delay += time.Duration(a.random.IntN(50)) * time.Millisecond
			}
			if copied := clone(m); a.random.Float64() >= a.chance {
				time.AfterFunc(delay, func() { to.endpoint.Receive(copied) })
			}
		}
	}
}

func clone(m realtime.Message) realtime.Message {
	m.Payload = bytes.Clone(m.Payload)
	return m
}

var testIdentity = Identity{Topic: "sandbox:test", Secret: [32]byte{1, 2, 3}}

// rig is an air with servers that echo, and clients.
type rig struct {
	*testing.T
	air
	served atomic.Int32
}

func simulate(t *testing.T, seed uint64, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // for what is still in the air
		test(&rig{T: t, air: air{random: rand.New(rand.NewPCG(seed, 0))}})
	})
}

func (r *rig) server() *Server {
	return r.serverWith(func(_ context.Context, request []byte, _ Stamp) Message {
		r.served.Add(1)
		return Message{Head: []byte("re:"), Body: request}
	})
}

func (r *rig) serverWith(handler Handler) *Server {
	s := NewServer(ServerConfig{Identity: testIdentity, Mark: func() Mark { return Mark{1, 1} }, Handler: handler})
	r.Cleanup(s.Close)
	r.join(s, true)
	return s
}

func (r *rig) client(plan Plan, binary bool) *Client {
	budget := new(Budget)
	budget.SetPlan(plan)
	c := NewClient(ClientConfig{Identity: testIdentity, Budget: budget})
	r.Cleanup(c.Close)
	r.join(c, binary)
	return c
}

// echo makes a call, checks its result and returns how long it took.
func (r *rig) echo(c *Client, request []byte) time.Duration {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
	defer cancel()
	start, split := time.Now(), len(request)/3
	result, _, err := c.Call(ctx, Message{request[:split], request[split:]})
	if err != nil || !bytes.Equal(result, append([]byte("re:"), request...)) {
		r.Errorf("a call of %d bytes got %d bytes and %v", len(request), len(result), err)
	}
	return time.Since(start)
}

func randomBytes(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}
