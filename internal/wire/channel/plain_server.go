package channel

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// Limits on the plain requests that have arrived and are not yet answered. Beyond them a request is dropped
// unread. They are above the dispatcher's, so that a busy daemon can still say so.
const (
	maxPlainRequests = 2048
	maxPlainBytes    = 320 << 20
)

// plainServer answers requests that are JSON broadcasts.
type plainServer struct {
	link.Meter
	membership *membership
	handlers   Handlers
	// requests and bytes count toward the limits. Only receive raises them, on the socket's goroutine.
	requests, bytes atomic.Int64

	mu             sync.Mutex
	joined, closed bool
	changed        chan struct{} // closed and replaced when either changes
}

func newPlainServer(m *membership, handlers Handlers) *plainServer {
	return &plainServer{membership: m, handlers: handlers, changed: make(chan struct{})}
}

func (s *plainServer) up()        { s.change(func() { s.joined = true }) }
func (s *plainServer) down(error) { s.change(func() { s.joined = false }) }

func (s *plainServer) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Close gives the results of a closed dispatcher a moment to leave.
func (s *plainServer) Close() {
	deadline := time.Now().Add(time.Second)
	for s.requests.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(2 * time.Millisecond)
	}
	s.change(func() { s.closed = true })
}

func (s *plainServer) receive(message realtime.Message) {
	if message.Event != requestEvent {
		return
	}
	s.Count(plainCost, len(message.Payload))
	size := int64(len(message.Payload))
	if s.requests.Load() >= maxPlainRequests || s.bytes.Load()+size > maxPlainBytes {
		return
	}
	s.requests.Add(1)
	s.bytes.Add(size)
	data := bytes.Clone(message.Payload)
	go func() {
		defer s.requests.Add(-1)
		defer s.bytes.Add(-size)
		answer := s.handlers.AnswerPlain(data, s.membership.plainRoom)
		if answer != nil {
			s.send(answer)
		}
	}()
}

// AnswerPlain returns the JSON that answers a plain request, or nil if there is none to send. It asks room how
// many bytes that may have once the request has run, since the limit can fall meanwhile.
func (h Handlers) AnswerPlain(data []byte, room func() int) []byte {
	req := new(protocol.Request)
	var result *protocol.Result
	if err := req.UnmarshalJSON(data); err != nil {
		result = h.Malformed(req, err)
	} else {
		setPlainDefaults(req)
		result = h.Plain(req)
	}
	if result == nil {
		return nil
	}
	return fit(req, result, room())
}

// send waits a while for a channel that is down, since a simple client never asks twice.
func (s *plainServer) send(answer []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), link.MaxLife)
	defer cancel()
	for {
		s.mu.Lock()
		joined, closed, changed := s.joined, s.closed, s.changed
		s.mu.Unlock()
		if closed {
			return
		}
		if joined {
			err := s.membership.channel.SendJSON(ctx, resultEvent, answer)
			if err == nil {
				s.Count(plainCost, len(answer))
				return
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
