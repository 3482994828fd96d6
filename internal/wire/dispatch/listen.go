package dispatch

import (
	"context"
	"errors"

	"github.com/towline-dev/towline/internal/wire/journal"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// ListenOptions describe a listener. The callbacks may be nil. They should not
// wait for long, and must not close the listener.
type ListenOptions struct {
	// Token authorizes a private channel.
	Token realtime.TokenSource
	// OnState gets each join of the channel, and each failure.
	OnState func(realtime.State)
	// OnPeers gets the number of connected agents when it changes. One that
	// vanishes is counted for five more minutes. Plain mode cannot count them.
	OnPeers func(count int)
	// OnObjection reports that the project is over its quota, or that the server
	// dropped a broadcast for its size.
	OnObjection func(error)
}

// Listener takes requests from a session's channel.
type Listener struct {
	channel *realtime.Channel
	server  interface {
		link.Endpoint
		Usage() link.Usage
		Close()
	}
}

// Listen joins the pairing's channel, sealed or plain as the pairing says, and
// keeps it joined until the listener is closed. It does not wait for the join.
func (d *Dispatcher) Listen(client *realtime.Client, p pairing.Pairing, options ListenOptions) (*Listener, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	config := realtime.ChannelConfig{
		Name: p.Topic(), Private: p.Private, Token: options.Token, OnState: options.OnState, OnObjection: options.OnObjection,
	}
	l := new(Listener)
	if p.Plain {
		plain := newPlainServer(d)
		l.server = plain
		config.OnState = func(state realtime.State) {
			if state.Joined {
				plain.room.Store(int64(link.PlanOf(state).PlainRoom(state.Binary)))
			}
			if options.OnState != nil {
				options.OnState(state)
			}
		}
	} else {
		l.server = link.NewServer(link.ServerConfig{
			Identity: link.Identity{Topic: p.Topic(), Secret: p.Secret},
			Handler:  d.serveSealed,
			Mark:     func() link.Mark { return link.Mark(d.journal.Mark()) },
			OnPeers:  options.OnPeers,
		})
	}
	var err error
	if l.channel, err = link.Join(client, config, l.server); err != nil {
		l.server.Close()
		return nil, err
	}
	return l, nil
}

// Wait waits for the first attempt to join, and returns why it failed. The
// listener keeps trying.
func (l *Listener) Wait(ctx context.Context) error { return l.channel.Wait(ctx) }

// SetSecret cuts off the old secret at once, and cancels the requests that its
// holders have running. It fails only in plain mode.
func (l *Listener) SetSecret(secret pairing.Secret) error {
	sealed, ok := l.server.(*link.Server)
	if !ok {
		return errors.New("plain mode has no secret to replace; stop the daemon, or change who may join the channel")
	}
	sealed.SetSecret(secret)
	return nil
}

// Usage returns the channel's traffic so far.
func (l *Listener) Usage() link.Usage { return l.server.Usage() }

// Close sends the results that are ready and leaves the channel. Requests that
// are running go on.
func (l *Listener) Close() {
	l.server.Close()
	l.channel.Close()
}

func (d *Dispatcher) serveSealed(ctx context.Context, data []byte, stamp link.Stamp) link.Message {
	req := new(protocol.Request)
	if err := req.UnmarshalBinary(data); err != nil {
		return link.Message{Head: encodeResult(req, d.refuse(req, err))}
	}
	result := d.do(ctx, req, arrival{remote: true, unseen: func() bool {
		// An idle client's mark may be old, but its first transmission is recent.
		return d.journal.Vouches(journal.Mark(stamp.Mark)) || (!stamp.Again && d.journal.VouchesForLast(2*link.MaxLife))
	}})
	if result == nil {
		return link.Message{}
	}
	// In the binary form content follows the header, so it need not be copied.
	if bare := *result; len(result.Content) > 0 {
		bare.Content = nil
		if head, err := bare.MarshalBinary(); err == nil && len(head)+len(result.Content) <= protocol.MaxMessage {
			return link.Message{Head: head, Body: result.Content}
		}
	}
	return link.Message{Head: encodeResult(req, result)}
}
