package dispatch_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

var badNetwork = faultyrelay.Faults{Seed: 7, Drop: 0.2, Repeat: 0.2, Reorder: 0.2, Delay: 5 * time.Millisecond}

// crash does to the daemon what kill -9 would: it says nothing more, and the
// next one finds the journal as it was at that moment.
func (w *world) crash(d *daemon) *daemon {
	d.sockets.Close()
	// Its handlers go on until the copy is made, so it must come when all are asleep.
	synctest.Wait()
	copied := filepath.Join(w.TempDir(), "journal")
	if err := os.CopyFS(copied, os.DirFS(w.dir)); err != nil {
		w.Error(err)
	}
	d.stop()
	w.dir = copied
	return w.startDaemon()
}

func TestTenThousandRequestsRunOnce(t *testing.T) {
	const requests, cuts, seed = 10_000 / shrink, 100 / shrink, 1
	for _, crashEvery := range []int{0, 10} {
		t.Run(fmt.Sprintf("crashEvery=%d", crashEvery), func(t *testing.T) {
			simulate(t, relay.Config{}, func(w *world) {
				d, clients := w.startDaemon(), []*agentlink.Client{w.connect(), w.connect()}
				w.relay.SetFaults(badNetwork)
				due := make(chan struct{}, cuts)
				var saboteur sync.WaitGroup
				saboteur.Go(func() {
					for cut := 1; cut <= cuts; cut++ {
						if <-due; crashEvery > 0 && cut%crashEvery == 0 {
							d = w.crash(d)
						}
						w.relay.Cut()
					}
				})
				var interrupted atomic.Int32
				ctx := w.within(24 * time.Hour)
				inParallel(64, requests, func(i int) {
					if i%(requests/cuts) == 0 {
						due <- struct{}{}
					}
					cmd := fmt.Sprint("request ", i)
					result, err := clients[i%2].Do(ctx,
						command(cmd, float64(rand.New(rand.NewPCG(seed, uint64(i))).IntN(4))/10))
					switch runs := w.work.count(cmd); {
					case crashEvery > 0 && errors.Is(err, protocol.Interrupted):
						interrupted.Add(1)
					case err != nil || string(result.Stdout) != "ran "+cmd || runs != 1:
						w.Errorf("%s ran %d times and got %+v, %v", cmd, runs, result, err)
					}
				})
				saboteur.Wait()
				time.Sleep(5 * time.Minute)
				d.stop()
				for cmd, runs := range w.work.runs {
					if runs != 1 {
						w.Errorf("%s ran %d times", cmd, runs)
					}
				}
				if n := interrupted.Load(); crashEvery > 0 && (n == 0 || n > 64*cuts/10) {
					w.Errorf("%d requests were interrupted; only those running at a crash should be", n)
				}
				w.Logf("%d interrupted; %+v", interrupted.Load(), w.relay.Stats())
			})
		})
	}
}

// transfer moves the handler's file down and up again in pipelined ranges.
func (w *world) transfer(client *agentlink.Client) {
	const chunk, window = 1 << 20, 4
	original, ctx := bytes.Clone(w.work.file), w.within(24*time.Hour)
	part := func(i int) []byte { return original[i*chunk:][:chunk] }
	start := time.Now()
	inParallel(window, len(original)/chunk, func(i int) {
		result, err := client.Do(ctx, &protocol.Request{
			Type: protocol.OpRead, Path: "f", Offset: int64(i * chunk), Length: chunk,
		})
		if err != nil || !bytes.Equal(result.Content, part(i)) {
			w.Errorf("range %d came down wrong: %v", i, err)
		}
	})
	down := time.Since(start)
	clear(w.work.file)
	inParallel(window, len(original)/chunk, func(i int) {
		if _, err := client.Do(ctx, &protocol.Request{
			Type: protocol.OpUpload, Upload: "u", Offset: int64(i * chunk), Content: part(i),
		}); err != nil {
			w.Error(err)
		}
	})
	if !bytes.Equal(w.work.file, original) {
		w.Error("the file went up wrong")
	}
	w.Logf("%d MiB, in simulated time: down %v, up %v", len(original)>>20, down, time.Since(start)-down)
}

// keepBusy has each client make calls one after another. stop returns how many
// each made, and the longest that one took.
func (w *world) keepBusy(clients []*agentlink.Client) (stop func() (calls []int, slowest time.Duration)) {
	var stopped atomic.Bool
	var all sync.WaitGroup
	calls, longest := make([]int, len(clients)), make([]time.Duration, len(clients))
	for i, client := range clients {
		all.Go(func() {
			for ; !stopped.Load() && !w.Failed(); calls[i]++ {
				start := time.Now()
				if _, err := client.Do(w.Context(), &protocol.Request{Type: protocol.OpHello}); err != nil {
					w.Error(err)
				}
				longest[i] = max(longest[i], time.Since(start))
			}
		})
	}
	return func() ([]int, time.Duration) {
		stopped.Store(true)
		all.Wait()
		return calls, slices.Max(longest)
	}
}

func (w *world) wantWithinQuota() {
	w.Helper()
	if stats := w.relay.Stats(); stats.RateCloses != 0 || stats.Oversize != 0 || stats.Joins != stats.Channels {
		w.Errorf("the relay objected: %+v", stats)
	}
}

func TestLargeFileStaysInsideTheFreePlan(t *testing.T) {
	for name, config := range map[string]relay.Config{
		"announced": {Quota: relay.Free},
		"assumed":   {Quota: relay.Free, HideQuota: true, TextOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, config, func(w *world) {
				if w.work.file = noise(50 / shrink << 20); config.TextOnly {
					w.work.file = w.work.file[:1<<20]
				}
				w.relay.SetFaults(faultyrelay.Faults{Delay: 10 * time.Millisecond})
				w.startDaemon()
				client := w.connect()
				stop := w.keepBusy(slices.Repeat([]*agentlink.Client{client}, 8))
				w.transfer(client)
				time.Sleep(70 * time.Second / shrink) // past the server's whole average
				calls, slowest := stop()
				w.wantWithinQuota()
				if slowest > time.Second {
					w.Errorf("a small call waited %v", slowest)
				}
				stats, usage := w.relay.Stats(), client.Usage()
				if billed := int64(stats.Broadcasts + stats.Deliveries); billed-usage.Messages > 2 ||
					usage.Messages > billed {
					w.Errorf("the client counts %d messages, and the relay %d", usage.Messages, billed)
				}
				w.Logf("calls %v, slowest %v, %+v", calls, slowest, stats)
			})
		})
	}
}

func TestTwoHundredBusySessionsShareTheProPlan(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Pro, HideQuota: true}, func(w *world) {
		w.work.file = noise(50 / shrink << 20)
		w.relay.SetFaults(faultyrelay.Faults{Delay: 10 * time.Millisecond})
		hub := agentlink.NewHub(w.dial(), agentlink.WithPlan(agentlink.ProPlan))
		defer hub.Close()
		// One dispatcher stands in for all the daemons, each with its own socket.
		d := w.startDaemon()
		clients := make([]*agentlink.Client, 200/shrink)
		inParallel(len(clients), len(clients), func(i int) {
			p := w.mint()
			w.Cleanup(must(d.Listen(w.sockets(), p, dispatch.ListenOptions{})).Close)
			clients[i] = must(hub.Connect(w.within(time.Hour), p.Encode()))
		})
		if sockets := w.relay.Stats().Sockets; sockets != 1+len(clients)+(len(clients)+99)/100 {
			w.Errorf("the hub holds %d sockets", sockets-1-len(clients))
		}
		stop := w.keepBusy(clients)
		w.transfer(clients[0])
		calls, slowest := stop()
		w.wantWithinQuota()
		if least, most := slices.Min(calls[1:]), slices.Max(calls[1:]); least < most*3/4 {
			w.Errorf("the sessions made from %d to %d calls", least, most)
		}
		w.Logf("calls %v..., slowest %v, %+v, %+v", calls[:4], slowest, w.relay.Stats(), hub.Usage())
	})
}

func TestClientSlowsDownWhenTheServerObjects(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Free, HideQuota: true}, func(w *world) {
		w.work.file = noise(1 << 20)
		w.relay.SetFaults(faultyrelay.Faults{Delay: 2 * time.Millisecond})
		w.startDaemon()
		client := w.connect(agentlink.WithPlan(agentlink.ProPlan))
		w.transfer(client)
		stop := w.keepBusy([]*agentlink.Client{client})
		time.Sleep(3 * time.Minute)
		before := w.relay.Stats()
		time.Sleep(2 * time.Minute)
		calls, slowest := stop()
		after := w.relay.Stats()
		if before.Oversize == 0 || before.RateCloses == 0 {
			w.Errorf("the relay never objected: %+v", before)
		}
		if after.RateCloses != before.RateCloses || after.Broadcasts-before.Broadcasts < 1000 {
			w.Errorf("the client has not settled: from %+v to %+v", before, after)
		}
		w.Logf("calls %v, slowest %v, %+v", calls, slowest, after)
	})
}

func TestLargeMessagesCrossABadNetwork(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Free}, func(w *world) {
		w.work.file = noise(4 << 20)
		w.startDaemon()
		client := w.connect()
		w.relay.SetFaults(badNetwork)
		time.AfterFunc(time.Second, w.relay.Cut)
		w.transfer(client)
	})
}

func TestConcurrentCallsShareBroadcasts(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Free}, func(w *world) {
		w.startDaemon()
		client := w.connect()
		before := w.relay.Stats().Broadcasts
		inParallel(200, 200, func(i int) { w.run(client, fmt.Sprint(i), float64(i)/1000) })
		if spent := w.relay.Stats().Broadcasts - before; spent > 20 {
			w.Errorf("200 calls cost %d broadcasts", spent)
		}
	})
}
