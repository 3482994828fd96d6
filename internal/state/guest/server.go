//go:build linux

package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

const (
	// maxGuests bounds the connections. One more is refused.
	maxGuests = 256
	// maxWarnings bounds those that are kept for guests. Later ones are only in the audit log.
	maxWarnings = 256
	// talkPatience bounds the wait for a hello, and for a guest to take its last frame.
	talkPatience = 10 * time.Second
)

// Session is what a server offers. Both functions are called concurrently.
type Session struct {
	Do func(context.Context, *protocol.Request) *protocol.Result
	// Terms returns those in force. It is called for each request, since the owner can change them.
	Terms func() Terms
}

// Server admits guests to one session. Its zero value is ready for [Server.Warn] and [Server.Revoke],
// and it is safe for concurrent use.
type Server struct {
	session  Session
	listener net.Listener
	serving  sync.WaitGroup
	// deserted is closed when the last guest has left. It is nil if the session does not end with them.
	deserted chan struct{}

	mu       sync.Mutex
	visits   map[*visit]bool
	closed   bool
	warnings []string
	// last is the guest that left the session deserted. It waits to hear how the session ended.
	last *visit
}

// Listen admits guests until Close. The caller must hold the session's lock.
func (s *Server) Listen(place session.Session, offer Session) (err error) {
	s.session = offer
	s.listener, err = place.Listen(socketName)
	if err != nil {
		return fmt.Errorf("opening the socket for local agents: %w", err)
	}
	s.serving.Go(s.accept)
	return nil
}

// ListenFor is Listen for a session that lasts as long as its guests, of whom first has started it. The
// channel is closed when the last has left. That one waits for the process to exit; see [Server.Finish].
func (s *Server) ListenFor(first net.Conn, place session.Session, offer Session) (<-chan struct{}, error) {
	// The lock keeps a quick guest from coming and going before the first is counted.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deserted = make(chan struct{})
	if err := s.Listen(place, offer); err != nil {
		return nil, err
	}
	s.admitLocked(first)
	return s.deserted, nil
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		s.mu.Lock()
		s.admitLocked(conn)
		s.mu.Unlock()
	}
}

func (s *Server) admitLocked(conn net.Conn) {
	if s.closed {
		conn.Close()
		return
	}
	if len(s.visits) >= maxGuests {
		Refuse(conn, fmt.Errorf("the session has %d local commands joined to it, which is the limit", maxGuests))
		return
	}
	v := &visit{wire: &wire{Conn: conn}, server: s, news: make(chan struct{}, 1), calls: map[uint64]func(){}}
	v.life, v.end = context.WithCancelCause(context.Background())
	if s.visits == nil {
		s.visits = map[*visit]bool{}
	}
	s.visits[v] = true
	s.serving.Go(v.serve)
}

// Refuse tells a guest why it cannot be served, and closes its connection.
func Refuse(conn net.Conn, why error) {
	(&wire{Conn: conn}).say(kindRefused, why.Error())
	conn.Close()
}

// Warn passes a warning to the guests, those that come later included. It does not wait for them.
func (s *Server) Warn(sentence string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, sentence)
	}
	for v := range s.visits {
		select {
		case v.news <- struct{}{}:
		default:
		}
	}
}

func (s *Server) warningsFrom(first int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.warnings[first:]
}

// Revoke sends the present guests away for good, and cancels their requests.
func (s *Server) Revoke() { s.endVisits(ErrRevoked) }

// yield sends the guests away, if the session ends with them and nothing of theirs runs. An idle shell does not count.
func (s *Server) yield(ctx context.Context) error {
	if s.deserted == nil {
		return nil
	}
	// A pause would hold the request.
	ctx, cancel := context.WithTimeout(ctx, talkPatience/2)
	defer cancel()
	list := &protocol.Request{ID: rand.Text(), Type: protocol.OpProcList}
	listed := s.session.Do(context.WithValue(ctx, ownerKey{}, true), list)
	if err := listed.Err(); err != nil {
		return fmt.Errorf("its processes cannot be listed: %w", err)
	}
	for _, process := range listed.Procs {
		if process.Running {
			return fmt.Errorf("it is running %q in the background", safetext.Short(process.Cmd, 80))
		}
	}
	if s.isAnswering() {
		return errors.New("one of its requests is running")
	}
	s.endVisits(ErrYielded)
	return nil
}

func (s *Server) isAnswering() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for v := range s.visits {
		if v.hasCalls() {
			return true
		}
	}
	return false
}

func (s *Server) endVisits(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for v := range s.visits {
		v.end(cause)
	}
}

// Close cancels the guests' requests, and waits for them. Call it before closing the session.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.listener != nil {
		s.listener.Close()
	}
	s.endVisits(net.ErrClosed)
	s.serving.Wait()
}

// Finish gives the last guest the warnings that came after it left, and the session's error, if any.
func (s *Server) Finish(err error) {
	if s.last == nil {
		return
	}
	_ = s.last.SetWriteDeadline(time.Now().Add(talkPatience))
	s.last.passWarnings()
	if err != nil {
		s.last.say(kindRefused, err.Error())
	}
}

// depart reports whether v was the last guest of a session that ends with them.
func (s *Server) depart(v *visit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.visits, v)
	if s.deserted == nil || s.closed || len(s.visits) > 0 {
		return false
	}
	s.closed, s.last = true, v
	close(s.deserted)
	return true
}
