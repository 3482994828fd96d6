package phoenix

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBacklog matches the heap at which Supabase kills a slow reader's socket.
	maxBacklog = 50_000_000
	// A peer that takes no chunk for stallTimeout is gone.
	chunkSize    = 64 << 10
	stallTimeout = 30 * time.Second
	closeLinger  = time.Second
)

var errSlowReader = errors.New("the peer reads too slowly")

// Spool is a connection whose Write never blocks. Bytes go straight to the
// kernel on the caller's goroutine, which is what keeps round trips short. What
// the kernel will not take is queued, and a goroutine runs until the queue is
// empty. If the queue stalls or passes 50 MB, the connection is closed.
type Spool struct {
	net.Conn
	readNow, writeNow func([]byte) int
	heard             atomic.Bool

	mu      sync.Mutex
	queue   [][]byte
	backlog int           // bytes queued or being written
	drained chan struct{} // set while the goroutine runs, which closes it
	err     error
}

// NewSpool wraps conn.
func NewSpool(conn net.Conn) *Spool {
	s := &Spool{Conn: conn}
	s.readNow, s.writeNow = directIO(conn)
	return s
}

func (s *Spool) Read(p []byte) (n int, err error) {
	if s.readNow != nil {
		n = s.readNow(p)
	}
	if n == 0 {
		n, err = s.Conn.Read(p)
	}
	if n > 0 {
		s.heard.Store(true)
	}
	return n, err
}

func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	rest := p
	if s.drained == nil && s.writeNow != nil {
		rest = p[s.writeNow(p):]
	}
	if len(rest) == 0 {
		return len(p), nil
	}
	s.backlog += len(rest)
	if s.backlog > maxBacklog {
		s.err, s.queue = errSlowReader, nil
		go s.Conn.Close() // a TLS connection would block here
		return 0, s.err
	}
	if last := len(s.queue) - 1; last >= 0 && len(s.queue[last])+len(rest) <= chunkSize {
		s.queue[last] = append(s.queue[last], rest...)
	} else {
		s.queue = append(s.queue, append([]byte(nil), rest...))
	}
	if s.drained == nil {
		s.drained = make(chan struct{})
		go s.drain()
	}
	return len(p), nil
}

func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		data := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		s.mu.Unlock()
		err := s.writeSteadily(data)
		s.mu.Lock()
		s.backlog -= len(data)
		if err != nil {
			s.err, s.queue = err, nil
		}
	}
	close(s.drained)
	s.drained = nil
}

func (s *Spool) writeSteadily(data []byte) error {
	for len(data) > 0 {
		_ = s.Conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		n, err := s.Conn.Write(data[:min(len(data), chunkSize)])
		if err != nil {
			_ = s.Conn.Close()
			return err
		}
		data = data[n:]
	}
	_ = s.Conn.SetWriteDeadline(time.Time{})
	return nil
}

// full returns nil if fewer than limit bytes are queued, and otherwise a
// channel that is closed when the queue has emptied or failed.
func (s *Spool) full(limit int) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog < limit {
		return nil
	}
	return s.drained
}

// Close gives what is queued a second to leave, then closes the connection.
func (s *Spool) Close() error {
	if drained := s.full(0); drained != nil {
		select {
		case <-drained:
		case <-time.After(closeLinger):
		}
	}
	return s.Conn.Close()
}

// SetDeadline sets the read deadline, since writes never wait.
func (s *Spool) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

// SetWriteDeadline does nothing, since writes never wait.
func (s *Spool) SetWriteDeadline(time.Time) error { return nil }

// SpoolListener wraps each connection that it accepts in a [Spool].
type SpoolListener struct{ net.Listener }

// Accept implements [net.Listener].
func (l SpoolListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return NewSpool(conn), nil
}
