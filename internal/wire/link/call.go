package link

import (
	"slices"
	"time"
)

// call is one end's view of a request and its result.
type call struct {
	number uint64
	out    outgoing
	in     incoming
	// stamp is zero until the request's first piece has been sent or received.
	stamp Stamp
	// reserved is the server's alone: what the result takes of its peer's room.
	reserved int64

	// The rest is the client's alone.
	deadline time.Time // zero for none
	done     chan error
}

// outgoing is a message on its way to the other end. It is empty until there is one.
type outgoing struct {
	Message
	compressed bool
	sent       int
	pieces     []sentPiece
}

type sentPiece struct {
	nonce uint64
	end   int
}

func (o *outgoing) unsent() int { return o.Len() - o.sent }

// confirm takes the other end's word that it had the first have bytes once it
// had seen frame ack. If it should have had more, sending goes back to there.
func (o *outgoing) confirm(have int, ack uint64) (rewound bool) {
	if have >= o.sent {
		o.sent = min(have, o.Len())
		return false
	}
	missing := slices.IndexFunc(o.pieces, func(p sentPiece) bool { return p.end > have })
	if missing >= 0 && o.pieces[missing].nonce > ack {
		return false
	}
	o.sent, o.pieces = have, o.pieces[:0]
	return true
}

// incoming is a message on its way here. It takes pieces only in order, which
// costs a resend after a loss but needs no bookkeeping.
type incoming struct {
	size, have int
	compressed bool
	data       []byte // handed over, and nil, once whole
}

// preallocate is how many times the bytes that have arrived a message may claim for the rest.
const preallocate = 8

func (in *incoming) whole() bool { return in.size > 0 && in.have == in.size }

// add reports whether the piece brought anything new.
func (in *incoming) add(p piece) bool {
	if p.offset > in.have || p.offset+len(p.data) <= in.have || (in.size != 0 && p.size != in.size) {
		return false
	}
	if in.size == 0 {
		in.size, in.compressed = p.size, p.flags&pieceCompressed != 0
	}
	// A message that comes whole is left to append, which does not clear the memory first.
	if end := p.offset + len(p.data); end > cap(in.data) && len(p.data) < p.size {
		in.data = append(make([]byte, 0, min(p.size, preallocate*end)), in.data...)
	}
	in.data = append(in.data, p.data[in.have-p.offset:]...)
	in.have = len(in.data)
	return true
}
