package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/direct"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

// The ways in which a direct path breaks.
const (
	cut         = iota + 1 // both ends hear of it
	losesUp                // the daemon's bytes vanish
	losesDown              // the server's bytes vanish
	stopsTaking            // the server's writes block
)

// wire is the daemon's end of a direct path, which can be broken.
type wire struct {
	net.Conn
	fault  atomic.Int32
	closed chan struct{}
	close  func()
}

func (c *wire) Write(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	if c.fault.Load() == losesUp {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *wire) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		fault := c.fault.Load()
		if fault == stopsTaking {
			<-c.closed
			return 0, net.ErrClosed
		}
		if err != nil || fault != losesDown {
			return n, err
		}
	}
}

func (c *wire) Close() error {
	c.close()
	return c.Conn.Close()
}

// directWorld is a world whose daemon dials the servers that it is offered.
type directWorld struct {
	*world
	dialer *direct.Dialer
	daemon *daemon
	moves  atomic.Int32

	mu      sync.Mutex
	servers map[string]*memnet.Network // by address
	wires   []*wire
	dials   []time.Time
}

func simulateDirect(t *testing.T, config relay.Config, test func(w *directWorld)) {
	simulate(t, config, func(base *world) {
		w := &directWorld{world: base, servers: map[string]*memnet.Network{}}
		w.dialer = &direct.Dialer{
			Mode:    func() direct.Mode { return direct.Any },
			Connect: w.dialServer,
			OnChange: func(change direct.Change) {
				if change.InUse {
					w.moves.Add(1)
				}
			},
		}
		w.relay.SetFaults(faultyrelay.Faults{Delay: 20 * time.Millisecond})
		w.restartDaemon()
		test(w)
	})
}

func (w *directWorld) restartDaemon() {
	w.daemon = w.startSession(w.pairing, w.dir, dispatch.Options{}, dispatch.ListenOptions{DialDirect: w.dialer.Dial})
}

func (w *directWorld) dialServer(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dials = append(w.dials, time.Now())
	server := w.servers[address]
	w.mu.Unlock()
	if server == nil {
		return nil, errors.New("connection refused")
	}
	conn, err := server.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c := &wire{Conn: conn, closed: make(chan struct{})}
	c.close = sync.OnceFunc(func() { close(c.closed) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wires = append(w.wires, c)
	return c, nil
}

// breakAll breaks the paths that are open. Later ones work.
func (w *directWorld) breakAll(fault int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.wires {
		c.fault.Store(int32(fault))
		if fault == cut {
			c.Close()
		}
	}
	w.wires = nil
}

// replica starts an agent's server on a port of its own, and connects it.
func (w *directWorld) replica(port int) *agentlink.Client {
	address := fmt.Sprint("127.0.0.1:", port)
	hub := agentlink.NewHub(w.dial(), agentlink.WithDirectURL("ws://"+address))
	network := memnet.New()
	listener := network.Listen()
	server := &http.Server{Handler: hub.DirectHandler()}
	go func() { _ = server.Serve(listener) }()
	w.Cleanup(func() {
		hub.Close()
		server.Close()
	})
	w.mu.Lock()
	w.servers[address] = network
	w.mu.Unlock()
	return must(hub.Connect(w.within(time.Hour), w.pairing.Encode()))
}

// wantPaths lets things settle, and checks the ports of the paths in use.
func (w *directWorld) wantPaths(ports ...int) {
	w.Helper()
	time.Sleep(3 * time.Second)
	var want []string
	for _, port := range ports {
		want = append(want, fmt.Sprint("ws://127.0.0.1:", port))
	}
	got := w.dialer.InUse()
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.Fatalf("the paths in use are %v, want %v", got, want)
	}
}

func TestDirectCallsCostNoBroadcasts(t *testing.T) {
	simulateDirect(t, relay.Config{Quota: relay.Free}, func(w *directWorld) {
		w.work.file = noise(4 << 20)
		clients := []*agentlink.Client{w.replica(1), w.replica(2)}
		w.wantPaths(1, 2)
		before, usage := w.relay.Stats().Broadcasts, clients[0].Usage().Broadcasts
		inParallel(8, 400, func(i int) { w.run(clients[i%2], fmt.Sprint(i), 0) })
		w.transfer(clients[0])
		w.run(clients[1], "a long one", 120)
		time.Sleep(10 * time.Minute)
		w.run(clients[0], "after idling", 0)
		if spent := w.relay.Stats().Broadcasts - before; spent != 0 || clients[0].Usage().Broadcasts != usage {
			w.Errorf("the relay counts %d broadcasts, and the client %+v", spent, clients[0].Usage())
		}
		clients[0].Close()
		w.wantPaths(2)
	})
}

func TestRequestsRunOnceWhileTheDirectPathBreaks(t *testing.T) {
	const requests, seed = 4000 / shrink, 1
	simulateDirect(t, relay.Config{}, func(w *directWorld) {
		clients := []*agentlink.Client{w.replica(1), w.replica(2)}
		w.relay.SetFaults(badNetwork)
		var done atomic.Bool
		var saboteur sync.WaitGroup
		saboteur.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for !done.Load() {
				time.Sleep(time.Duration(random.IntN(60_000)) * time.Millisecond)
				w.breakAll(cut + random.IntN(4))
				if random.IntN(4) == 0 {
					w.relay.Cut()
				}
			}
		})
		inParallel(8, requests, func(i int) {
			seconds := rand.New(rand.NewPCG(seed, uint64(i))).Float64() * 4 * shrink
			w.run(clients[i%2], fmt.Sprint("request ", i), seconds)
		})
		done.Store(true)
		saboteur.Wait()
		w.daemon.stop()
		for i := range requests {
			if runs := w.work.count(fmt.Sprint("request ", i)); runs != 1 {
				w.Errorf("request %d ran %d times", i, runs)
			}
		}
		if moves := w.moves.Load(); moves < 20 {
			w.Errorf("calls moved to a direct path only %d times", moves)
		}
		w.Logf("%d moves; %+v", w.moves.Load(), w.relay.Stats())
	})
}

func TestCallsMoveBackWhenTheDirectPathBreaks(t *testing.T) {
	simulateDirect(t, relay.Config{Quota: relay.Pro}, func(w *directWorld) {
		w.work.file = noise(4 << 20)
		client := w.replica(1)
		for _, fault := range []int{cut, losesUp, losesDown, stopsTaking} {
			w.wantPaths(1)
			w.breakAll(fault)
			patience := 4 * time.Second
			if fault == stopsTaking {
				patience = 7 * time.Second // a pipe has no buffer, so even the question waits out its write
			}
			_, err := client.Do(w.within(patience), command(fmt.Sprint("after fault ", fault), 0))
			if err != nil {
				w.Errorf("after fault %d: %v", fault, err)
			}
			time.Sleep(time.Minute)
			w.wantPaths(1)
			time.AfterFunc(5*time.Millisecond, func() { w.breakAll(fault) })
			w.transfer(client)
			time.Sleep(time.Minute)
		}
		if moves := w.moves.Load(); moves != 9 {
			w.Errorf("calls moved to a direct path %d times, want once and after each of 8 faults", moves)
		}
	})
}

func TestTheDirectPathOutlastsTheRelay(t *testing.T) {
	simulateDirect(t, relay.Config{}, func(w *directWorld) {
		client := w.replica(1)
		w.wantPaths(1)
		w.relay.Close()
		time.Sleep(time.Minute)
		if client.State() != agentlink.Online {
			w.Errorf("the client is %s", client.State())
		}
		w.run(client, "with no relay", 0)
		w.breakAll(cut)
		synctest.Wait()
		if client.State() != agentlink.Offline {
			w.Errorf("with neither path the client is %s", client.State())
		}
	})
}

func TestTheDirectPathEndsWithItsDaemonOrSecret(t *testing.T) {
	simulateDirect(t, relay.Config{}, func(w *directWorld) {
		client := w.replica(1)
		w.wantPaths(1)
		time.AfterFunc(time.Second, w.daemon.stop)
		_, err := client.Do(w.within(time.Minute), command("cut short", 30))
		if !errors.Is(err, protocol.Interrupted) {
			w.Errorf("at a stop the call got %v", err)
		}
		w.wantPaths()
		if client.State() != agentlink.Offline {
			w.Errorf("after the daemon's last frame the client is %s", client.State())
		}
		w.restartDaemon()
		w.wantPaths(1)

		time.AfterFunc(time.Second, func() { _ = w.daemon.listener.SetSecret(pairing.Secret{1}) })
		_, err = client.Do(w.within(time.Minute), command("revoked", 30))
		if !errors.Is(err, agentlink.ErrWrongSecret) {
			w.Errorf("at a revocation the call got %v", err)
		}
		w.wantPaths()
	})
}

func TestAFailingOfferIsDialledRarely(t *testing.T) {
	simulateDirect(t, relay.Config{}, func(w *directWorld) {
		hub := agentlink.NewHub(w.dial(), agentlink.WithDirectURL("ws://127.0.0.1:1"))
		defer hub.Close()
		client := must(hub.Connect(w.within(time.Hour), w.pairing.Encode()))
		for i := range 200 {
			w.run(client, fmt.Sprint(i), 3)
		}
		time.Sleep(time.Hour)
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.dials) < 2 || len(w.dials) > 14 {
			w.Fatalf("the daemon dialled %d times", len(w.dials))
		}
		// The agent sees when its next offer is dialled, which must not tell a refusal from silence.
		if gap := w.dials[1].Sub(w.dials[0]); gap < 10*time.Second {
			w.Errorf("the second dial came %v after one that failed at once", gap)
		}
	})
}
