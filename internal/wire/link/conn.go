package link

import (
	"cmp"
	"slices"
	"time"
)

// conn is what the two ends of a connection have in common: they turn their
// calls into frames, and frames into progress. Its owner locks it.
type conn struct {
	keys  *keys
	terms terms
	flow  flow

	calls []*call // by number
	nonce uint64  // of the last frame sent
	heard time.Time
	// owed means that a frame is due even if there is nothing to put in it.
	owed bool
	// lost is when a frame last went missing.
	lost   time.Time
	parsed frame
	// offer is the client's alone: what the next frame carries of [Client.Offer].
	offer []byte
}

func newConn(k *keys, t terms) *conn {
	return &conn{keys: k, terms: t, flow: flow{window: firstWindow}}
}

func (c *conn) find(number uint64) (index int, found bool) { return findCall(c.calls, number) }

// findCall searches calls, which are in order of their numbers.
func findCall(calls []*call, number uint64) (index int, found bool) {
	return slices.BinarySearchFunc(calls, number, func(c *call, n uint64) int { return cmp.Compare(c.number, n) })
}

// open returns the frame in a packet, valid until the next, or nil. Only the
// latest frame's header and status count; an overtaken one still has good pieces.
func (c *conn) open(packet []byte, now time.Time) (f *frame, latest bool) {
	previous := c.keys.window.highest
	plain, nonce, ok := c.keys.open(packet)
	if ok {
		ok = c.parsed.parse(plain)
	}
	if !ok {
		return nil, false
	}
	f = &c.parsed
	c.owed = c.owed || f.flags&frameAsk != 0
	if nonce < previous {
		return f, false
	}
	c.heard = now
	if nonce > previous+1 {
		c.owed, c.lost = true, now // our status tells the other end what to resend
	}
	c.flow.acknowledged(f.ack, f.held, now)
	return f, true
}

// confirm applies the latest frame's status to our outgoing messages.
func (c *conn) confirm(f *frame, now time.Time) {
	rest := f.status
	for _, call := range c.calls {
		for len(rest) > 0 && rest[0].call < call.number {
			rest = rest[1:]
		}
		have := 0
		if len(rest) > 0 && rest[0].call == call.number {
			have = rest[0].have
		}
		rewound := call.out.confirm(have, f.ack)
		if rewound {
			c.lost = now
		}
	}
}

// hasPieces reports whether build would send any part of a message.
func (c *conn) hasPieces() bool {
	return slices.ContainsFunc(c.calls, func(call *call) bool {
		return call.out.unsent() > 0 && c.flow.allowance(call.out.Len() <= smallMessage) > 0
	})
}

// build appends an unsealed packet that fits in room bytes. describe, if not nil,
// completes the header of each piece. It returns the frame's flags.
func (c *conn) build(out []byte, h header, room int, now time.Time, describe func(*call, *piece)) ([]byte, byte) {
	c.nonce++
	c.owed = false
	h.ack = c.keys.window.highest
	if h.ack > 0 {
		h.held = now.Sub(c.heard)
	}
	out = appendFrameHeader(c.keys.begin(out, c.nonce), h, len(c.calls))
	var previous uint64
	for _, call := range c.calls {
		out = appendStatus(out, status{call.number, call.in.have}, previous)
		previous = call.number
	}
	out = c.appendOffer(out)
	start, end := len(out), room-tagSize
	for _, small := range []bool{true, false} {
		allowance := c.flow.allowance(small)
		for _, call := range c.calls {
			length := min(call.out.unsent(), allowance, end-len(out)-maxPieceHeader)
			if length <= 0 || small != (call.out.Len() <= smallMessage) {
				continue
			}
			out = c.appendPiece(out, call, length, describe)
			allowance -= length
		}
	}
	ask := c.flow.sent(c.nonce, len(out)-start, now)
	if ask {
		out[sealedHeader] |= frameAsk
	}
	return out, out[sealedHeader]
}

func (c *conn) appendPiece(out []byte, call *call, length int, describe func(*call, *piece)) []byte {
	o := &call.out
	p := piece{flags: flagIf(o.compressed, pieceCompressed), call: call.number, size: o.Len(), offset: o.sent}
	if describe != nil {
		describe(call, &p)
	}
	out = appendPieceHeader(slices.Grow(out, maxPieceHeader+length+tagSize), p, length)
	o.sent += length
	o.pieces = append(o.pieces, sentPiece{c.nonce, o.sent})
	return o.appendRange(out, p.offset, o.sent)
}
