package link

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ClientConfig describes a client.
type ClientConfig struct {
	Identity
	// Budget paces the client and its server. Clients of one project share it.
	Budget *Budget
	// Loopback means that the Realtime server is on this machine.
	Loopback bool
}

// compress reports whether saving bytes is worth the time that it takes.
func (c ClientConfig) compress() bool { return !c.Loopback || c.Budget.Plan().Rate > 0 }

// Client calls a server. It is an [Endpoint], and safe for concurrent use.
type Client struct {
	Beacon
	Meter
	config  ClientConfig
	payload PayloadCap
	wake    signal
	turn    turn
	life    context.Context
	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	closed  bool
	channel Channel // nil while down
	binary  bool
	conn    *conn   // nil until a handshake has worked
	queue   []*call // waiting for a connection, or for room on it
	numbers uint64  // the last call's
	// server is the header of the server's latest frame.
	server header
	// prepaid means that the budget has already been charged for the server's next packet.
	prepaid bool
	account Account
	timers
	dialer
}

// NewClient returns a client that connects once its channel is up.
func NewClient(config ClientConfig) *Client {
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{config: config, wake: newSignal(), turn: newTurn(), life: ctx, stop: stop, stopped: make(chan struct{})}
	go c.run(ctx)
	return c
}

// Call sends a request until it has the result, ctx ends, the secret is refused
// or the client is closed. With an error, sent says whether the server may have
// got the request. Call does not keep the request's memory.
func (c *Client) Call(ctx context.Context, request Message) (result []byte, sent bool, err error) {
	if request.Len() == 0 || request.Len() > maxMessage {
		return nil, false, fmt.Errorf("a request has %d bytes, and must have 1 to %d", request.Len(), maxMessage)
	}
	call := &call{out: prepare(request, c.config.compress()), done: make(chan error, 1)}
	call.deadline, _ = ctx.Deadline()
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, false, ErrClosed
	}
	c.numbers++
	call.number = c.numbers
	c.queue = append(c.queue, call)
	// With other calls in the frame, this caller's giving up would cost them a resend.
	cost, alone := c.costLocked(), len(c.queue) == 1 && c.conn != nil && len(c.conn.calls) == 0
	c.mu.Unlock()
	if alone && request.Len() <= smallMessage {
		c.sendNow(ctx, cost)
	}
	c.wake.raise()

	select {
	case err = <-call.done:
	case <-ctx.Done():
		err = ctx.Err()
		c.mu.Lock()
		c.forgetLocked(call)
		c.mu.Unlock()
		c.wake.raise()
	}
	if err != nil {
		return nil, call.stamp.Again, err
	}
	result, err = expand(call.in.data, call.in.compressed)
	return result, true, err
}

func (c *Client) forgetLocked(gone *call) {
	if i, found := findCall(c.queue, gone.number); found {
		c.queue = slices.Delete(c.queue, i, i+1)
	}
	if c.conn != nil {
		if i, found := c.conn.find(gone.number); found {
			c.conn.calls = slices.Delete(c.conn.calls, i, i+1)
		}
	}
}

// disconnectLocked drops the connection, and puts its calls back to their start.
func (c *Client) disconnectLocked() {
	if c.conn == nil {
		return
	}
	for _, call := range c.conn.calls {
		call.in, call.out.sent, call.out.pieces = incoming{}, 0, nil
	}
	c.queue, c.conn = append(c.conn.calls, c.queue...), nil
}

// failLocked disconnects, and ends every call with err.
func (c *Client) failLocked(err error) {
	c.disconnectLocked()
	c.Set(err)
	for _, call := range c.queue {
		call.done <- err
	}
	c.queue = nil
}

// Close ends the calls in flight, and tells the server if it can.
func (c *Client) Close() {
	c.stop()
	<-c.stopped
	c.mu.Lock()
	conn, channel := c.conn, c.channel
	c.failLocked(ErrClosed)
	c.closed, c.channel = true, nil
	c.mu.Unlock()
	if conn != nil && channel != nil {
		conn.sendLast(channel, frameLeaving)
	}
}

// sendLast sends a connection's last frame, if the channel takes it soon.
func (c *conn) sendLast(channel Channel, flags byte) {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	c.calls = nil
	packet, _ := c.build(nil, header{flags: flags}, minPacket, time.Now(), nil)
	_ = sendPacket(ctx, channel, c.keys.seal(packet), c.terms.binary)
}

// Up implements [Endpoint].
func (c *Client) Up(channel Channel, binary bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.channel, c.binary, c.unanswered = channel, binary, time.Time{}
		c.checkLocked()
	}
}

// Down implements [Endpoint].
func (c *Client) Down(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channel = nil
	if err != nil {
		c.Set(err)
	}
}

// Shrink implements [Endpoint].
func (c *Client) Shrink() { c.payload.Shrink() }

// Seek keeps the client looking for its server, as a call would, until release
// is called. An idle client otherwise only listens for the server to announce itself.
func (c *Client) Seek() (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seekers++
	c.wake.raise()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.seekers--
	}
}

// costLocked returns what the server counts for one broadcast: itself, and a
// delivery to every other subscriber.
func (c *Client) costLocked() int { return 1 + min(max(c.server.peers, 1), maxPeers) }

func (c *Client) count(messages, bytes int) {
	c.Count(messages, bytes)
	c.config.Budget.Count(messages, bytes)
}
