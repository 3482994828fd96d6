package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/towline-dev/towline/protocol"
)

const (
	// defaultBodyPatience is how long a body, sent or received, may keep the gateway waiting.
	defaultBodyPatience = time.Minute
	// slowestBody, in bytes a second, is the pace that earns that patience back.
	slowestBody = 256
	// drainPatience is how long the server may spend discarding the rest of a
	// refused body, so that closing the connection does not destroy the answer.
	drainPatience = time.Second
)

// timedBody puts deadlines on a request's body. One deadline for the whole request
// would end large uploads and long commands, so only the time spent waiting in Read
// counts, and each byte that arrives buys more.
type timedBody struct {
	io.ReadCloser
	response http.ResponseWriter
	// left is how long the next Read may wait, and never more than patience.
	left, patience time.Duration
	ended          bool
}

// timeBody wraps the body of r, which must not be empty. The caller calls finish
// when the handler has returned.
func timeBody(w http.ResponseWriter, r *http.Request, patience time.Duration) *timedBody {
	if r.ProtoMajor == 1 {
		// To reuse a connection, net/http waits for the rest of the body before it
		// sends an answer. Read takes this back once there is no rest.
		w.Header().Set("Connection", "close")
	}
	return &timedBody{ReadCloser: r.Body, response: w, left: patience, patience: patience}
}

func (b *timedBody) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	began := time.Now()
	b.setDeadline(began.Add(b.left))
	n, err := b.ReadCloser.Read(p)
	b.setDeadline(time.Time{})
	earned := time.Duration(n) * time.Second / slowestBody
	b.left = min(b.left-time.Since(began)+earned, b.patience)

	switch {
	case err == nil:
	case err == io.EOF:
		b.ended = true
		b.response.Header().Del("Connection")
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errors.Join(errStalled, protocol.Errorf(protocol.Timeout,
			"the body stopped for %v, or came at less than %d bytes a second", b.patience, slowestBody))
	default:
		err = protocol.Errorf(protocol.BadRequest, "the body was cut short: %v", err)
	}
	return n, err
}

func (b *timedBody) finish() {
	if !b.ended {
		b.setDeadline(time.Now().Add(drainPatience))
	}
}

func (b *timedBody) setDeadline(deadline time.Time) {
	// It fails only on a closed connection, which the next Read reports.
	_ = http.NewResponseController(b.response).SetReadDeadline(deadline)
}

// boundedBody fails once more than limit bytes have been read.
type boundedBody struct {
	io.ReadCloser
	limit, read int64
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	if b.read > b.limit {
		return 0, bodyTooLarge(b.limit)
	}
	return n, err
}

func bodyTooLarge(limit int64) error {
	return protocol.Errorf(protocol.TooLarge, "the body is larger than this gateway's limit of %d bytes", limit)
}
