package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

// everyWay runs a test sealed and plain, on both wire versions.
func everyWay(t *testing.T, test func(w *world)) {
	for _, plain := range []bool{false, true} {
		for _, text := range []bool{false, true} {
			t.Run(fmt.Sprintf("plain=%v,text=%v", plain, text), func(t *testing.T) {
				simulate(t, relay.Config{TextOnly: text}, func(w *world) {
					w.pairing.Plain = plain
					test(w)
				})
			})
		}
	}
}

func TestSmallCallCostsTwoBroadcastsAndIdlingNone(t *testing.T) {
	everyWay(t, func(w *world) {
		w.startDaemon()
		client := w.connect()
		for _, idle := range []time.Duration{0, time.Second, time.Minute, time.Hour} {
			before := w.relay.Stats().Broadcasts
			time.Sleep(idle)
			w.run(client, idle.String(), 0.2)
			if got := w.relay.Stats().Broadcasts - before; got != 2 {
				w.Errorf("idling for %v and calling cost %d broadcasts", idle, got)
			}
		}
	})
}

func TestFailureKeepsItsMeaning(t *testing.T) {
	everyWay(t, func(w *world) {
		w.startDaemon()
		client := w.connect()
		for _, c := range []struct {
			req  protocol.Request
			want error
		}{
			{protocol.Request{Type: protocol.OpStat, Path: "x"}, fs.ErrNotExist},
			{protocol.Request{Type: "fs.levitate"}, protocol.UnknownType},
			{protocol.Request{Type: protocol.OpRead}, protocol.BadRequest},
			{protocol.Request{
				Type: protocol.OpWrite, Path: "x", Content: make([]byte, protocol.MaxContent+1),
			}, protocol.TooLarge},
		} {
			c.req.ID = "mine"
			if result, err := client.Do(w.within(time.Minute), &c.req); !errors.Is(err, c.want) || result.ID != "mine" {
				w.Errorf("%s: got %+v, %v; want %v", c.req.Type, result, err, c.want)
			}
		}
	})
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		try := func(p pairing.Pairing, want error, advice string) {
			t.Helper()
			_, err := agentlink.Connect(w.within(time.Minute), p.Encode(), w.dial())
			if !errors.Is(err, want) || errors.Is(err, context.DeadlineExceeded) ||
				!strings.Contains(err.Error(), advice) {
				w.Errorf("got %v, want %v with %q", err, want, advice)
			}
		}
		try(w.pairing, agentlink.ErrOffline, "towline up")
		w.startDaemon()
		wrongSecret, wrongKey := w.pairing, w.pairing
		wrongSecret.Secret, wrongKey.Key = pairing.NewSecret(), "not-the-key-of-this-relay"
		try(wrongSecret, agentlink.ErrWrongSecret, "revoked")
		try(wrongKey, agentlink.ErrRefused, "key")
		w.relay.Close()
		try(w.pairing, agentlink.ErrUnreachable, "reach")
	})
}

func TestDaemonMayStartLate(t *testing.T) {
	everyWay(t, func(w *world) {
		hub := agentlink.NewHub(w.dial())
		defer hub.Close()
		client := must(hub.Open(w.pairing.Encode()))
		_, err := client.Do(w.within(time.Minute), command("abandoned", 0))
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, agentlink.ErrOffline) {
			w.Errorf("a call to no daemon ended with %v", err)
		}
		var all sync.WaitGroup
		all.Go(func() { w.run(client, "patient", 0) })
		all.Go(func() { w.connect(agentlink.WithWait()) })
		time.Sleep(20 * time.Minute)
		w.startDaemon()
		all.Wait()
		if w.work.count("patient") != 1 || w.work.count("abandoned") != 0 {
			w.Errorf("ran %v", w.work.runs)
		}
	})
}

func TestOpenClientWaitsForItsDaemonInSilence(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		hub := agentlink.NewHub(w.dial())
		defer hub.Close()
		client := must(hub.Open(w.pairing.Encode()))
		time.Sleep(time.Minute)
		before := w.relay.Stats().Broadcasts
		time.Sleep(time.Hour)
		if spent := w.relay.Stats().Broadcasts - before; spent != 0 || client.State() != agentlink.Offline {
			w.Errorf("waiting cost %d broadcasts, and the state is %v", spent, client.State())
		}
		w.startDaemon()
		if time.Sleep(time.Second); client.State() != agentlink.Online {
			w.Errorf("the state is %v after the daemon has started", client.State())
		}
	})
}

func TestCommandOutlivesOutages(t *testing.T) {
	outages := map[string]func(w *world){
		"cut":            func(w *world) { w.relay.Cut() },
		"channel closed": func(w *world) { w.relay.CloseChannels("Unknown Error on Channel") },
		"relay restart":  func(w *world) { w.relay.Close(); time.Sleep(time.Minute); w.startRelay() },
		"silence": func(w *world) {
			w.relay.SetSilent(true)
			time.Sleep(2 * time.Minute)
			w.relay.SetSilent(
				false)
		},
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(w *world) {
				w.startDaemon()
				client := w.connect()
				w.relay.SetFaults(faultyrelay.Faults{
					Seed: 1, Drop: 0.2, Repeat: 0.2, Reorder: 0.2, Delay: 10 * time.Millisecond,
				})
				var output []byte
				for i := 1; i <= 999 || (i <= 99999/shrink && !w.pairing.Plain); i++ {
					output = fmt.Appendln(output, i)
				}
				req := command("long", 30)
				req.Stdin = output
				var call sync.WaitGroup
				call.Go(func() {
					result, err := client.Do(w.within(time.Hour), req)
					if err != nil || string(result.Stdout) != "ran long"+string(output) {
						w.Errorf("the output is not whole: %v", err)
					}
				})
				for w.work.count("long") == 0 {
					time.Sleep(time.Second)
				}
				outage(w)
				call.Wait()
				if w.work.count("long") != 1 || w.work.cause("long") != nil {
					w.Errorf("ran %d times, and ended with %v", w.work.count("long"), w.work.cause("long"))
				}
			})
		})
	}
}

func TestStatesAreReported(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		var mu sync.Mutex
		var states []agentlink.State
		var peers []int
		d := w.startSession(w.pairing, w.dir, dispatch.Options{}, dispatch.ListenOptions{OnPeers: func(n int) {
			mu.Lock()
			defer mu.Unlock()
			peers = append(peers, n)
		}})
		client := w.connect(agentlink.WithStateFunc(func(state agentlink.State, why error) {
			mu.Lock()
			defer mu.Unlock()
			if states = append(states, state); (state == agentlink.Offline) != errors.Is(why, agentlink.ErrOffline) {
				w.Errorf("%v because %v", state, why)
			}
		}))
		other := w.connect()
		for _, step := range []func(){func() { other.Close() }, d.stop, func() { w.startDaemon() },
			func() { client.Close() }, func() {}} {
			time.Sleep(time.Second)
			step()
		}
		mu.Lock()
		defer mu.Unlock()
		if want := []agentlink.State{agentlink.Online, agentlink.Offline, agentlink.Online,
			agentlink.Closed}; !slices.Equal(states, want) {
			w.Errorf("states %v, want %v", states, want)
		}
		if len(peers) < 2 || !slices.Equal(peers[len(peers)-2:], []int{2, 1}) {
			w.Errorf("peers %v", peers)
		}
	})
}

func TestEndOfContextCancels(t *testing.T) {
	everyWay(t, func(w *world) {
		w.startDaemon()
		client := w.connect()
		start := time.Now()
		if _, err := client.Do(w.within(3*time.Second), command("slow", 100)); !errors.Is(err,
			context.DeadlineExceeded) || time.Since(start) != 3*time.Second {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
		time.AfterFunc(time.Second, func() { client.Close() })
		if _, err := client.Do(w.Context(), command("closed", 100)); err != agentlink.ErrClosed {
			w.Errorf("a call across Close ended with %v", err)
		}
		time.Sleep(time.Second)
		if w.work.cause("slow") != dispatch.ErrCanceled || w.work.cause("closed") != dispatch.ErrCanceled {
			w.Errorf("the handlers ended with %v", w.work.causes)
		}
	})
}

func TestRequestHeldOnTheWayDoesNotStartLate(t *testing.T) {
	for _, delay := range []time.Duration{3 * time.Second, 6 * time.Second, 30 * time.Minute} {
		simulate(t, relay.Config{}, func(w *world) {
			w.startDaemon()
			client := w.connect()
			// Only a deadline can stop a request that is held so briefly.
			ctx, cancel := context.WithCancel(w.Context())
			if time.AfterFunc(2*time.Second, cancel); delay < 5*time.Second {
				ctx = w.within(time.Second)
			}
			// Only the request gets through, so that no cancel can stop it.
			var seen atomic.Int32
			w.relay.SetFaults(faultyrelay.Faults{
				Delay: delay, Filter: func(string, string, []byte) bool { return seen.Add(1) == 1 },
			})
			if _, err := client.Do(ctx, command("late", 0)); err == nil {
				w.Error("the call worked")
			}
			if time.Sleep(delay + time.Minute); w.work.count("late") != 0 {
				w.Errorf("the request started %v after it was sent", delay)
			}
		})
	}
}

func TestRestartedAgentGetsTheStoredResult(t *testing.T) {
	everyWay(t, func(w *world) {
		do := func(scope, cmd string) error {
			d, client := w.startDaemon(), w.connect()
			defer d.stop()
			defer client.Close()
			result, err := client.Do(agentlink.WithRequestID(w.within(time.Minute), scope, "call_0"), command(cmd, 0))
			if err == nil && (string(result.Stdout) != "ran "+cmd || result.ID != "call_0") {
				w.Errorf("got %+v", result)
			}
			return err
		}
		if err := errors.Join(do("chat", "a"), do("chat", "a"), do("other", "b"), do("", "c"),
			do("", "c")); err != nil {
			w.Error(err)
		}
		if err := do("chat", "d"); !errors.Is(err, protocol.Conflict) {
			w.Errorf("another body under one id got %v", err)
		}
		if got := fmt.Sprint(w.work.runs); got != "map[a:1 b:1 c:2]" {
			w.Errorf("ran %s", got)
		}
	})
}

func TestStoppingInterruptsCommands(t *testing.T) {
	everyWay(t, func(w *world) {
		d, client := w.startDaemon(), w.connect()
		time.AfterFunc(time.Second/2, d.stop)
		if _, err := client.Do(w.within(time.Minute), command("slow", 100)); !errors.Is(err, protocol.Interrupted) {
			w.Errorf("got %v", err)
		}
		time.Sleep(time.Second)
		w.startDaemon()
		w.run(client, "next", 0)
	})
}

func TestRevokeCutsOffTheOldSecret(t *testing.T) {
	for _, heard := range []bool{true, false} {
		simulate(t, relay.Config{}, func(w *world) {
			d, client := w.startDaemon(), w.connect()
			w.pairing.Secret = pairing.NewSecret()
			time.AfterFunc(time.Second/2, func() {
				w.relay.SetFaults(faultyrelay.Faults{Filter: func(string, string, []byte) bool { return heard }})
				if err := d.listener.SetSecret(w.pairing.Secret); err != nil {
					w.Error(err)
				}
				time.Sleep(time.Millisecond)
				w.relay.SetFaults(faultyrelay.Faults{})
			})
			for _, cmd := range []string{"during", "after"} {
				if _, err := client.Do(w.within(time.Minute), command(cmd, 100)); !errors.Is(err,
					agentlink.ErrWrongSecret) {
					w.Errorf("%s: got %v", cmd, err)
				}
			}
			w.run(w.connect(), "new", 0.1)
			if w.work.cause("during") != dispatch.ErrCanceled || w.work.count("after") != 0 {
				w.Errorf("ran %v, ended %v", w.work.runs, w.work.causes)
			}
		})
	}
}

func TestMintWaitAndUnpair(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		text := must(agentlink.Mint(agentlink.PairingConfig{URL: w.relay.URL(), Key: w.relay.Key(), Session: "user-7"}))
		w.pairing = must(pairing.Parse(text))
		var unpaired atomic.Bool
		time.AfterFunc(10*time.Minute, func() {
			unpair := func() error { unpaired.Store(true); return nil }
			w.startSession(w.pairing, w.dir, dispatch.Options{OnUnpair: unpair}, dispatch.ListenOptions{})
		})
		client := w.connect(agentlink.WithWait())
		if err := client.Unpair(w.within(time.Minute)); err != nil || !unpaired.Load() ||
			client.Session() != "user-7" || client.State() != agentlink.Closed {
			w.Errorf("unpair: %v, %v, %q, %v", err, unpaired.Load(), client.Session(), client.State())
		}
	})
}

func TestAStrangersRefusalIsNotAnUnpairing(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		d := w.startDaemon()
		client := w.connect()
		d.stop()
		stranger := w.pairing
		stranger.Secret = pairing.NewSecret()
		w.startSession(stranger, w.TempDir(), dispatch.Options{}, dispatch.ListenOptions{})
		if err := client.Unpair(w.within(time.Minute)); !errors.Is(err, agentlink.ErrWrongSecret) {
			w.Errorf("unpair: %v", err)
		}
	})
}
