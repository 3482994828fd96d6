package link

import (
	"encoding/binary"
	"math"
	"time"
)

// The flags of a frame.
const (
	frameAsk     = 1 << 0 // send a frame back, even with nothing to say
	frameLeaving = 1 << 1 // this connection is over
	frameRevoked = 1 << 2 // and so is the secret
)

// The flags of a piece.
const (
	pieceCompressed = 1 << 0
	pieceAgain      = 1 << 1
)

// maxPieceHeader bounds what appendPieceHeader writes.
const maxPieceHeader = 1 + 7*binary.MaxVarintLen64

// frame is what a sealed packet holds: a header, the status of each call, and
// pieces of messages. All numbers are unsigned varints.
type frame struct {
	header
	status []status
	pieces []piece
}

type header struct {
	flags byte
	// ack is the highest nonce received, and held is how long ago it came.
	ack  uint64
	held time.Duration
	// clock is the server's clock, or the client's estimate of it.
	clock time.Duration
	// pace, from the client, is the time to leave between frames that it has not paid for.
	pace time.Duration
	// peers and mark are from the server.
	peers int
	mark  Mark
}

// status says how many bytes of the other end's message have arrived, from its start.
type status struct {
	call uint64
	have int
}

type piece struct {
	flags        byte
	call         uint64
	size, offset int // of the whole message, and of data within it
	// life is how long after the frame's clock a request's piece may be accepted.
	life time.Duration
	mark Mark
	data []byte
}

func appendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

func micros(d time.Duration) uint64 { return uint64(max(d.Microseconds(), 0)) }

func appendFrameHeader(out []byte, h header, statuses int) []byte {
	return appendNumbers(append(out, h.flags), h.ack, micros(h.held), micros(h.clock), micros(h.pace),
		uint64(h.peers), h.mark.Epoch, h.mark.Position, uint64(statuses))
}

func appendStatus(out []byte, s status, previous uint64) []byte {
	return appendNumbers(out, s.call-previous, uint64(s.have))
}

func appendPieceHeader(out []byte, p piece, length int) []byte {
	return appendNumbers(append(out, p.flags), p.call, uint64(p.size), uint64(p.offset), micros(p.life),
		p.mark.Epoch, p.mark.Position, uint64(length))
}

// parse fills f, reusing its slices. The pieces share data's memory.
func (f *frame) parse(data []byte) bool {
	r := reader{data: data}
	f.header = header{
		flags: r.byte(), ack: r.number(math.MaxUint64), held: r.duration(), clock: r.duration(), pace: r.duration(),
		peers: int(r.number(maxCalls)), mark: r.mark(),
	}
	f.status, f.pieces = f.status[:0], f.pieces[:0]
	var call uint64
	for range r.number(maxCalls) {
		step := r.number(math.MaxUint64 - call)
		call += step
		r.bad = r.bad || step == 0
		f.status = append(f.status, status{call, int(r.number(maxMessage))})
	}
	for len(r.data) > 0 && !r.bad {
		p := piece{flags: r.byte(), call: r.number(math.MaxUint64), size: int(r.number(maxMessage))}
		p.offset = int(r.number(uint64(p.size)))
		p.life = r.duration()
		p.mark = r.mark()
		p.data = r.bytes(int(r.number(uint64(p.size - p.offset))))
		r.bad = r.bad || len(p.data) == 0 || len(f.pieces) == maxCalls
		f.pieces = append(f.pieces, p)
	}
	return !r.bad
}

// reader returns zeros, and sets bad, for whatever is missing or out of range.
type reader struct {
	data []byte
	bad  bool
}

func (r *reader) bytes(n int) []byte {
	if n > len(r.data) {
		r.bad = true
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte {
	taken := r.bytes(1)
	if taken != nil {
		return taken[0]
	}
	return 0
}

func (r *reader) number(limit uint64) uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 || n > limit {
		r.bad = true
		return 0
	}
	r.data = r.data[size:]
	return n
}

// duration allows 71 years, so that the sum of two cannot overflow.
func (r *reader) duration() time.Duration {
	return time.Duration(r.number(1<<51)) * time.Microsecond
}

func (r *reader) mark() Mark { return Mark{r.number(math.MaxUint64), r.number(math.MaxUint64)} }
