package link

import (
	"slices"
	"time"
)

// Receive implements [Endpoint].
func (c *Client) Receive(path Path, packet []byte) {
	if len(packet) < packetHeader || packet[0] != version {
		return
	}
	kind, id := packet[1], connID(packet[2:])
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	current := c.conn != nil && c.conn.keys.id == id
	attempt := slices.IndexFunc(c.attempts, func(a *attempt) bool { return a.id == id })
	switch {
	case c.closed:
	case kind == kindDown && current:
		c.receiveFrameLocked(path, packet, now)
	case kind == kindWelcome && attempt >= 0:
		c.welcomeLocked(path, c.attempts[attempt], packet, now)
	case kind == kindRefused && attempt >= 0:
		c.refusedLocked(c.attempts[attempt])
	case kind == kindUnknown && current && !c.redial && c.direct == nil:
		c.redial = true
		c.resetBackoffLocked()
		c.wake.raise()
	case kind == kindAnnounce:
		c.announcedLocked(path, now)
	}
}

// announcedLocked checks on the server, at once unless announcements come so
// often that they must be forged.
func (c *Client) announcedLocked(path Path, now time.Time) {
	if now.Sub(c.announcedAt) >= firstHello {
		c.announcedAt = now
		c.chargeLocked(path, packetHeader)
		c.checkLocked()
	} else if c.conn == nil {
		c.resetBackoffLocked()
		c.wake.raise()
	}
}

func (c *Client) welcomeLocked(path Path, a *attempt, packet []byte, now time.Time) {
	k, granted, err := a.finish(c.identity, packet)
	if err != nil {
		return
	}
	c.chargeLocked(path, len(packet))
	c.disconnectLocked()
	c.conn = newConn(k, granted)
	c.conn.owed = true
	c.checking = true
	c.progress = now
	c.answeredLocked()
	c.wake.raise()
}

// refusedLocked believes the second refused hello, which has given a real
// welcome time to overtake a forged refusal.
func (c *Client) refusedLocked(a *attempt) {
	if a.refused {
		return
	}
	a.refused = true
	c.unanswered = time.Time{}
	c.refusals++
	if c.refusals >= 2 {
		c.revokedLocked()
	}
}

func (c *Client) revokedLocked() {
	c.failLocked(ErrWrongSecret)
	c.stopDialingLocked()
	c.unanswered = time.Time{}
}

// answeredLocked ends all doubt about the server, and the handshakes that it caused.
func (c *Client) answeredLocked() {
	c.unanswered = time.Time{}
	c.redial = false
	c.silent = false
	c.attempts = nil
	c.hellos = 0
	c.refusals = 0
}

// chargeLocked pays for a packet from the server.
func (c *Client) chargeLocked(path Path, bytes int) {
	if !c.prepaid {
		path.Budget().Charge(c.costLocked(path))
	}
	c.prepaid = false
	c.countLocked(path, bytes)
}

func (c *Client) receiveFrameLocked(path Path, packet []byte, now time.Time) {
	conn := c.conn
	f, latest := conn.open(packet, now)
	if f == nil {
		return
	}
	c.chargeLocked(path, len(packet))
	if latest {
		conn.confirm(f, now)
	}
	finished := c.addPiecesLocked(f.pieces, now)
	switch {
	case f.flags&frameRevoked != 0:
		c.revokedLocked()
	case f.flags&frameLeaving != 0:
		c.disconnectLocked()
		c.stopDialingLocked()
		c.helloAt = now
		c.Set(ErrNoAnswer)
	case latest:
		c.server = f.header
		c.checking = false
		c.previous = conn.keys.id
		c.roundTrip.Store(int64(conn.flow.roundTrip))
		c.answeredLocked()
		c.Set(nil)
	}
	if len(conn.calls) > 0 || len(c.queue) > 0 {
		c.wake.raise()
	}
	// Callers are woken last, so that the status that they read is already that of this frame.
	for _, call := range finished {
		call.done <- nil
	}
}

// addPiecesLocked returns the calls whose results are now whole, and takes them off the connection.
func (c *Client) addPiecesLocked(pieces []piece, now time.Time) (finished []*call) {
	conn := c.conn
	for _, p := range pieces {
		i, found := conn.find(p.call)
		if !found {
			continue
		}
		call := conn.calls[i]
		isNew := call.in.add(p)
		if !isNew {
			continue
		}
		c.progress = now
		if call.in.whole() {
			conn.calls = slices.Delete(conn.calls, i, i+1)
			finished = append(finished, call)
		}
	}
	return finished
}
