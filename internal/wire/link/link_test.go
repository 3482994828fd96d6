package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestCallsOfEverySizeCrossABadChannel(t *testing.T) {
	for seed := range uint64(3) {
		simulate(t, seed, func(r *rig) {
			r.chance = 0.2
			r.server()
			random := rand.New(rand.NewPCG(seed, 1))
			var all sync.WaitGroup
			for _, c := range []*Client{r.client(plan{Payload: MinPayload}, true), r.client(plan{
				Rate: 500, Payload: 50_000,
			}, false)} {
				for i := range 40 {
					request := randomBytes(i, 1+random.IntN(1<<random.IntN(18)))
					if i%4 == 0 {
						request = bytes.Repeat(request[:1+len(request)/50], 100)
					}
					all.Go(func() { r.echo(c, request) })
				}
			}
			all.Wait()
		})
	}
}

func TestMoreCallsThanAConnectionHolds(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		r.server()
		c := r.client(plan{Payload: MinPayload}, false)
		var all sync.WaitGroup
		for i := range maxCalls + 200 {
			all.Go(func() { r.echo(c, fmt.Append(nil, i)) })
		}
		if all.Wait(); r.served.Load() != maxCalls+200 {
			r.Errorf("served %d calls", r.served.Load())
		}
	})
}

func TestLargestMessage(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		r.server()
		c := r.client(plan{}, true)
		r.echo(c, slices.Repeat(randomBytes(0, 1<<20+1), 32)[:maxMessage-len("re:")])
		if _, sent, err := c.Call(r.Context(), Message{Body: make([]byte, maxMessage+1)}); err == nil || sent {
			r.Errorf("an oversize call: sent %v, %v", sent, err)
		}
	})
}

func TestSlowLinkCarriesNothingTwiceAndKeepsSmallCallsQuick(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		const size = 4 << 20
		r.rate = 100_000
		r.server()
		c := r.client(free, true)
		var large sync.WaitGroup
		large.Go(func() { r.echo(c, randomBytes(0, size)) })
		// Each way takes over 40 seconds, and its first window takes 10.
		for _, pause := range []time.Duration{25, 10, 30, 10} {
			time.Sleep(pause * time.Second)
			if took := r.echo(c, []byte("small")); took > 2*time.Second {
				r.Errorf("a small call took %v", took)
			}
		}
		large.Wait()
		r.set(func() {
			if r.bytes > 2*size*101/100 {
				r.Errorf("moving %d bytes each way took %d", size, r.bytes)
			}
		})
	})
}

func TestOnlyTheCompressibleIsCompressed(t *testing.T) {
	text := bytes.Repeat([]byte("func main() {}\n"), 10_000)
	for _, c := range []struct {
		data []byte
		want bool
	}{{text, true}, {text[:2000], true}, {text[:100], false}, {randomBytes(0, 2000), false},
		{randomBytes(0, 1<<20), false}} {
		out := prepare(Message{c.data[:50], c.data[50:]}, true)
		back, err := expand(out.appendRange(nil, 0, out.Len()), out.compressed)
		if out.compressed != c.want || err != nil || !bytes.Equal(back, c.data) {
			t.Errorf("%d bytes: compressed %v, %v", len(c.data), out.compressed, err)
		}
	}
	if _, err := expand(encoder().EncodeAll(make([]byte, maxMessage+1), nil), true); err == nil {
		t.Error("a message expanded beyond the limit")
	}
}

// record makes a call while a third party listens, and returns what it heard.
func (r *rig) record(c *Client, request []byte) (heard [][]byte) {
	r.set(func() { r.tap = func(packet []byte) { heard = append(heard, packet) } })
	r.echo(c, request)
	r.set(func() { r.tap = nil })
	return heard
}

// inject gives an endpoint a packet as if a stranger had sent it on the endpoint's own path.
func inject(endpoint Endpoint, packet []byte) {
	endpoint.Receive(pathOf(endpoint), bytes.Clone(packet))
}

func pathOf(endpoint Endpoint) Path {
	if c, isClient := endpoint.(*Client); isClient {
		return c.currentPath()
	}
	s := endpoint.(*Server)
	s.mu.Lock()
	defer s.mu.Unlock()
	for path := range s.up {
		return path
	}
	return new(antenna)
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestThirdPartyReadsNothingAndRunsNothing(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		s, c := r.server(), r.client(plan{}, true)
		heard := r.record(c, []byte("cat /workspace/canary"))
		if len(heard) < 5 || bytes.Contains(bytes.Join(heard, nil), []byte("canary")) {
			r.Fatalf("heard %q", heard)
		}
		tamper := func(s *Server) {
			for _, packet := range heard {
				for _, to := range []Endpoint{s, c} {
					inject(to, packet)
					for i := range packet {
						altered := bytes.Clone(packet)
						altered[i] ^= 1 << (i % 8)
						inject(to, altered)
						inject(to, packet[:i])
					}
					for kind := range byte(kindAnnounce + 2) {
						inject(to, append([]byte{version, kind}, packet[2:]...))
					}
				}
				time.Sleep(time.Second)
			}
		}
		tamper(s)
		r.echo(c, []byte("the link still works"))
		s.Close()
		restarted := r.server()
		tamper(restarted)
		r.echo(c, []byte("and after a restart"))
		if served := r.served.Load(); served != 3 {
			r.Errorf("3 calls were made, and %d served", served)
		}
	})
}

func TestFloodGrowsNoMemoryAndDisplacesNoClient(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		s, c := r.server(), r.client(plan{}, true)
		heard := r.record(c, []byte("before"))
		sealed := heard[len(heard)-2]
		// Real hellos, as if recorded over the session's whole life.
		hellos := make([][]byte, 3*maxPending)
		for i := range hellos {
			hellos[i], _, _ = (&attempt{id: connID(randomBytes(i, 8))}).hello(testIdentity)
		}
		before, answers := heapInUse(), 0
		r.set(func() { r.tap = func([]byte) { answers++ } })
		for i := range 10_000 {
			forged := slices.Concat(sealed[:sealedHeader], hellos[0], hellos[0], hellos[0])
			binary.BigEndian.PutUint64(forged[packetHeader:], uint64(i)<<20)
			inject(s, forged)
			binary.BigEndian.PutUint64(forged[2:], uint64(i))
			inject(s, forged)
			if forged[1] = kindHello; i%10 == 0 {
				inject(s, forged)
				inject(s, hellos[i/10%len(hellos)])
				time.Sleep(10 * time.Millisecond)
			}
		}
		if grown := heapInUse() - before; grown > 1<<20 {
			r.Errorf("memory grew by %d bytes", grown)
		}
		r.set(func() {
			if answers > 250 {
				r.Errorf("10 seconds of flood drew %d answers", answers)
			}
		})
		if again := r.record(c, []byte("after")); len(again) != 2 || r.served.Load() != 2 {
			r.Errorf("the next call took %d broadcasts, and %d were served", len(again), r.served.Load())
		}
		runtime.KeepAlive(hellos)
	})
}

func TestForgedRefusalsDoNotStopAHandshake(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		r.server()
		path := &antenna{plan: free, binary: true}
		c := NewClient(testIdentity, path)
		defer c.Close()
		r.set(func() {
			r.tap = func(hello []byte) {
				if hello[1] == kindHello {
					for _, kind := range []byte{kindRefused, kindRefused, kindWelcome} {
						go inject(c, append([]byte{version, kind}, hello[2:]...))
					}
				}
			}
		})
		r.join(path, c)
		r.echo(c, []byte("call"))
	})
}

func TestDisplacedClientConnectsAgain(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		s, first := r.server(), r.client(plan{}, true)
		r.echo(first, []byte("first"))
		for range maxPeers {
			r.echo(r.client(plan{}, true), []byte("other"))
		}
		r.echo(first, []byte("again"))
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.peers) != maxPeers {
			r.Errorf("the server keeps %d peers", len(s.peers))
		}
	})
}

func TestVanishedClientLeavesNoLargeResult(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		s, c := r.server(), r.client(plan{}, true)
		r.echo(c, randomBytes(0, 2*maxKept))
		time.Sleep(2 * quiet)
		s.mu.Lock()
		for _, p := range s.peers {
			if _, results := p.holding(); results > maxKept {
				r.Errorf("%d bytes are kept", results)
			}
		}
		s.mu.Unlock()
		r.echo(c, []byte("back"))
	})
}

func TestCallSaysWhetherItWasSent(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		c := r.client(plan{}, true)
		try := func() bool {
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			_, sent, err := c.Call(ctx, Message{Head: []byte("x")})
			if err != context.DeadlineExceeded {
				r.Errorf("got %v", err)
			}
			return sent
		}
		early := try()
		s := r.server()
		r.echo(c, []byte("x"))
		s.Down(pathOf(s), nil)
		if late := try(); early || !late {
			r.Errorf("sent before a connection: %v; after: %v", early, late)
		}
	})
}

func TestReplayWindowAcceptsEachNonceOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var w replayWindow
	seen := map[uint64]bool{0: true}
	for range 20_000 {
		nonce := max(w.highest+uint64(random.IntN(170)), 100) - 100
		want := !seen[nonce] && nonce+64 > w.highest
		if w.fresh(nonce) != want {
			t.Fatalf("nonce %d under %d: fresh is %v", nonce, w.highest, !want)
		}
		if want {
			w.accept(nonce)
			seen[nonce] = true
		}
	}
}

func TestCallsMoveBetweenPathsAndRunOnce(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		r.rate = 1 << 20
		s, c := r.server(), r.client(plan{}, true)
		first, second := c.currentPath(), &antenna{binary: true}
		other := &air{random: rand.New(rand.NewPCG(0, 0)), rate: 1 << 20}
		other.join(&antenna{binary: true}, s)

		var call sync.WaitGroup
		call.Go(func() { r.echo(c, randomBytes(0, 8<<20)) })
		time.Sleep(3 * time.Second)
		before := connectionOf(c)
		listeners := r.cut()
		other.join(second, c)
		time.Sleep(8 * time.Second)
		other.cut()
		r.set(func() { r.listeners = listeners })
		c.Up(first)
		c.Down(second, ErrNoAnswer)
		call.Wait()
		if connectionOf(c) != before {
			r.Error("moving took a new handshake")
		}
		other.set(func() {
			if other.bytes < 4<<20 || r.served.Load() != 1 {
				r.Errorf("the second path carried %d bytes, and the call ran %d times", other.bytes, r.served.Load())
			}
		})
	})
}

func connectionOf(c *Client) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}
