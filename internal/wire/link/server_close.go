package link

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// SetSecret replaces the secret. From then on nothing sealed with the old one
// is accepted, no result is sent to its holders, and their handlers' contexts end.
func (s *Server) SetSecret(secret [32]byte) {
	s.mu.Lock()
	s.identity.Secret = secret
	s.distrust()
	s.trusted, s.distrust = context.WithCancel(context.Background())
	farewell := s.dropAllLocked(frameLeaving | frameRevoked)
	s.mu.Unlock()
	farewell()
	s.mu.Lock()
	defer s.mu.Unlock()
	for path := range s.up {
		s.announce(path)
	}
}

// dropAllLocked drops every connection. The caller then unlocks and calls
// farewell, which tells the clients.
func (s *Server) dropAllLocked(flags byte) (farewell func()) {
	peers := slices.Collect(maps.Values(s.peers))
	up := maps.Clone(s.up)
	s.pending = nil
	var followers []*follower
	for _, p := range peers {
		// Its direct path must stay open for the last frame.
		if p.follower != nil {
			followers = append(followers, p.follower)
			p.follower = nil
		}
		p.dropLocked()
	}
	return func() {
		var all sync.WaitGroup
		for _, p := range peers {
			<-p.stopped
			if up[p.path] {
				all.Go(func() { p.sendLast(p.path, flags) })
			}
		}
		all.Wait()
		for _, f := range followers {
			f.stop()
		}
	}
}

// Close gives results up to a second to finish and leave, and tells the clients.
// Handlers that take longer go on.
func (s *Server) Close() {
	deadline := time.Now().Add(time.Second)
	for time.Now().Before(deadline) {
		busy := s.flush()
		if !busy {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	s.mu.Lock()
	s.stop()
	farewell := s.dropAllLocked(frameLeaving)
	s.mu.Unlock()
	farewell()
	s.workers.Wait()
}

// flush lifts the pace, and reports whether any result is still to be sent.
func (s *Server) flush() (busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		p.pace = 0
		p.wake.raise()
		busy = busy || p.sending || p.hasPieces()
	}
	return (busy || s.serving > 0) && len(s.up) > 0
}
