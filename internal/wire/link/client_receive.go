package link

import (
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Receive implements [Endpoint].
func (c *Client) Receive(message realtime.Message) {
	packet := readPacket(message)
	if packet == nil || packet[0] != version {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	id, now := connID(packet[2:]), time.Now()
	current := c.conn != nil && c.conn.keys.id == id
	attempt := slices.IndexFunc(c.attempts, func(a *attempt) bool { return a.id == id })
	switch kind := packet[1]; {
	case c.closed:
	case kind == kindDown && current:
		c.receiveFrameLocked(packet, now)
	case kind == kindWelcome && attempt >= 0:
		c.welcomeLocked(c.attempts[attempt], packet, now)
	case kind == kindRefused && attempt >= 0:
		c.refusedLocked(c.attempts[attempt])
	case kind == kindUnknown && current && !c.redial:
		c.redial, c.hellos, c.helloWait = true, 0, min(c.helloWait, firstHello)
		c.wake.raise()
	case kind == kindAnnounce:
		c.announcedLocked(now)
	}
}

// announcedLocked checks on the server, at once unless announcements come so
// often that they must be forged.
func (c *Client) announcedLocked(now time.Time) {
	if now.Sub(c.hintedAt) >= firstHello {
		c.hintedAt = now
		c.chargeLocked(packetHeader)
		c.checkLocked()
	} else if c.conn == nil {
		c.hellos, c.helloWait = 0, min(c.helloWait, firstHello)
		c.wake.raise()
	}
}

func (c *Client) welcomeLocked(a *attempt, packet []byte, now time.Time) {
	k, granted, err := a.finish(c.config.Identity, packet)
	if err != nil {
		return
	}
	c.chargeLocked(len(packet))
	c.disconnectLocked()
	c.conn = newConn(k, granted)
	c.conn.owed, c.checking, c.progress = true, true, now
	c.answeredLocked()
	c.wake.raise()
}

// refusedLocked believes the second refused hello, which has given a real
// welcome time to overtake a forged refusal.
func (c *Client) refusedLocked(a *attempt) {
	if a.refused {
		return
	}
	a.refused, c.unanswered = true, time.Time{}
	if c.refusals++; c.refusals >= 2 {
		c.revokedLocked()
	}
}

func (c *Client) revokedLocked() {
	c.failLocked(ErrWrongSecret)
	c.hellos, c.helloWait, c.unanswered = idleHellos, firstHello, time.Time{}
}

func (c *Client) answeredLocked() {
	c.unanswered, c.redial, c.silent = time.Time{}, false, false
	c.attempts, c.hellos, c.refusals = nil, 0, 0
}

func (c *Client) chargeLocked(bytes int) {
	if !c.prepaid {
		c.config.Budget.Charge(&c.account, c.costLocked())
	}
	c.prepaid = false
	c.count(c.costLocked(), bytes)
}

func (c *Client) receiveFrameLocked(packet []byte, now time.Time) {
	conn := c.conn
	f, latest := conn.open(packet, now)
	if f == nil {
		return
	}
	c.chargeLocked(len(packet))
	if latest {
		conn.confirm(f, now)
	}
	for _, p := range f.pieces {
		i, found := conn.find(p.call)
		if !found || !conn.calls[i].in.add(p) {
			continue
		}
		c.progress = now
		if call := conn.calls[i]; call.in.whole() {
			conn.calls = slices.Delete(conn.calls, i, i+1)
			defer func() { call.done <- nil }() // after the status that its caller may read
		}
	}
	switch {
	case f.flags&frameRevoked != 0:
		c.revokedLocked()
	case f.flags&frameLeaving != 0:
		c.disconnectLocked()
		c.hellos, c.helloAt, c.helloWait = idleHellos, now, firstHello
		c.Set(ErrNoAnswer)
	case latest:
		c.server, c.checking, c.previous = f.header, false, conn.keys.id
		c.roundTrip.Store(int64(conn.flow.roundTrip))
		c.answeredLocked()
		c.Set(nil)
	}
	if len(conn.calls) > 0 || len(c.queue) > 0 {
		c.wake.raise()
	}
}
