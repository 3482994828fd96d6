package realtime_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func TestIdleChannelsStayJoinedAndSendNoBroadcast(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Free}, func(w *world) {
		a, b := w.pair()
		pass(time.Hour)
		if stats := w.relay.Stats(); stats.Accepted != 2 || stats.Joins != 2 || stats.Broadcasts != 0 {
			w.Errorf("stats %+v", stats)
		}
		w.expectDelivery(a, b)
	})
}

func TestHalfOpenSocketIsReplaced(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		a, b := w.pair()
		w.relay.SetSilent(true)
		pass(35 * time.Second)
		if err := a.State().Err; !errors.Is(err, realtime.ErrUnreachable) ||
			!strings.Contains(err.Error(), "heartbeats") {
			w.Fatalf("in the silence: %v", err)
		}
		pass(85 * time.Second)
		w.relay.SetSilent(false)
		pass(25 * time.Second)
		w.expectDelivery(a, b)
	})
}

func TestSleepIsNoticedAtTheNextTick(t *testing.T) {
	var slept atomic.Int64
	realtime.SetWallClock(t, func() time.Time { return time.Now().Add(time.Duration(slept.Load())) })
	simulate(t, relay.Config{}, func(w *world) {
		a, b := w.pair()
		pass(0)
		w.relay.SetSilent(true) // the sockets die while the machine sleeps
		w.relay.SetSilent(false)
		slept.Store(int64(time.Hour))
		pass(6 * time.Second)
		w.expectDelivery(a, b)
	})
}

func TestChannelClosedWhileTheSocketLives(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		a, b := w.pair()
		w.relay.CloseChannels("Restarting \x1b[2J")
		pass(time.Second)
		w.expectDelivery(a, b)
		states := a.states.all()
		if len(states) != 3 || !strings.Contains(states[1].Err.Error(), `"Restarting \x1b[2J"`) ||
			w.relay.Stats().Accepted != 2 {
			w.Errorf("states %+v with %+v", states, w.relay.Stats())
		}
	})
}

func TestCloseOfAnEarlierJoinIsIgnored(t *testing.T) {
	for _, textOnly := range []bool{false, true} {
		simulate(t, relay.Config{TextOnly: textOnly, SlowRefusals: true}, func(w *world) {
			client := w.client()
			first := joined(w, client, room)
			// A refusal stops the socket, so the first join's close comes after the second is sent.
			join(w, client, realtime.ChannelConfig{Name: "refused", Private: true})
			pass(time.Second)
			first.Close()
			second := joined(w, client, room)
			pass(time.Minute)
			if states := second.states.all(); len(states) != 1 {
				w.Errorf("states %+v", states)
			}
		})
	}
}

func TestRestartOfTheRelayWithBackoff(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		var dials record[time.Time]
		config := w.config()
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.add(time.Now())
			return w.network.Dial(ctx, network, address)
		}
		client := newClient(w, config)
		a, b := joined(w, client, room), joined(w, w.client(), room)
		for i := range 50 {
			joined(w, client, realtime.ChannelConfig{Name: fmt.Sprint(i)})
		}
		must(w, w.relay.Close())
		pass(10 * time.Minute)
		if err := a.Send(w.Context(), "e", nil); !errors.Is(err, realtime.ErrNotJoined) {
			w.Errorf("a send while down: %v", err)
		}
		times, waits := dials.all(), map[time.Duration]bool{}
		for i := 1; i < len(times); i++ {
			waits[times[i].Sub(times[i-1])] = true
		}
		if len(times) < 60 || len(times) > 130 || len(waits) < 50 {
			w.Errorf("%d dials with %d different waits", len(times), len(waits))
		}
		w.start(relay.Config{Key: w.relay.Key()})
		pass(10 * time.Second)
		w.expectDelivery(a, b)
	})
}

func TestSlowRefusalsDoNotKeepStallingOtherChannels(t *testing.T) {
	simulate(t, relay.Config{SlowRefusals: true}, func(w *world) {
		client := w.client()
		a, b := joined(w, client, room), joined(w, w.client(), room)
		var refused []*peer
		for i := range 5 { // the last waits longer than a join's deadline
			refused = append(refused, join(w, client, realtime.ChannelConfig{Name: fmt.Sprint(i), Private: true}))
		}
		pass(26 * time.Second)
		for range 100 {
			w.expectDelivery(a, b)
			pass(time.Second)
		}
		for _, p := range refused {
			for _, state := range p.states.all() {
				if !errors.Is(state.Err, realtime.ErrUnauthorized) {
					w.Fatalf("a join that waited for its turn: %+v", state)
				}
			}
		}
	})
}

func TestFullQueueHoldsASenderButNotForEver(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		var stuck atomic.Bool
		config := w.config()
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := w.network.Dial(ctx, network, address)
			return newStickyConn(conn, &stuck), err
		}
		a := joined(w, newClient(w, config), room)
		stuck.Store(true)
		must(w, a.Send(w.Context(), "e", make([]byte, 300_000)))
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if err := a.Send(ctx, "e", nil); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("with a deadline: %v", err)
		}
		if err := a.Send(w.Context(), "e", nil); !errors.Is(err, realtime.ErrNotJoined) {
			w.Errorf("without one: %v", err)
		}
	})
}

// stickyConn blocks its writes once stuck is set, until it is closed.
type stickyConn struct {
	net.Conn
	stuck *atomic.Bool
	open  context.Context
	close context.CancelFunc
}

func newStickyConn(conn net.Conn, stuck *atomic.Bool) net.Conn {
	open, cancel := context.WithCancel(context.Background())
	return stickyConn{conn, stuck, open, cancel}
}

func (c stickyConn) Write(p []byte) (int, error) {
	if c.stuck.Load() {
		<-c.open.Done()
	}
	return c.Conn.Write(p)
}

func (c stickyConn) Close() error {
	defer c.close()
	return c.Conn.Close()
}

func TestSocketWhoseOwnTokenExpiredIsReplaced(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		a, b := w.pair()
		w.relay.ExpireSockets()
		pass(time.Second)
		w.expectDelivery(a, b)
		for _, state := range a.states.all() {
			if errors.Is(state.Err, realtime.ErrUnauthorized) {
				w.Errorf("the expiry was reported as a refusal, at which callers give up: %v", state.Err)
			}
		}
	})
}
