package channel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func TestAnExclusiveListenerGivesWayOnlyToItsOwnSecret(t *testing.T) {
	synctest.Test(t, givesWayOnlyToItsOwnSecret)
}

func givesWayOnlyToItsOwnSecret(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	network := memnet.New()
	server, err := relay.Start(relay.Config{Listener: network.Listen()})
	check(err)
	t.Cleanup(func() { server.Close() })
	newSockets := func() *realtime.Client {
		sockets, err := realtime.NewClient(realtime.Config{URL: server.URL(), Key: server.Key(), Dial: network.Dial})
		check(err)
		t.Cleanup(sockets.Close)
		return sockets
	}
	listen := func(p pairing.Pairing, options Options) *Listener {
		listener, err := Listen(newSockets(), p, Handlers{
			Sealed: func(context.Context, []byte, link.Stamp) link.Message { return link.Message{} },
			Mark:   func() link.Mark { return link.Mark{} },
		}, options)
		check(err)
		t.Cleanup(listener.Close)
		check(listener.Wait(t.Context()))
		synctest.Wait() // it answers only once it has heard of its own join
		return listener
	}
	p, err := pairing.Mint(server.URL(), server.Key(), "")
	check(err)
	stranger := p
	stranger.Secret = pairing.NewSecret()
	listen(stranger, Options{})

	states := make(chan realtime.State, 16)
	dials := make(chan context.Context, 16)
	exclusive := listen(p, Options{
		Exclusive: true,
		OnState:   func(state realtime.State) { states <- state },
		DialDirect: func(ctx context.Context, _ []byte) (link.Socket, error) {
			dials <- ctx
			<-ctx.Done()
			return nil, ctx.Err()
		},
	})
	if state := <-states; !state.Joined {
		t.Fatalf("beside a stranger it is not online: %v", state.Err)
	}

	agent, err := Dial(newSockets(), new(Budget), p, Options{Invite: func(client *link.Client) func() {
		client.Offer([]byte("an offer"))
		return func() {}
	}})
	check(err)
	t.Cleanup(agent.Close)
	directPath := <-dials

	// Another folder takes the pairing, as while this machine sleeps, and this one then joins again.
	listen(p, Options{})
	exclusive.exclusive.report(realtime.State{Joined: true})
	state := <-states
	if state.Joined {
		state = <-states
	}
	if !errors.Is(state.Err, ErrPairingInUse) || exclusive.exclusive.serving.Load() {
		t.Errorf("beside another holder of its secret its state is %+v", state)
	}
	if directPath.Err() == nil {
		t.Error("it has kept its direct path")
	}
}
