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

	// linger lets concurrent calls share a broadcast where broadcasts are limited.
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
	checking bool
	hintedAt time.Time
}

// dialer is the state of the handshakes that are under way.
type dialer struct {
	// redial means that conn is in doubt, and silent that nothing more is sent on it.
	redial, silent bool
	attempts       []*attempt // the latest few, since a welcome may be slow
	hellos         int        // sent since there was last reason to hope
	helloAt        time.Time
	helloWait      time.Duration
	refusals       int
	seekers        int
	previous       connID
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
	defer c.turn.take() // for good
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		c.mu.Lock()
		next, until := c.nextLocked(time.Now())
		cost := c.costLocked()
		price := cost
		// Paying for the answer in advance keeps many clients that start together
		// from spending double until their answers come.
		if next != stepNone && !c.prepaid {
			price, c.prepaid = 2*cost, true
		}
		c.mu.Unlock()
		if next == stepNone {
			c.wake.wait(ctx, timer, until)
			continue
		}
		// Calls that arrive during this wait join the same frame.
		c.config.Budget.Wait(ctx, price)
		c.turn.take()
		c.send(ctx, cost)
		c.turn.end()
	}
}

// sendNow sends on the caller's goroutine, where there is no budget to wait for,
// so that a request leaves before another thread has to wake.
func (c *Client) sendNow(ctx context.Context, cost int) {
	if !c.config.Budget.free() || !c.turn.try() {
		return
	}
	defer c.turn.end()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	c.send(ctx, cost)
}

func (c *Client) send(ctx context.Context, cost int) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	c.mu.Lock()
	now, channel, conn := time.Now(), c.channel, c.conn
	next, _ := c.nextLocked(now)
	if next == stepNone || ctx.Err() != nil {
		c.mu.Unlock()
		return
	}
	var packet []byte
	if next == stepHello {
		packet = c.helloLocked(now)
	} else {
		packet = c.frameLocked((*buffer)[:0], now)
	}
	c.mu.Unlock()
	if next == stepFrame {
		packet = conn.keys.seal(packet)
		*buffer = packet
	}
	c.count(cost, len(packet))
	// A packet that cannot be sent is one more lost packet.
	_ = sendPacket(ctx, channel, packet, next == stepFrame && conn.terms.binary)
}

// nextLocked returns the step that is due, or else when to ask again.
func (c *Client) nextLocked(now time.Time) (due step, until time.Time) {
	if c.channel == nil {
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
	if !c.unanswered.IsZero() && !c.silent {
		if giveUp := c.unanswered.Add(silence); now.Before(giveUp) {
			consider(stepNone, giveUp)
		} else {
			c.redial, c.silent = true, true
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
	if admit := min(len(c.queue), maxCalls-len(conn.calls)); admit > 0 && !conn.heard.IsZero() {
		conn.calls = append(conn.calls, c.queue[:admit]...)
		clear(c.queue[:admit])
		c.queue = c.queue[admit:]
	}
	switch {
	case (conn.owed && (len(conn.calls) > 0 || c.checking)) || conn.hasPieces():
		if c.config.Budget.Plan().Rate > 0 {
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
	conn := c.conn
	h := header{clock: c.server.clock + now.Sub(conn.heard), pace: c.config.Budget.pace(c.costLocked())}
	if conn.heard.IsZero() {
		h.clock = 0
	}
	if c.checking || (!conn.owed && !conn.hasPieces()) {
		h.flags = frameAsk
	}
	packet, flags := conn.build(out, h, c.payload.Apply(conn.terms.payload), now, func(call *call, p *piece) {
		if !call.stamp.Again {
			call.stamp.Mark = c.server.mark
		}
		p.mark, p.flags = call.stamp.Mark, p.flags|flagIf(call.stamp.Again, pieceAgain)
		// The first try may go to a server that is asleep. A caller that sees it
		// offline and gives up must not have its request start when it wakes.
		if p.life = MaxLife; !call.stamp.Again && p.size <= smallMessage {
			p.life = silence
		}
		if !call.deadline.IsZero() {
			p.life = min(call.deadline.Sub(now), p.life)
		}
		call.stamp.Again, c.progress = true, now
	})
	if c.sentAt = now; flags&frameAsk != 0 && c.unanswered.IsZero() {
		c.unanswered = now
	}
	return packet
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
	a := &attempt{terms: terms{c.binary, c.config.compress(), c.config.Budget.Plan().Room(), c.previous}}
	rand.Read(a.id[:])
	rand.Read(a.ephemeral[:])
	c.attempts = append(c.attempts[max(len(c.attempts)-idleHellos, 0):], a)
	wait := firstHello << min(c.hellos, 8)
	c.helloAt, c.helloWait = now, wait-mathrand.N(wait/4)
	c.hellos++
	if c.unanswered.IsZero() {
		c.unanswered = now
	}
	packet, _, _ := a.hello(c.config.Identity) // fails only for a key of the wrong size
	return packet
}

// checkLocked starts a round trip soon, because the server may be back.
func (c *Client) checkLocked() {
	c.checking, c.progress = true, time.Now()
	c.hellos, c.helloWait = 0, min(c.helloWait, firstHello)
	if c.silent {
		c.redial, c.silent, c.unanswered = false, false, time.Time{}
	}
	if c.conn != nil {
		c.conn.owed = true
	}
	c.wake.raise()
}
