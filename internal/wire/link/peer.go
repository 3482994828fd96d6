package link

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A peer that is quiet for this long no longer counts as present. If it has
	// left more than maxKept behind, it is dropped.
	quiet   = 5 * time.Minute
	maxKept = 1 << 20
	// maxAssembling bounds a peer's requests that are unfinished or wait for room. A client sends large
	// ones in turn, and never comes near it.
	maxAssembling = 4 * maxMessage
	// maxResults bounds the large results that a peer has not acknowledged.
	maxResults = 4 * maxMessage
	// maxCredit bounds the frames that a server can save up the right to send.
	maxCredit = 4
)

// peer is the server's end of a connection. The server's mutex guards it.
type peer struct {
	*conn
	server  *Server
	room    *semaphore.Weighted // of maxResults
	wake    signal
	life    context.Context
	stop    context.CancelFunc
	stopped chan struct{}
	// standby reaches the one goroutine that may wait for the next request.
	standby  chan job
	standing atomic.Bool
	turn     turn
	// waiting counts the bytes of whole requests that wait for room to be served in.
	waiting atomic.Int64

	// Each frame from the client pays for one in return. Others keep to its pace,
	// and results that finish meanwhile share a frame.
	credit int
	pace   time.Duration
	sentAt time.Time

	sending, absent, dropped bool
	spare                    []*call
}

func (p *peer) dropLocked() {
	p.dropped = true
	p.stop()
	delete(p.server.peers, p.keys.id)
	p.server.recount.raise()
}

func (p *peer) receiveLocked(f *frame, latest bool) {
	if f.flags&frameLeaving != 0 {
		p.dropLocked()
		return
	}
	now := time.Now()
	p.credit = min(p.credit+1, maxCredit)
	if p.absent {
		p.absent = false
		p.server.recount.raise()
	}
	if latest {
		p.pace = min(f.pace, maxProbe)
		p.followLocked(f.status)
		p.confirm(f, now)
	}
	age, unfinished := p.server.clock.read(now)-f.clock, false
	for _, piece := range f.pieces {
		i, found := p.find(piece.call)
		if !found {
			continue // the client has since given it up
		}
		if age > min(piece.life, MaxLife) {
			p.owed = true // a client that still wants it will send it again
			continue
		}
		call := p.calls[i]
		if call.in.have == 0 {
			call.stamp = Stamp{piece.mark, piece.flags&pieceAgain != 0}
		}
		if call.in.add(piece) && call.in.whole() {
			p.server.serving++
			p.start(job{p.server.trusted, call, call.in})
			call.in.data = nil
		}
		unfinished = unfinished || !call.in.whole()
	}
	held := int(p.waiting.Load())
	if unfinished {
		requests, _ := p.holding()
		held += requests
	}
	if held > maxAssembling {
		p.dropLocked()
	}
	if p.owed || p.hasPieces() {
		p.wake.raise()
	}
}

// followLocked makes our calls the ones that the client lists. It has finished
// with the rest, so their results are freed.
func (p *peer) followLocked(listed []status) {
	rest, next, freed := p.calls, p.spare[:0], int64(0)
	for _, s := range listed {
		for ; len(rest) > 0 && rest[0].number < s.call; rest = rest[1:] {
			freed += rest[0].reserved
		}
		if len(rest) > 0 && rest[0].number == s.call {
			next, rest = append(next, rest[0]), rest[1:]
		} else {
			next = append(next, &call{number: s.call})
		}
	}
	for _, call := range rest {
		freed += call.reserved
	}
	p.room.Release(freed)
	clear(p.calls)
	p.calls, p.spare = next, p.calls
}

// holding returns the bytes of unfinished requests, and of results, in memory.
func (p *peer) holding() (requests, results int) {
	for _, call := range p.calls {
		requests += cap(call.in.data)
		results += call.out.Len()
	}
	return requests, results
}

// job is a request that has arrived whole.
type job struct {
	ctx  context.Context
	call *call
	in   incoming
}

// start serves a request on a goroutine that has served one before if it can,
// since growing a new stack takes longer than reading a small file.
func (p *peer) start(first job) {
	select {
	case p.standby <- first:
		return
	default:
	}
	go func() {
		for next := first; ; p.standing.Store(false) {
			p.serve(next.ctx, next.call, next.in)
			if next = (job{}); p.standing.Swap(true) {
				return
			}
			select {
			case next = <-p.standby:
			case <-p.life.Done():
				return
			}
		}
	}()
}

func (p *peer) serve(ctx context.Context, call *call, in incoming) {
	result, reserved := p.expandAndAnswer(ctx, call, in)
	out := prepare(result, p.terms.compress)
	p.server.mu.Lock()
	if p.wantsLocked(call) {
		call.out, call.reserved = out, reserved
	} else {
		p.room.Release(reserved)
	}
	p.server.serving--
	paced := p.pace > 0
	p.server.mu.Unlock()
	// Sending from here saves waking another thread.
	if paced || !p.turn.try() {
		p.wake.raise()
		return
	}
	defer p.turn.end()
	if until := p.sendDue(p.life); time.Until(until) <= maxProbe {
		p.wake.raise() // a pace began meanwhile
	}
}

// expandAndAnswer is answer, once the server has room for the expanded request. A few bytes can expand to 32 MiB.
func (p *peer) expandAndAnswer(ctx context.Context, call *call, in incoming) (Message, int64) {
	room, weight := p.server.smallRoom, int64(1)
	if size := expandedSize(in.data, in.compressed); size > smallMessage {
		room, weight = p.server.largeRoom, int64(size)
	}
	if !room.TryAcquire(weight) && !p.awaitRoom(room, weight, call, len(in.data)) {
		return Message{}, 0
	}
	defer room.Release(weight)
	request, err := expand(in.data, in.compressed)
	if err != nil {
		request = nil
	}
	return p.answer(ctx, call, request)
}

// awaitRoom takes weight from room, unless the client gives up the call meanwhile.
func (p *peer) awaitRoom(room *semaphore.Weighted, weight int64, call *call, size int) bool {
	const goroutineSize = 8 << 10
	p.waiting.Add(int64(size + goroutineSize))
	defer p.waiting.Add(-int64(size + goroutineSize))
	if err := room.Acquire(p.life, weight); err != nil {
		return false
	}
	if !p.wants(call) {
		room.Release(weight)
		return false
	}
	return true
}

// sendDue sends frames until none is due, and returns when to look again.
func (p *peer) sendDue(ctx context.Context) (until time.Time) {
	for sent := true; sent && ctx.Err() == nil; {
		until, sent = p.send(ctx)
	}
	return until
}

// answer returns a call's result, and the room that it has taken. A result's size
// is known only once it is made, so a large one that does not fit is thrown away
// and asked for again in its turn, as it would be on a new connection.
func (p *peer) answer(ctx context.Context, call *call, request []byte) (Message, int64) {
	handler := p.server.config.Handler
	result := handler(ctx, request, call.stamp)
	size := int64(result.Len())
	switch {
	case size <= smallMessage:
		return result, 0
	case p.room.TryAcquire(size):
		return result, size
	case p.room.Acquire(p.life, size) != nil:
		return Message{}, 0
	}
	if !p.wants(call) {
		return Message{}, size
	}
	return handler(ctx, request, Stamp{call.stamp.Mark, true}), size
}

func (p *peer) wants(call *call) bool {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.wantsLocked(call)
}

func (p *peer) wantsLocked(call *call) bool {
	if p.dropped {
		return false
	}
	i, found := p.find(call.number)
	return found && p.calls[i] == call
}

func (p *peer) run(ctx context.Context) {
	defer close(p.stopped)
	defer p.turn.take() // for good
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		p.turn.take()
		until := p.sendDue(ctx)
		p.turn.end()
		p.wake.wait(ctx, timer, until)
	}
}

// send sends a frame if one is due, and otherwise says when to look again.
func (p *peer) send(ctx context.Context) (until time.Time, sent bool) {
	s := p.server
	s.mu.Lock()
	now, channel := time.Now(), s.channel
	p.sending = false
	if p.dropped || channel == nil || (!p.owed && !p.hasPieces()) {
		defer s.mu.Unlock()
		return p.idleLocked(now), false
	}
	if turn := p.sentAt.Add(p.pace); p.credit == 0 && now.Before(turn) {
		s.mu.Unlock()
		return turn, false
	}
	p.credit, p.sentAt, p.sending = max(p.credit-1, 0), now, true
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	h := header{clock: s.clock.read(now), peers: s.presentLocked(), mark: s.config.Mark()}
	packet, _ := p.build((*buffer)[:0], h, s.payload.Apply(p.terms.payload), now, nil)
	if p.flow.roundTrip > 0 {
		s.roundTrip.Store(int64(p.flow.roundTrip))
	}
	s.mu.Unlock()
	*buffer = p.keys.seal(packet)
	s.Count(1+max(h.peers, 1), len(*buffer))
	// A packet that cannot be sent is one more lost packet.
	_ = sendPacket(ctx, channel, *buffer, p.terms.binary)
	return time.Time{}, true
}

// idleLocked deals with a peer that has gone quiet, and returns when to look again.
func (p *peer) idleLocked(now time.Time) time.Time {
	if due := p.heard.Add(quiet); p.dropped || now.Before(due) {
		return due
	}
	p.absent = true
	p.server.recount.raise()
	if requests, results := p.holding(); requests+results > maxKept {
		p.dropLocked()
	}
	return now.Add(quiet)
}
