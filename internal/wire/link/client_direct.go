package link

import (
	"context"
	"time"
)

// stall is how long a question on a direct path may go unanswered, beyond three round trips, before the client
// leaves that path.
const stall = 2 * time.Second

// route is where a client sends: on its direct path if it has one, and otherwise on the path where it met the server.
type route struct {
	meeting     Path // the latest to come up
	meetingUp   bool
	meetingDown error       // why it is not up, if that is known
	direct      *directPath // nil for none; it belongs to the connection
	offer       []byte
	// moved means that nothing has been sent since the path changed.
	moved bool
	// stay ends when the path changes, so that nothing goes on waiting for the old one.
	stay  context.Context
	leave context.CancelFunc
}

func (c *Client) pathLocked() Path {
	if c.direct != nil {
		return c.direct
	}
	return c.meeting
}

func (c *Client) upLocked() bool { return c.direct != nil || c.meetingUp }

// Offer tells the server how to open a direct path, in each frame that does not take one. An idle client
// therefore causes no dials, and no offer costs a packet. See [ServerConfig.Dial].
func (c *Client) Offer(offer []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offer = offer
}

// ServeDirect moves the calls to a socket once a holder of the secret has answered on it. It returns when they
// have moved back, or never moved, and has then closed the socket.
func (c *Client) ServeDirect(socket Socket) {
	defer socket.Close()
	path := newDirectPath(c.sockets, socket)
	defer path.hangUp()
	if !c.prove(path) {
		return
	}
	moved := c.moveTo(path)
	if !moved {
		return
	}
	socket.Proved()
	receive := func(packet []byte) { c.Receive(path, packet) }
	var err error
	for err == nil {
		err = socket.Receive(directPacket, receive)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.direct == path {
		c.moveLocked(nil)
	}
}

// prove makes one round trip that leaves the connection alone.
func (c *Client) prove(path *directPath) (answered bool) {
	deadline := time.AfterFunc(proofTime, path.hangUp)
	defer deadline.Stop()
	probe := NewProbe(c.identity)
	hello, err := probe.Packet()
	if err == nil {
		err = path.socket.Send(c.life, hello)
	}
	if err == nil {
		err = path.socket.Receive(maxHandshake, func(packet []byte) { answered = probe.Answered(packet) })
	}
	return err == nil && answered
}

func (c *Client) moveTo(path *directPath) (moved bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return false
	}
	c.answeredLocked()
	c.moveLocked(path)
	return true
}

// moveLocked changes to a direct path, or with nil to the meeting path. The connection and its calls go on: the
// next frame shows the server the way, and what was on the old path is sent again as after any loss.
func (c *Client) moveLocked(to *directPath) {
	if c.direct != nil {
		c.direct.hangUp()
	}
	c.direct = to
	c.leave()
	c.stay, c.leave = context.WithCancel(c.life)
	if c.conn == nil {
		return
	}
	c.moved = true
	c.unanswered = time.Time{}
	c.conn.flow.forgetRoundTrips()
	c.checkLocked()
	if !c.upLocked() && c.meetingDown != nil {
		c.Set(c.meetingDown)
	}
}

// leaveStalledLocked leaves a direct path that has stopped answering. Otherwise it returns when that will be so, or
// zero if nothing is awaited.
func (c *Client) leaveStalledLocked(now time.Time) time.Time {
	if c.direct == nil || c.unanswered.IsZero() {
		return time.Time{}
	}
	giveUp := c.unanswered.Add(min(stall+3*c.conn.flow.roundTrip, silence))
	if now.Before(giveUp) {
		return giveUp
	}
	c.moveLocked(nil)
	return time.Time{}
}
