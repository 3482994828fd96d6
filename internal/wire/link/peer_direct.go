package link

import (
	"bytes"
	"context"
	"time"
)

// Tuning of the pauses between a peer's dials.
const (
	firstPause = 250 * time.Millisecond
	maxPause   = 5 * time.Minute
	// A direct path that lasted this long worked, so its end starts the pauses afresh.
	settled = 30 * time.Second
	// maxUnproved is how many packets may come before a socket's first frame. A client sends one.
	maxUnproved = 4
)

// follower takes up one client's offers, one at a time.
type follower struct {
	offers chan []byte // holds the latest
	stop   context.CancelFunc
}

// offeredLocked notes an offer, and starts to follow the client's at its first.
func (p *peer) offeredLocked(offer []byte) {
	if p.server.config.Dial == nil || len(offer) > MaxOffer {
		return
	}
	if p.follower == nil {
		// It outlives the peer, whose last frame may take the direct path.
		ctx, stop := context.WithCancel(context.Background())
		offers := make(chan []byte, 1)
		p.follower = &follower{offers, stop}
		p.server.workers.Go(func() { p.follow(ctx, offers) })
	}
	select {
	case <-p.follower.offers:
	default:
	}
	p.follower.offers <- bytes.Clone(offer)
}

// stopFollowingLocked closes the direct path, if there is one.
func (p *peer) stopFollowingLocked() {
	if p.follower != nil {
		p.follower.stop()
		p.follower = nil
	}
}

// moveLocked follows the client to the path of its latest frame. A client never returns to a direct path.
func (p *peer) moveLocked(to Path) {
	if to == p.path {
		return
	}
	if left, ok := p.path.(*directPath); ok {
		left.hangUp()
	}
	p.path = to
	p.flow.forgetRoundTrips()
}

// ResetDirect closes every direct path, and has each client's next offer taken up without a pause.
func (s *Server) ResetDirect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		p.stopFollowingLocked()
	}
}

func (p *peer) follow(ctx context.Context, offers <-chan []byte) {
	var pause time.Duration
	for {
		var offer []byte
		select {
		case offer = <-offers:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		used := p.serveDirect(ctx, offer)
		ended := time.Now()
		switch {
		case !used:
			// However soon it failed, so that the time of the next dial says nothing of what was at this address.
			ended = began.Add(proofTime)
		case ended.Sub(began) > settled:
			pause = 0
		}
		pause = min(max(2*pause, firstPause), maxPause)
		select {
		case <-time.After(time.Until(ended.Add(pause))):
		case <-ctx.Done():
			return
		}
	}
}

// serveDirect dials, and serves the socket until it ends. It reports whether the client moved to it.
func (p *peer) serveDirect(ctx context.Context, offer []byte) (used bool) {
	s := p.server
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(proofTime, func() { cancel(context.DeadlineExceeded) })
	defer deadline.Stop()
	socket, err := s.config.Dial(ctx, offer)
	if err != nil {
		return false
	}
	defer socket.Close()
	path := newDirectPath(ctx, socket)
	s.mu.Lock()
	s.up[path] = true
	s.mu.Unlock()
	defer s.Down(path, nil)

	receive := func(packet []byte) { s.Receive(path, packet) }
	for i := 0; i < maxUnproved && !used && err == nil; i++ {
		err = socket.Receive(directPacket, receive)
		used = p.takes(path)
	}
	if !used {
		return false
	}
	deadline.Stop()
	socket.Proved()
	for err == nil {
		err = socket.Receive(directPacket, receive)
	}
	return true
}

func (p *peer) takes(path Path) bool {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.path == path
}
