package agentlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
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

// remote is the transport of a client whose daemon is across a Realtime channel.
type remote struct {
	hub     *Hub
	project *project
	pairing pairing.Pairing
	caller  channel.Caller

	closing context.Context
	stop    context.CancelFunc
	// busy counts calls and their cancels. mu orders the start of each with close.
	mu   sync.Mutex
	busy sync.WaitGroup
}

func newRemote(hub *Hub, project *project, p pairing.Pairing, s settings) (*remote, error) {
	options := channel.Options{Token: s.token}
	address, err := hub.directAddress(s)
	if err != nil {
		return nil, err
	}
	if address != nil {
		options.Invite = func(client *link.Client) func() { return hub.acceptor.Invite(client, address) }
	}
	caller, err := channel.Dial(project.sockets, &project.budget, p, options)
	if err != nil {
		return nil, err
	}
	r := &remote{hub: hub, project: project, pairing: p, caller: caller}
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
	stopWatching := context.AfterFunc(r.closing, cancel)
	defer stopWatching()
	result, sent, err := r.caller.Exchange(open, req)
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
		_, _, _ = r.caller.Exchange(ctx, notice)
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
	status, _ := r.caller.Status()
	return stateOf(status)
}

func (r *remote) report(onState func(State, error)) {
	last, lastWhy := Connecting, fmt.Sprint(nil)
	for last != Closed {
		status, changed := r.caller.Status()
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

func (r *remote) usage() Usage { return Usage(r.caller.Usage()) }

func (r *remote) sizes() channel.Sizes { return r.caller.Sizes() }

func (r *remote) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		r.busy.Wait()
		close(idle)
	}()
	if r.state() == Online {
		select {
		case <-idle:
		case <-time.After(closeGrace):
		}
	}
	r.caller.Close()
	<-idle
	r.hub.remove(r)
}
