package gateway

import (
	"net/http"
	"slices"
	"time"
)

// answerPart is how much of an answer must leave within one deadline.
const answerPart = 64 << 10

// timedAnswer puts deadlines on the answer to a request that holds part of the
// buffers, which a caller who stopped reading would otherwise keep from everyone
// else. Other answers have none, so a download or a stream may wait for its reader.
type timedAnswer struct {
	http.ResponseWriter
	account  *account
	patience time.Duration
}

func (a timedAnswer) Write(data []byte) (written int, err error) {
	if !a.account.counted() {
		return a.ResponseWriter.Write(data)
	}
	// In HTTP/2 a deadline that is left in place ends the stream, even between writes.
	defer a.setDeadline(time.Time{})
	for part := range slices.Chunk(data, answerPart) {
		a.setDeadline(time.Now().Add(a.patience))
		n, err := a.ResponseWriter.Write(part)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what [http.ResponseController] flushes by.
func (a timedAnswer) FlushError() error {
	if a.account.counted() {
		a.setDeadline(time.Now().Add(a.patience))
		defer a.setDeadline(time.Time{})
	}
	return http.NewResponseController(a.ResponseWriter).Flush()
}

// Flush is what Connect flushes by. The next Write reports a failure.
func (a timedAnswer) Flush() { _ = a.FlushError() }

func (a timedAnswer) setDeadline(deadline time.Time) {
	// It fails only on a closed connection, which the next Write reports.
	_ = http.NewResponseController(a.ResponseWriter).SetWriteDeadline(deadline)
}
