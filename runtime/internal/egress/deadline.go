package egress

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// stallTimeout is how long a plain HTTP exchange may wait for the next piece of a request's
// body, for the response's header, or for the client to read. Nothing bounds a whole
// exchange, since a download may be large and slow. Tunnels have no deadline: the protocol
// inside may be silent for hours.
const stallTimeout = 10 * time.Minute

// patientWriter gives each write of a response a deadline of its own.
type patientWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

func (w patientWriter) extend() {
	// This fails only on a closed connection, which the write reports.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.timeout))
}

func (w patientWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w patientWriter) Write(data []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(data)
}

// Unwrap lets an http.ResponseController flush and hijack.
func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// patientBody gives each read of a request's body a deadline of its own.
type patientBody struct {
	io.ReadCloser
	writer patientWriter
	ended  bool

	mu sync.Mutex
	// left means that the handler has returned. HTTP/2's writer panics if it is used then.
	left bool
}

// leaveHandler must be deferred by the handler, since a transport may read on after an early answer.
func (b *patientBody) leaveHandler() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left = true
}

func (b *patientBody) Read(data []byte) (int, error) {
	if err := b.extend(); err != nil {
		return 0, err
	}
	n, err := b.ReadCloser.Read(data)
	b.ended = err != nil
	return n, err
}

func (b *patientBody) extend() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left {
		return http.ErrBodyReadAfterClose
	}
	// Once the body has ended, the server reads on to notice a client that leaves. A
	// deadline on that read would cancel the request.
	if !b.ended {
		b.writer.extend() // the first read may send "100 Continue"
		_ = http.NewResponseController(b.writer).SetReadDeadline(time.Now().Add(b.writer.timeout))
	}
	return nil
}
