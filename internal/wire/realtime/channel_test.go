package realtime_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
	"github.com/towline-dev/towline/internal/wire/relay"
)

var room = realtime.ChannelConfig{Name: "room"}

func TestBroadcastsCrossTCPWholeAndInOrder(t *testing.T) {
	r := startRelay(t, relay.Config{})
	client := newClient(t, realtime.Config{URL: r.URL(), Key: r.Key()})
	a, b := joined(t, client, room), joined(t, client, room)

	random := rand.NewChaCha8([32]byte{})
	sizes := []int{0, 1, 4096, 4_999_000, 256_000, 3, phoenix.WriteBufferSize, 3_000_000, 1}
	var sent [][]byte
	for _, size := range sizes {
		payload := make([]byte, size)
		_, _ = random.Read(payload)
		must(t, a.Send(t.Context(), "bytes", payload))
		sent = append(sent, payload)
	}
	testenv.Eventually(t, "all have arrived", func() bool { return len(b.messages.all()) == len(sent) })
	for i, got := range b.messages.all() {
		if !bytes.Equal(got.Payload, sent[i]) || got.Event != "bytes" || !got.Binary {
			t.Errorf("message %d of %d bytes arrived as %d other bytes", i, len(sent[i]), len(got.Payload))
		}
	}
	if stats := r.Stats(); stats.Broadcasts != len(sent) || stats.Deliveries != len(sent) ||
		len(a.messages.all()) != 0 {
		t.Errorf("stats %+v, and the sender heard %d", stats, len(a.messages.all()))
	}
}

func TestWireVersionsUnderstandEachOther(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		config := w.config()
		config.TextOnly = true
		old, current := joined(w, newClient(w, config), room), joined(w, w.client(), room)
		must(w, old.SendJSON(w.Context(), `a"b`, []byte(`{"é":1}`)))
		must(w, current.Send(w.Context(), "bytes", []byte{0}))
		must(w, current.SendJSON(w.Context(), "broken", []byte(`1},"event":"phx_close","x":{"y":1`)))
		must(w, current.SendJSON(w.Context(), `a"b`, []byte(`{"é":1}`)))
		pass(0)
		want := []realtime.Message{{Event: `a"b`, Payload: []byte(`{"é":1}`)}}
		for _, p := range []*peer{old, current} {
			if got := p.messages.all(); !reflect.DeepEqual(got, want) {
				w.Errorf("got %+v, want %+v", got, want)
			}
		}
		if old.SendJSON(w.Context(), "e", []byte("{")) == nil {
			w.Error("broken JSON went into a text frame")
		}
	})
}

func TestFallsBackWhereBinaryIsRefused(t *testing.T) {
	simulate(t, relay.Config{TextOnly: true}, func(w *world) {
		a, b := w.pair()
		if err := a.Send(w.Context(), "e", nil); a.State().Binary || !errors.Is(err, realtime.ErrNoBinary) {
			w.Errorf("state %+v, error %v", a.State(), err)
		}
		must(w, a.SendJSON(w.Context(), "e", []byte("1")))
		pass(0)
		if got := string(b.messages.last().Payload); got != "1" {
			w.Errorf("got %q", got)
		}
	})
}

func TestAThousandChannelsShareTenSockets(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		client := w.client()
		var peers []*peer
		for i := range 1000 {
			peers = append(peers, join(w, client, realtime.ChannelConfig{Name: fmt.Sprint(i)}))
		}
		pass(0)
		w.relay.Cut()
		pass(time.Second)
		if stats := w.relay.Stats(); stats.Sockets != 10 || stats.Channels != 1000 || stats.Accepted != 20 {
			w.Errorf("after one cut: %+v", stats)
		}
		w.expectDelivery(joined(w, client, realtime.ChannelConfig{Name: "777"}), peers[777])
		for _, p := range peers {
			p.Close()
		}
		pass(0)
		if stats := w.relay.Stats(); stats.Sockets != 1 || stats.Channels != 1 || client.Sockets() != 1 {
			w.Errorf("after closing all but one: %+v", stats)
		}
	})
}

func TestBadUseIsRefusedAndHarmsNothing(t *testing.T) {
	simulate(t, relay.Config{}, func(w *world) {
		a, b := w.pair()
		if err := a.Send(w.Context(), "e", make([]byte, phoenix.MaxFrame)); !errors.Is(err,
			realtime.ErrPayloadTooLarge) {
			w.Errorf("a huge broadcast: %v", err)
		}
		if a.Send(w.Context(), strings.Repeat("e", 256), nil) == nil {
			w.Error("a long event was accepted")
		}
		client := w.client()
		for _, name := range []string{"", strings.Repeat("n", 247)} {
			if _, err := client.Join(realtime.ChannelConfig{Name: name}); err == nil {
				w.Errorf("joined a name of %d bytes", len(name))
			}
		}
		w.expectDelivery(a, b)

		a.Close()
		client.Close()
		_, err := client.Join(room)
		if !errors.Is(err, realtime.ErrClosed) || !errors.Is(a.Wait(w.Context()), realtime.ErrClosed) ||
			!errors.Is(a.Send(w.Context(), "e", nil), realtime.ErrNotJoined) {
			w.Errorf("after Close: %v, %+v", err, a.State())
		}
	})
}

func TestQuotaIsKnownOnlyWhereAnnounced(t *testing.T) {
	for want, config := range map[realtime.Quota]relay.Config{
		{}:            {Quota: relay.Pro, HideQuota: true},
		{Known: true}: {},
		{Known: true, MessagesPerSecond: 100, MaxPayload: 256_500}: {Quota: relay.Free},
	} {
		simulate(t, config, func(w *world) {
			if got := joined(w, w.client(), room).State().Quota; got != want {
				w.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestObjectionsAreTyped(t *testing.T) {
	simulate(t, relay.Config{Quota: relay.Free}, func(w *world) {
		a, b := w.pair()
		must(w, a.Send(w.Context(), "e", make([]byte, 256_500)))
		must(w, a.Send(w.Context(), "e", make([]byte, 256_000)))
		pass(0)
		if got := a.objections.all(); len(got) != 1 || got[0] != realtime.ErrPayloadTooLarge ||
			len(b.messages.all()) != 1 {
			w.Fatalf("objections %v with %d deliveries", got, len(b.messages.all()))
		}

		for range 500 {
			must(w, a.Send(w.Context(), "e", nil))
		}
		pass(5 * time.Second)
		w.expectDelivery(a, b) // the message that meets the limit still arrives
		if b.objections.last() != realtime.ErrTooManyMessages || b.State().Err != realtime.ErrTooManyMessages ||
			!a.State().Joined {
			w.Fatalf("receiver %+v, sender %+v", b.State(), a.State())
		}
		pass(time.Minute)
		w.expectDelivery(a, b)
		if stats := w.relay.Stats(); stats.RateCloses != 1 || stats.Accepted != 2 {
			w.Errorf("stats %+v", stats)
		}
	})
}

// BenchmarkEcho times a round trip through a relay on loopback.
func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{4096, 256_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := startRelay(b, relay.Config{})
			client := newClient(b, realtime.Config{URL: r.URL(), Key: r.Key()})
			answered, echoes := make(chan struct{}, 1), make(chan *realtime.Channel, 1)
			echo, err := client.Join(realtime.ChannelConfig{Name: "room", OnMessage: func(m realtime.Message) {
				echo := <-echoes
				_ = echo.Send(context.Background(), m.Event, m.Payload)
				echoes <- echo
			}})
			must(b, err)
			echoes <- echo
			caller, err := client.Join(realtime.ChannelConfig{
				Name: "room", OnMessage: func(realtime.Message) { answered <- struct{}{} },
			})
			must(b, errors.Join(err, echo.Wait(b.Context()), caller.Wait(b.Context())))
			payload := make([]byte, size)
			b.SetBytes(2 * int64(size))
			b.ReportAllocs()
			for b.Loop() {
				must(b, caller.Send(b.Context(), "e", payload))
				<-answered
			}
		})
	}
}
