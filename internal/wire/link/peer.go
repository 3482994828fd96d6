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
	path    Path                // of the client's latest frame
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
	// follower is nil until the client offers a direct path.
	follower *follower

	// Each frame from the client pays for one in return. Others keep to its pace,
	// and results that finish meanwhile share a frame.
	credit int
	pace   time.Duration
	sentAt time.Time

	sending bool // a frame is on its way out
	absent  bool // it has been quiet for too long to be counted
	dropped bool
	spare   []*call // the previous list of calls, whose memory the next one reuses
}

func (p *peer) dropLocked() {
	p.dropped = true
	p.stop()
	p.stopFollowingLocked()
	delete(p.server.peers, p.keys.id)
	p.server.recount.raise()
}

func (p *peer) receiveLocked(path Path, f *frame, latest bool) {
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
		p.moveLocked(path)
		p.pace = min(f.pace, maxProbe)
		p.followLocked(f.status)
		p.confirm(f, now)
	}
	age := p.server.clock.read(now) - f.clock
	unfinished := false
	for _, piece := range f.pieces {
		if piece.call == offerCall {
			p.offeredLocked(piece.data)
			continue
		}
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
		isNew := call.in.add(piece)
		if isNew && call.in.whole() {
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
	rest, next := p.calls, p.spare[:0]
	var freed int64
	for _, s := range listed {
		for len(rest) > 0 && rest[0].number < s.call {
			freed += rest[0].reserved
			rest = rest[1:]
		}
		if len(rest) > 0 && rest[0].number == s.call {
			next = append(next, rest[0])
			rest = rest[1:]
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

// sendDue sends frames until none is due, and returns when to look again.
func (p *peer) sendDue(ctx context.Context) (until time.Time) {
	sent := true
	for sent && ctx.Err() == nil {
		until, sent = p.send(ctx)
	}
	return until
}

func (p *peer) run(ctx context.Context) {
	defer close(p.stopped)
	defer p.turn.take() // and never end it, so that sendLast has the connection to itself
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
	now, path := time.Now(), p.path
	p.sending = false
	if p.dropped || !s.up[path] || (!p.owed && !p.hasPieces()) {
		defer s.mu.Unlock()
		return p.idleLocked(now), false
	}
	turn := p.sentAt.Add(p.pace)
	if p.credit == 0 && now.Before(turn) {
		s.mu.Unlock()
		return turn, false
	}
	p.credit = max(p.credit-1, 0)
	p.sentAt = now
	p.sending = true
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	h := header{clock: s.clock.read(now), peers: s.presentLocked(), mark: s.config.Mark()}
	packet, _ := p.build((*buffer)[:0], h, path.MaxPacket(p.terms.payload, p.terms.binary), now, nil)
	if p.flow.roundTrip > 0 {
		s.roundTrip.Store(int64(p.flow.roundTrip))
	}
	s.mu.Unlock()
	*buffer = p.keys.seal(packet)
	s.Count(path.Budget().Cost(h.peers), len(*buffer))
	// A packet that cannot be sent is one more lost packet.
	_ = path.Send(ctx, *buffer, p.terms.binary)
	return time.Time{}, true
}

// idleLocked deals with a peer that has gone quiet, and returns when to look again.
func (p *peer) idleLocked(now time.Time) time.Time {
	due := p.heard.Add(quiet)
	if p.dropped || now.Before(due) {
		return due
	}
	p.absent = true
	p.server.recount.raise()
	if requests, results := p.holding(); requests+results > maxKept {
		p.dropLocked()
	}
	return now.Add(quiet)
}
