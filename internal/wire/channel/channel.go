// Package channel carries the protocol over a session's Realtime channel, for both ends. The agent's side starts
// with [Dial], and the daemon's with [Listen].
//
// In sealed mode the channel is a [link.Path], and the link makes calls private and reliable. In plain mode each
// request and each result is one JSON broadcast; the files named plain_*.go hold all of that. Either way, a
// [Budget] keeps a project's sessions within its quota. docs/link.md states the rules.
package channel

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Options say how to join a channel. Each may be left out. The callbacks should not wait for long, and must not close
// the client or listener.
type Options struct {
	// Token authorizes a private channel.
	Token realtime.TokenSource
	// OnState gets each join of the channel, and each failure.
	OnState func(realtime.State)
	// OnObjection reports that the project is over its quota, or that the server dropped a broadcast for its size.
	OnObjection func(error)
	// OnPeers gives a listener the number of connected agents when it changes. One that vanishes is counted for
	// five more minutes. Plain mode cannot count them.
	OnPeers func(count int)
	// Exclusive makes a sealed listener give way, with the state [ErrPairingInUse], to a daemon that has its pairing.
	Exclusive bool
	// Invite has a sealed client offer a direct path, until the client closes and calls withdraw.
	Invite func(client *link.Client) (withdraw func())
	// DialDirect lets a sealed listener take up such offers; see [link.ServerConfig].
	DialDirect func(ctx context.Context, offer []byte) (link.Socket, error)
}

// receiver is one end of a session, sealed or plain. Its methods never wait.
type receiver interface {
	up()
	down(err error)
	// receive may change the payload, and does not keep it.
	receive(message realtime.Message)
}

// membership is one end's place on a channel, with what it has learnt there of the server's limits.
type membership struct {
	channel *realtime.Channel // set before the receiver's up is first called
	account *account
	payload payloadCap
	// joined is the state at the latest join.
	joined atomic.Pointer[realtime.State]
}

func newMembership(budget *Budget) *membership {
	m := &membership{account: &account{Budget: budget}}
	m.joined.Store(new(realtime.State))
	return m
}

// join keeps the channel joined until it is closed. The callbacks in options run before the receiver hears the
// same news.
func (m *membership) join(sockets *realtime.Client, p pairing.Pairing, options Options, to receiver) error {
	// The channel may report its state before Join has returned it.
	assigned := make(chan struct{})
	defer close(assigned)
	config := realtime.ChannelConfig{Name: p.Topic(), Private: p.Private, Token: options.Token, OnMessage: to.receive}
	config.OnState = func(state realtime.State) {
		<-assigned
		m.learnFromState(state)
		if options.OnState != nil {
			options.OnState(state)
		}
		if state.Joined {
			to.up()
		} else {
			to.down(state.Err)
		}
	}
	config.OnObjection = func(err error) {
		if options.OnObjection != nil {
			options.OnObjection(err)
		}
		m.learnFromObjection(err)
	}
	var err error
	m.channel, err = sockets.Join(config)
	return err
}

func (m *membership) learnFromState(state realtime.State) {
	if !state.Joined {
		return
	}
	m.joined.Store(&state)
	m.account.assume(planOf(state))
	if state.NewSocket {
		m.account.dropSavings()
	}
}

func (m *membership) learnFromObjection(err error) {
	switch {
	case errors.Is(err, realtime.ErrPayloadTooLarge):
		m.payload.shrink()
	case errors.Is(err, realtime.ErrTooManyMessages):
		m.account.slowDown()
	}
}

// binary reports whether the channel carries bytes as well as JSON.
func (m *membership) binary() bool { return m.joined.Load().Binary }
