package link

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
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
	tap   func(packet []byte)
	bytes int
}

// plan is what a test's path allows. Zero is no limit.
type plan struct{ Rate, Payload int }

var free = plan{Rate: 100, Payload: 255_744}

// antenna is one endpoint's [Path] through the air, and its [Budget].
type antenna struct {
	Meter
	plan
	air      *air
	endpoint Endpoint
	binary   bool
	free     time.Time // when its queue will be empty
}

func (a *air) join(n *antenna, endpoint Endpoint) {
	a.mu.Lock()
	n.air, n.endpoint = a, endpoint
	a.listeners = append(a.listeners, n)
	a.mu.Unlock()
	endpoint.Up(n)
}

// cut stops all deliveries, and returns who was listening.
func (a *air) cut() (listeners []*antenna) {
	a.set(func() { listeners, a.listeners = a.listeners, nil })
	return listeners
}

func (a *air) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (n *antenna) Traits() Traits {
	return Traits{Binary: n.binary, Compress: true, Payload: cmp.Or(n.Payload, 1<<20+32<<10)}
}

func (n *antenna) MaxPacket(payload int, binary bool) int {
	if binary {
		return payload
	}
	return payload / 4 * 3
}

func (n *antenna) Budget() Budget     { return n }
func (n *antenna) Cost(peers int) int { return 1 + max(peers, 1) }
func (n *antenna) Limited() bool      { return n.Rate > 0 }
func (n *antenna) Charge(int)         {}

func (n *antenna) Wait(_ context.Context, cost int) { time.Sleep(n.Pace(cost)) }

func (n *antenna) Pace(cost int) time.Duration {
	if n.Rate == 0 {
		return 0
	}
	return time.Duration(cost) * time.Second / time.Duration(n.Rate)
}

func (n *antenna) Send(_ context.Context, packet []byte, _ bool) error {
	a := n.air
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += len(packet)
	if a.tap != nil {
		a.tap(bytes.Clone(packet))
	}
	n.free = later(n.free, time.Now()).Add(time.Microsecond)
	if a.rate > 0 {
		n.free = n.free.Add(time.Duration(len(packet)) * time.Second / time.Duration(a.rate))
	}
	for _, to := range a.listeners {
		for first := true; to != n && (first || a.random.Float64() < a.chance); first = false {
			delay := time.Until(n.free) + 5*time.Millisecond
			if a.random.Float64() < a.chance {
				delay += time.Duration(a.random.IntN(50)) * time.Millisecond
			}
			if copied := bytes.Clone(packet); a.random.Float64() >= a.chance {
				time.AfterFunc(delay, func() { to.endpoint.Receive(to, copied) })
			}
		}
	}
	return nil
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
	r.join(&antenna{binary: true}, s)
	return s
}

func (r *rig) client(limits plan, binary bool) *Client {
	path := &antenna{plan: limits, binary: binary}
	c := NewClient(testIdentity, path)
	r.Cleanup(c.Close)
	r.join(path, c)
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
