package realtime

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// sendBacklog is how many bytes may wait for a socket before senders do.
const sendBacklog = 256 << 10

// ChannelConfig describes a channel. Only Name is required.
//
// OnMessage and OnObjection run on the goroutine that reads the
// socket, which other channels share: they may send, but must not wait for long.
type ChannelConfig struct {
	// Name is the channel's name, such as "sandbox:abc", of at most 246 bytes.
	Name string
	// Private joins the private channel of that name, which needs a Token.
	Private bool
	Token   TokenSource

	// OnMessage gets each broadcast from others.
	OnMessage func(Message)
	// OnState gets each join and each failure, in order, on the channel's own goroutine.
	OnState func(State)
	// OnObjection gets ErrTooManyMessages and ErrPayloadTooLarge.
	OnObjection func(error)
}

// Message is a broadcast that arrived.
type Message struct {
	Event string
	// Payload may be changed in place, and is reused once the callback returns.
	Payload []byte
	// Binary is false if the sender called Payload JSON. Nobody has checked that it is.
	Binary bool
}

// State says whether a channel can carry broadcasts.
type State struct {
	Joined bool
	// NewSocket marks the first join on a connection. The server may have restarted since the one before.
	NewSocket bool
	// Binary says whether [Channel.Send] works. A peer whose own Binary is
	// false gets only what SendJSON sends.
	Binary bool
	Quota  Quota
	// Err is why the channel is down. It is nil during the first attempt.
	Err error
}

// Quota is what a server says of its limits. A relay does, and Supabase does not.
type Quota struct {
	Known bool
	// Zero is no limit. MaxPayload includes the event's name and 26 bytes of framing.
	MessagesPerSecond, MaxPayload int
}

// Channel is a subscription that keeps itself joined. It is safe for concurrent use.
type Channel struct {
	config  ChannelConfig
	topic   string
	cancel  context.CancelFunc
	done    chan struct{}
	tried   chan struct{} // closed when the first attempt has an outcome
	current atomic.Pointer[join]

	mu    sync.Mutex
	state State
}

// Join starts joining a channel and returns at once, so callbacks may run
// before it has returned. The channel retries after every failure until it is
// closed. One name may be joined several times, and the copies hear each other.
func (c *Client) Join(config ChannelConfig) (*Channel, error) {
	limit := phoenix.MaxField - len(phoenix.TopicPrefix)
	if config.Name == "" || len(config.Name) > limit {
		return nil, fmt.Errorf("a channel's name must have 1 to %d bytes", limit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(c.ctx)
	ch := &Channel{
		config: config, topic: phoenix.TopicPrefix + config.Name, cancel: cancel,
		done: make(chan struct{}), tried: make(chan struct{}),
	}
	l := c.assignLocked(ch.topic, false)
	c.running.Go(func() { ch.run(ctx, c, l) })
	return ch, nil
}

func (ch *Channel) run(ctx context.Context, client *Client, l *line) {
	defer close(ch.done)
	down := func(err error) { ch.report(State{Err: err}) }
	retry := backoff{limit: maxRejoin}
	for {
		c := l.await(ctx, down)
		if c == nil {
			break
		}
		j := newJoin(ch, c)
		err := j.run(ctx)
		if ctx.Err() != nil {
			break
		}
		down(err)
		if j.refused.Load() {
			l = client.isolate(l, ch.topic)
		}
		if !j.since.IsZero() && time.Since(j.since) > settled {
			retry.reset()
		}
		if c.life.Err() == nil { // a lost connection has the line's backoff instead
			retry.wait(ctx)
		}
	}
	client.release(l, ch.topic)
	ch.record(State{Err: ErrClosed})
}

func (ch *Channel) report(state State) {
	ch.record(state)
	if ch.config.OnState != nil {
		ch.config.OnState(state)
	}
}

func (ch *Channel) record(state State) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.state == (State{}) {
		close(ch.tried)
	}
	ch.state = state
}

// State returns the channel's state.
func (ch *Channel) State() State {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.state
}

// Wait waits for the first attempt to end. It returns nil if the channel is
// joined, and otherwise why not; the channel keeps trying.
func (ch *Channel) Wait(ctx context.Context) error {
	select {
	case <-ch.tried:
		return ch.State().Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Send broadcasts bytes, and does not keep payload. It writes on the caller's
// goroutine. While 256 KiB are already waiting for the network it waits too,
// until they have left, ctx ends or the connection is found dead. Nothing is
// kept for a channel that is down: that is [ErrNotJoined].
func (ch *Channel) Send(ctx context.Context, event string, payload []byte) error {
	return ch.broadcast(ctx, event, payload, true)
}

// SendJSON is Send for a JSON payload, which works on every server.
func (ch *Channel) SendJSON(ctx context.Context, event string, payload []byte) error {
	return ch.broadcast(ctx, event, payload, false)
}

func (ch *Channel) broadcast(ctx context.Context, event string, payload []byte, raw bool) (err error) {
	j := ch.current.Load()
	if j == nil || j.life.Err() != nil {
		return ErrNotJoined
	}
	if len(event) > phoenix.MaxField {
		return fmt.Errorf("an event's name may have at most %d bytes", phoenix.MaxField)
	}
	// Without a ref the relay answers only to object, which halves its frames.
	frame := phoenix.Frame{JoinRef: j.ref, Topic: ch.topic, Event: phoenix.EventBroadcast}
	switch {
	case j.conn.Version == phoenix.V2:
		frame.Kind = phoenix.Push
		frame.Name = event
		frame.Raw = raw
		frame.Payload = payload
	case raw:
		return ErrNoBinary
	default:
		frame.Payload, err = phoenix.WrapBroadcast(event, payload)
		if err != nil {
			return err
		}
	}
	err = j.conn.WriteWhenBelow(ctx, sendBacklog, frame)
	switch {
	case err == nil, errors.Is(err, ctx.Err()):
		return err
	case errors.Is(err, phoenix.ErrTooLarge):
		return fmt.Errorf("%w: %w", ErrPayloadTooLarge, err)
	default:
		j.conn.fail(err)
		return ErrNotJoined
	}
}

// Close leaves the channel and waits for its goroutine, so OnState must not
// call it. A delivery that has begun may end after Close has returned.
func (ch *Channel) Close() {
	ch.cancel()
	<-ch.done
}
