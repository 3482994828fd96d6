package channel

import (
	"context"
	"errors"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// Handlers answer a listener's requests. All are required, and all are called concurrently.
type Handlers struct {
	// Sealed and Mark serve the link; see [link.ServerConfig].
	Sealed link.Handler
	Mark   func() link.Mark
	// Plain answers a request in plain mode, or returns nil to send nothing.
	Plain func(req *protocol.Request) *protocol.Result
	// Malformed answers a plain request that could be read only in part.
	Malformed func(req *protocol.Request, why error) *protocol.Result
}

// Listener takes requests from a session's channel.
type Listener struct {
	membership *membership
	server     interface {
		Usage() link.Usage
		Close()
	}
	// exclusive is nil unless Options.Exclusive applies.
	exclusive *exclusive
}

// Listen joins the pairing's channel as its daemon, sealed or plain as the pairing says, and keeps it joined until
// the listener is closed. It does not wait for the join.
func Listen(sockets *realtime.Client, p pairing.Pairing, handlers Handlers, options Options) (*Listener, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	// The agent's side paces both directions, so this budget only remembers the plan.
	l := &Listener{membership: newMembership(new(Budget))}
	var to receiver
	if p.Plain {
		plain := newPlainServer(l.membership, handlers)
		l.server = plain
		to = plain
	} else {
		sealed := link.NewServer(link.ServerConfig{
			Identity: identityOf(p), Handler: handlers.Sealed, Mark: handlers.Mark, OnPeers: options.OnPeers,
			Dial: options.DialDirect,
		})
		l.server = sealed
		way := &path{membership: l.membership, endpoint: sealed}
		to = way
		if options.Exclusive {
			l.exclusive = newExclusive(way, p, options.OnState)
			options.OnState = l.exclusive.report
			to = l.exclusive
		}
	}
	if err := l.membership.join(sockets, p, options, to); err != nil {
		l.stopServing()
		return nil, err
	}
	return l, nil
}

// Wait waits for the first attempt to join, and returns why it failed. The
// listener keeps trying.
func (l *Listener) Wait(ctx context.Context) error { return l.membership.channel.Wait(ctx) }

// SetSecret cuts off the old secret at once, and cancels the requests that its
// holders have running. It fails only in plain mode.
func (l *Listener) SetSecret(secret pairing.Secret) error {
	sealed, ok := l.server.(*link.Server)
	if !ok {
		return errors.New("plain mode has no secret to replace; stop the daemon, or change who may join the channel")
	}
	sealed.SetSecret(secret)
	if l.exclusive != nil {
		l.exclusive.secret.Store(&secret)
	}
	return nil
}

// ResetDirect is [link.Server.ResetDirect].
func (l *Listener) ResetDirect() {
	if sealed, ok := l.server.(*link.Server); ok {
		sealed.ResetDirect()
	}
}

// Usage returns the channel's traffic so far.
func (l *Listener) Usage() link.Usage { return l.server.Usage() }

// Close sends the results that are ready and leaves the channel. Requests that
// are running go on.
func (l *Listener) Close() {
	l.stopServing()
	l.membership.channel.Close()
}

func (l *Listener) stopServing() {
	if l.exclusive != nil {
		l.exclusive.close()
	}
	l.server.Close()
}

// Unsendable replaces a result that cannot be sent, and keeps what became of its changes.
func Unsendable(req *protocol.Request, result *protocol.Result, why error) *protocol.Result {
	failure := protocol.Failure(result.ID, why)
	if req.HasEffects() {
		failure.Message = "the request ran, but its result cannot be sent: " + failure.Message
		failure.ExitCode = result.ExitCode
		failure.Changes = result.Changes
		failure.Commit = result.Commit
	}
	return failure
}
