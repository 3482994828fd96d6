package realtime_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// world is a relay on an in-memory network and a simulated clock.
type world struct {
	*testing.T
	network *memnet.Network
	relay   *faultyrelay.Relay
}

// simulate fails if the test leaves any goroutine behind.
func simulate(t *testing.T, config relay.Config, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: memnet.New()}
		w.start(config)
		test(w)
	})
}

func (w *world) start(config relay.Config) {
	config.Listener = w.network.Listen()
	r, err := faultyrelay.Start(config)
	must(w, err)
	w.Cleanup(func() { must(w, r.Close()) })
	w.relay = r
}

func (w *world) config() realtime.Config {
	return realtime.Config{URL: w.relay.URL(), Key: w.relay.Key(), Dial: w.network.Dial}
}

func (w *world) client() *realtime.Client { return newClient(w.T, w.config()) }

// pair returns two members of one channel, on separate clients.
func (w *world) pair() (a, b *peer) {
	config := realtime.ChannelConfig{Name: "room"}
	return joined(w.T, w.client(), config), joined(w.T, w.client(), config)
}

// pass moves the clock on, and lets everything that it causes finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expectDelivery fails unless a broadcast from one peer reaches the other now.
func (w *world) expectDelivery(from, to *peer) {
	w.Helper()
	before := len(to.messages.all())
	must(w, from.Send(w.Context(), "e", []byte("ping")))
	synctest.Wait()
	if got := len(to.messages.all()) - before; got != 1 {
		w.Fatalf("%d deliveries, want 1; the receiver's state is %+v", got, to.State())
	}
}

func startRelay(t testing.TB, config relay.Config) *relay.Relay {
	t.Helper()
	r, err := relay.Start(config)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func newClient(t testing.TB, config realtime.Config) *realtime.Client {
	t.Helper()
	client, err := realtime.NewClient(config)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// peer is a channel that records what its callbacks get.
type peer struct {
	*realtime.Channel
	messages   record[realtime.Message]
	states     record[realtime.State]
	objections record[error]
}

func join(t testing.TB, client *realtime.Client, config realtime.ChannelConfig) *peer {
	t.Helper()
	p := new(peer)
	config.OnState, config.OnObjection = p.states.add, p.objections.add
	config.OnMessage = func(message realtime.Message) {
		message.Payload = bytes.Clone(message.Payload)
		p.messages.add(message)
	}
	var err error
	p.Channel, err = client.Join(config)
	must(t, err)
	return p
}

func joined(t testing.TB, client *realtime.Client, config realtime.ChannelConfig) *peer {
	t.Helper()
	p := join(t, client, config)
	must(t, p.Wait(t.Context()))
	return p
}

type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

func (r *record[T]) last() (item T) {
	if items := r.all(); len(items) > 0 {
		item = items[len(items)-1]
	}
	return item
}

var jwtSecret = []byte("a secret that only tests use")

func sign(claims jwt.MapClaims) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(jwtSecret)
	if err != nil {
		panic(err)
	}
	return token
}

func userToken(user string, life time.Duration) string {
	return sign(jwt.MapClaims{"role": "authenticated", "sub": user, "exp": time.Now().Add(life).Unix()})
}

func fixedToken(token string) realtime.TokenSource {
	return func(context.Context) (string, error) { return token, nil }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
