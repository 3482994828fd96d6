package link

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Client calls a server. It is an [Endpoint], and safe for concurrent use.
type Client struct {
	Beacon
	Meter
	identity Identity
	wake     signal
	turn     turn
	life     context.Context
	stop     context.CancelFunc
	stopped  chan struct{}
	// sockets ends after life, once the last frame has left.
	sockets      context.Context
	closeSockets context.CancelFunc

	mu      sync.Mutex
	closed  bool
	conn    *conn   // nil until a handshake has worked
	queue   []*call // waiting for a connection, or for room on it
	numbers uint64  // the last call's
	// server is the header of the server's latest frame.
	server header
	// prepaid means that the budget has already been charged for the server's next packet.
	prepaid bool
	route
	timers
	dialer
}

// NewClient returns a client that connects once path is up.
func NewClient(identity Identity, path Path) *Client {
	c := &Client{identity: identity, wake: newSignal(), turn: newTurn(), stopped: make(chan struct{})}
	c.life, c.stop = context.WithCancel(context.Background())
	c.sockets, c.closeSockets = context.WithCancel(context.Background())
	c.meeting = path
	c.stay, c.leave = context.WithCancel(c.life)
	go c.run(c.life)
	return c
}

// Call sends a request until it has the result, ctx ends, the secret is refused
// or the client is closed. With an error, sent says whether the server may have
// got the request. Call does not keep the request's memory.
func (c *Client) Call(ctx context.Context, request Message) (result []byte, sent bool, err error) {
	if request.Len() == 0 || request.Len() > maxMessage {
		return nil, false, fmt.Errorf("a request has %d bytes, and must have 1 to %d", request.Len(), maxMessage)
	}
	path := c.currentPath()
	call := &call{out: prepare(request, c.compresses()), done: make(chan error, 1)}
	call.deadline, _ = ctx.Deadline()
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, false, ErrClosed
	}
	c.numbers++
	call.number = c.numbers
	c.queue = append(c.queue, call)
	alone := len(c.queue) == 1 && c.conn != nil && len(c.conn.calls) == 0
	c.mu.Unlock()
	// Sending here ends with ctx. Were other calls in the frame, that would cost them a resend.
	if alone && request.Len() <= smallMessage && !path.Budget().Limited() {
		c.sendNow(ctx)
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

func (c *Client) currentPath() Path {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pathLocked()
}

func (c *Client) compresses() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.direct != nil {
		return !c.conn.isNearby(c.direct)
	}
	return c.meeting.Traits().Compress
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
		call.in = incoming{}
		call.out.sent = 0
		call.out.pieces = nil
	}
	c.queue = append(c.conn.calls, c.queue...)
	c.conn = nil
	if c.direct != nil {
		c.moveLocked(nil)
	}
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
	defer c.closeSockets()
	c.stop()
	<-c.stopped
	c.mu.Lock()
	conn, path, wasUp := c.conn, c.pathLocked(), c.upLocked()
	c.direct = nil // so that it stays open for the last frame
	c.failLocked(ErrClosed)
	c.closed = true
	c.meetingUp = false
	c.mu.Unlock()
	if conn != nil && wasUp {
		conn.sendLast(path, frameLeaving)
	}
}

// sendLast sends a connection's last frame, if the path takes it soon.
func (c *conn) sendLast(path Path, flags byte) {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	c.calls = nil
	packet, _ := c.build(nil, header{flags: flags}, MinPayload, time.Now(), nil)
	_ = path.Send(ctx, c.keys.seal(packet), c.terms.binary)
}

// Up implements [Endpoint]. The client sends on that path whenever it has no direct one, and keeps its connection
// and its calls.
func (c *Client) Up(path Path) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.meeting = path
	c.meetingUp = true
	c.meetingDown = nil
	if c.direct == nil {
		c.unanswered = time.Time{}
		c.checkLocked()
	}
}

// Down implements [Endpoint]. It ignores a path that the client has left.
func (c *Client) Down(path Path, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if path != c.meeting {
		return
	}
	c.meetingUp = false
	c.meetingDown = err
	if err != nil && c.direct == nil {
		c.Set(err)
	}
}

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

// costLocked returns what one packet costs on path. The count of peers is the server's word, so it is bounded.
func (c *Client) costLocked(path Path) int {
	return path.Budget().Cost(min(c.server.peers, maxPeers))
}

func (c *Client) countLocked(path Path, bytes int) {
	cost := c.costLocked(path)
	c.Count(cost, bytes)
	path.Budget().Count(cost, bytes)
}
