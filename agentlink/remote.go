package agentlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

const (
	// How long a cancel is pursued through an outage. A request that only reads
	// does no harm by running to its end.
	cancelEffects = 10 * time.Minute
	cancelRead    = 10 * time.Second
	// closeGrace is how long Close waits for cancels to be heard.
	closeGrace = 2 * time.Second
)

// carrier takes requests over a channel, sealed or plain.
type carrier interface {
	link.Endpoint
	// exchange sends req until it has the result or ctx ends. With an error, sent
	// says whether the daemon may have got it.
	exchange(ctx context.Context, req *protocol.Request) (result *protocol.Result, sent bool, err error)
	Status() (link.Status, <-chan struct{})
	Seek() (release func())
	Usage() link.Usage
	Close()
}

// remote is the transport of a client whose daemon is across a Realtime channel.
type remote struct {
	hub     *Hub
	project *project
	budget  *link.Budget
	pairing pairing.Pairing
	carrier carrier
	channel *realtime.Channel

	closing context.Context
	stop    context.CancelFunc
	// busy counts calls and their cancels. mu orders the start of each with close.
	mu   sync.Mutex
	busy sync.WaitGroup
}

func newRemote(hub *Hub, project *project, p pairing.Pairing, s settings) (*remote, error) {
	r := &remote{hub: hub, project: project, budget: &project.budget, pairing: p}
	if p.Plain {
		r.carrier = newPlainCarrier(r.budget)
	} else {
		r.carrier = sealedCarrier{link.NewClient(link.ClientConfig{
			Identity: link.Identity{Topic: p.Topic(), Secret: p.Secret}, Budget: r.budget, Loopback: p.Loopback(),
		})}
	}
	var err error
	r.channel, err = link.Join(project.sockets, realtime.ChannelConfig{
		Name: p.Topic(), Private: p.Private, Token: s.token,
		OnState: func(state realtime.State) {
			if state.NewSocket {
				r.budget.Restart()
			}
			if state.Joined && s.shared.plan == nil {
				r.budget.SetPlan(link.PlanOf(state))
			}
		},
		OnObjection: func(err error) {
			if errors.Is(err, realtime.ErrTooManyMessages) {
				r.budget.Object()
			}
		},
	}, r.carrier)
	if err != nil {
		r.carrier.Close()
		return nil, err
	}
	r.closing, r.stop = context.WithCancel(context.Background())
	if s.onState != nil {
		go r.report(s.onState)
	}
	return r, nil
}

func (r *remote) roundTrip(ctx context.Context, req *protocol.Request) (*protocol.Result, error) {
	r.mu.Lock()
	if r.closing.Err() != nil {
		r.mu.Unlock()
		return nil, ErrClosed
	}
	r.busy.Add(1)
	r.mu.Unlock()
	defer r.busy.Done()

	open, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.closing, cancel)()
	result, sent, err := r.carrier.exchange(open, req)
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, link.ErrWrongSecret), errors.Is(err, link.ErrClosed):
		return nil, r.explain(err)
	case err != open.Err():
		return nil, err
	}
	if sent && req.Type != protocol.OpCancel {
		r.cancel(req)
	}
	if ctx.Err() == nil {
		return nil, ErrClosed
	}
	return nil, r.abandoned(ctx)
}

// cancel tells the daemon, in the background, that nobody waits for req.
func (r *remote) cancel(req *protocol.Request) {
	patience := cancelRead
	if req.HasEffects() {
		patience = cancelEffects
	}
	notice := &protocol.Request{Type: protocol.OpCancel, ID: rand.Text(), Scope: req.Scope, Target: req.ID}
	r.busy.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_, _, _ = r.carrier.exchange(ctx, notice)
	})
}

func stateOf(status link.Status) State {
	switch {
	case status.Online:
		return Online
	case status.Err == nil:
		return Connecting
	case status.Err == link.ErrClosed:
		return Closed
	}
	return Offline
}

func (r *remote) state() State {
	status, _ := r.carrier.Status()
	return stateOf(status)
}

func (r *remote) report(onState func(State, error)) {
	last, lastWhy := Connecting, fmt.Sprint(nil)
	for last != Closed {
		status, changed := r.carrier.Status()
		state, why := stateOf(status), r.explain(status.Err)
		if state == Closed {
			why = nil
		}
		if state == last && fmt.Sprint(why) == lastWhy {
			<-changed
			continue
		}
		last, lastWhy = state, fmt.Sprint(why)
		onState(state, why)
	}
}

func (r *remote) usage() Usage { return Usage(r.carrier.Usage()) }

func (r *remote) bulk() (chunk, window int) {
	if r.pairing.Plain {
		// JSON can take six bytes for one, and a plain message must fit in a broadcast.
		return r.budget.Plan().PlainRoom(false) / 8, 4
	}
	return 1 << 20, 4
}

func (r *remote) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	idle := make(chan struct{})
	go func() { r.busy.Wait(); close(idle) }()
	if r.state() == Online {
		select {
		case <-idle:
		case <-time.After(closeGrace):
		}
	}
	r.carrier.Close()
	<-idle
	r.channel.Close()
	r.hub.remove(r)
}

// sealedCarrier sends the protocol's binary form over the sealed link.
type sealedCarrier struct{ *link.Client }

func (s sealedCarrier) exchange(ctx context.Context, req *protocol.Request) (*protocol.Result, bool, error) {
	// Content follows the header in the binary form, so it need not be copied.
	bare, message := *req, link.Message{Body: req.Content}
	if len(req.Content) > 0 {
		bare.Content = nil
	}
	var err error
	if message.Head, err = bare.MarshalBinary(); err == nil && message.Len() > protocol.MaxMessage {
		_, err = req.MarshalBinary() // which says by how much
	}
	if err != nil {
		return nil, false, err
	}
	data, sent, err := s.Call(ctx, message)
	if err != nil {
		return nil, sent, err
	}
	result := new(protocol.Result)
	if err := result.UnmarshalBinary(data); err != nil {
		return nil, true, fmt.Errorf("the daemon's result cannot be read: %v", err)
	}
	return result, true, nil
}
