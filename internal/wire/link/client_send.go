package link

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"time"
)

// Tuning of the client's timers.
const (
	// The client never resends on a timer, since a slow link would then be sent
	// everything twice. It asks what is missing, after firstProbe and then at
	// doubling intervals. After a recent loss it starts from the round-trip time.
	firstProbe = time.Second
	minProbe   = 20 * time.Millisecond
	maxProbe   = 10 * time.Second
	lossMemory = 30 * time.Second

	// silence is how long a question may go unanswered before the server is offline.
	silence = 5 * time.Second

	firstHello = 500 * time.Millisecond
	maxHello   = 10 * time.Second // with calls waiting
	maxSeek    = time.Minute      // with none
	idleHellos = 4                // after a hint, when nobody is waiting

	// linger lets concurrent calls share a packet where packets are limited.
	linger = 2 * time.Millisecond
)

// timers hold the moments from which the client's next step is timed.
type timers struct {
	sentAt time.Time
	// progress is when a piece was last sent or received.
	progress time.Time
	// unanswered is when the oldest question since the server's last frame was sent.
	unanswered time.Time
	// checking means that a round trip is wanted even with no calls.
	checking    bool
	announcedAt time.Time // when the server's announcement was last acted on
}

// dialer is the state of the handshakes that are under way.
type dialer struct {
	// redial means that the server may have lost conn, so that new handshakes are tried beside it.
	redial bool
	// silent means that the server has stopped answering on conn, so that nothing more is sent on it.
	silent    bool
	attempts  []*attempt // the latest few, since a welcome may be slow
	hellos    int        // sent since the backoff was last reset
	helloAt   time.Time
	helloWait time.Duration
	refusals  int
	seekers   int    // callers of Seek
	previous  connID // the last connection that worked, for the server to drop
}

// step is what the client sends next.
type step int

const (
	stepNone step = iota
	stepHello
	stepFrame
)

func (c *Client) run(ctx context.Context) {
	defer close(c.stopped)
	defer c.turn.take() // and never end it, so that nothing is sent after Close
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		c.mu.Lock()
		next, until := c.nextLocked(time.Now())
		path, stay := c.pathLocked(), c.stay
		budget, price := path.Budget(), c.costLocked(path)
		// Paying for the answer in advance keeps many clients that start together
		// from spending double until their answers come.
		if next != stepNone && !c.prepaid {
			price *= 2
			c.prepaid = true
		}
		c.mu.Unlock()
		if next == stepNone {
			c.wake.wait(ctx, timer, until)
			continue
		}
		// Calls that arrive during this wait join the same frame.
		budget.Wait(stay, price)
		c.turn.take()
		c.send(stay)
		c.turn.end()
	}
}

// sendNow sends on the caller's goroutine, so that a request leaves before another thread has to wake. It does not
// wait for the budget.
func (c *Client) sendNow(ctx context.Context) {
	if !c.turn.try() {
		return
	}
	defer c.turn.end()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(c.life, cancel)
	defer stopWatching()
	c.send(ctx)
}

func (c *Client) send(ctx context.Context) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	c.mu.Lock()
	now := time.Now()
	next, _ := c.nextLocked(now)
	if next == stepNone || ctx.Err() != nil {
		c.mu.Unlock()
		return
	}
	path, conn := c.pathLocked(), c.conn
	var packet []byte
	if next == stepHello {
		packet = c.helloLocked(now)
		c.countLocked(path, len(packet))
	} else {
		packet = c.frameLocked((*buffer)[:0], now)
		c.countLocked(path, len(packet)+tagSize)
	}
	c.mu.Unlock()

	binary := false
	if next == stepFrame {
		packet = conn.keys.seal(packet)
		*buffer = packet
		binary = conn.terms.binary
	}
	// A packet that cannot be sent is one more lost packet.
	_ = path.Send(ctx, packet, binary)
}

// nextLocked returns the step that is due, or else when to ask again.
func (c *Client) nextLocked(now time.Time) (due step, until time.Time) {
	stallsAt := c.leaveStalledLocked(now)
	if !c.upLocked() {
		return stepNone, time.Time{}
	}
	consider := func(s step, at time.Time) {
		switch {
		case at.IsZero():
		case !at.After(now):
			due = s
		case until.IsZero() || at.Before(until):
			until = at
		}
	}
	consider(stepNone, stallsAt)
	if !c.unanswered.IsZero() && !c.silent {
		giveUp := c.unanswered.Add(silence)
		if now.Before(giveUp) {
			consider(stepNone, giveUp)
		} else {
			c.redial = true
			c.silent = true
			c.Set(ErrNoAnswer)
		}
	}
	if c.conn != nil && !c.silent {
		consider(stepFrame, c.frameTimeLocked(now))
	}
	if c.conn == nil || c.redial {
		consider(stepHello, c.helloTimeLocked(now))
	}
	return due, until
}

// frameTimeLocked returns when the next frame is due, or zero for never.
func (c *Client) frameTimeLocked(now time.Time) time.Time {
	conn := c.conn
	// A request's stamp and life come from the server's frames, so one must come first.
	admit := min(len(c.queue), maxCalls-len(conn.calls))
	if admit > 0 && !conn.heard.IsZero() {
		conn.calls = append(conn.calls, c.queue[:admit]...)
		clear(c.queue[:admit])
		c.queue = c.queue[admit:]
	}
	switch {
	case c.moved || (conn.owed && (len(conn.calls) > 0 || c.checking)) || conn.hasPieces():
		if c.pathLocked().Budget().Limited() {
			return later(c.sentAt.Add(linger), now)
		}
		return now
	case len(conn.calls) == 0 && !c.checking:
		return time.Time{}
	}
	wait := firstProbe
	if now.Sub(conn.lost) < lossMemory {
		wait = minProbe
	}
	last := later(c.sentAt, conn.heard)
	wait = max(wait, 3*conn.flow.roundTrip, last.Sub(c.progress))
	if !c.unanswered.IsZero() {
		wait = min(wait, silence/3) // so that one lost question is not taken for an outage
	}
	return last.Add(min(wait, maxProbe))
}

func (c *Client) frameLocked(out []byte, now time.Time) []byte {
	conn, path := c.conn, c.pathLocked()
	h := header{pace: path.Budget().Pace(c.costLocked(path))}
	if !conn.heard.IsZero() {
		h.clock = c.server.clock + now.Sub(conn.heard)
	}
	if c.checking || (!conn.owed && !conn.hasPieces()) {
		h.flags = frameAsk
	}
	c.moved = false
	conn.offer = nil
	if c.direct == nil {
		conn.offer = c.offer
	}
	room := path.MaxPacket(conn.terms.payload, conn.terms.binary)
	packet, flags := conn.build(out, h, room, now, func(call *call, p *piece) { c.stampLocked(call, p, now) })
	c.sentAt = now
	if flags&frameAsk != 0 && c.unanswered.IsZero() {
		c.unanswered = now
	}
	return packet
}

// stampLocked gives a piece of a request its stamp and its life.
func (c *Client) stampLocked(call *call, p *piece, now time.Time) {
	first := !call.stamp.Again
	if first {
		call.stamp.Mark = c.server.mark
	}
	p.mark = call.stamp.Mark
	p.flags |= flagIf(!first, pieceAgain)
	p.life = MaxLife
	// The first try may go to a server that is asleep. A caller that sees it
	// offline and gives up must not have its request start when it wakes.
	if first && p.size <= smallMessage {
		p.life = silence
	}
	if !call.deadline.IsZero() {
		p.life = min(call.deadline.Sub(now), p.life)
	}
	call.stamp.Again = true
	c.progress = now
}

// helloTimeLocked returns when the next hello is due, or zero for never.
func (c *Client) helloTimeLocked(now time.Time) time.Time {
	longest := maxSeek
	switch {
	case len(c.queue) > 0 || (c.conn != nil && len(c.conn.calls) > 0):
		longest = maxHello
	case c.seekers == 0 && c.hellos >= idleHellos:
		return time.Time{}
	}
	return later(c.helloAt.Add(min(c.helloWait, longest)), now)
}

func (c *Client) helloLocked(now time.Time) []byte {
	traits := c.meeting.Traits()
	a := &attempt{terms: terms{traits.Binary, traits.Compress, traits.Payload, c.previous}}
	rand.Read(a.id[:])
	rand.Read(a.ephemeral[:])
	c.attempts = append(c.attempts[max(len(c.attempts)-idleHellos, 0):], a)
	wait := firstHello << min(c.hellos, 8)
	c.helloAt = now
	c.helloWait = wait - mathrand.N(wait/4)
	c.hellos++
	if c.unanswered.IsZero() {
		c.unanswered = now
	}
	packet, _, _ := a.hello(c.identity) // fails only for a key of the wrong size
	return packet
}

// checkLocked starts a round trip soon, because the server may be back.
func (c *Client) checkLocked() {
	c.checking = true
	c.progress = time.Now()
	c.resetBackoffLocked()
	if c.silent {
		c.redial = false
		c.silent = false
		c.unanswered = time.Time{}
	}
	if c.conn != nil {
		c.conn.owed = true
	}
	c.wake.raise()
}

// resetBackoffLocked makes the next hello due soon, after a sign that the server is there.
func (c *Client) resetBackoffLocked() {
	c.hellos = 0
	c.helloWait = min(c.helloWait, firstHello)
}

// stopDialingLocked sends no more hellos until a caller waits or the server announces itself.
func (c *Client) stopDialingLocked() {
	c.hellos = idleHellos
	c.helloWait = firstHello
}
