package gateway

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
)

// restoredHeader is on the answers for a session that has gone back to a snapshot, and says to when.
// It has a value for each time, since an answer that told of the one before may never have arrived.
const restoredHeader = "Towline-Restored-From"

// replayableBody keeps what has been read of a body, until the request is known to stay.
// That is one message at most, since nothing reads a stream before then.
type replayableBody struct {
	body io.Reader
	trip *fleet.Trip
	read []byte
}

func (b *replayableBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if b.trip.Settled() {
		b.read = nil
	} else {
		b.read = append(b.read, p[:n]...)
	}
	return n, err
}

// Close leaves the body open for a replay. The server closes it.
func (*replayableBody) Close() error { return nil }

func (b *replayableBody) replay() io.Reader { return io.MultiReader(bytes.NewReader(b.read), b.body) }

// tripAnswer drops the answer of a handler whose request is to be passed on.
type tripAnswer struct {
	http.ResponseWriter
	trip  *fleet.Trip
	begun bool
}

func (a *tripAnswer) stays() bool {
	if a.begun {
		return true
	}
	if _, leaves := a.trip.Next(); leaves {
		return false
	}
	for _, moment := range a.trip.Rollbacks() {
		a.Header().Add(restoredHeader, moment.Format(time.RFC3339Nano))
	}
	a.begun = true
	return true
}

func (a *tripAnswer) WriteHeader(status int) {
	if a.stays() {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *tripAnswer) Write(p []byte) (int, error) {
	if !a.stays() {
		return len(p), nil
	}
	return a.ResponseWriter.Write(p)
}

func (a *tripAnswer) FlushError() error {
	if !a.stays() {
		return nil
	}
	return http.NewResponseController(a.ResponseWriter).Flush()
}

func (a *tripAnswer) Flush() { _ = a.FlushError() } // the next Write reports it

func (a *tripAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// pump feeds a body to another replica. Reading a body touches the answer's headers and
// deadlines, so it must be over before an answer begins, which a transport does not promise.
type pump struct {
	*io.PipeReader
	// stop waits for the reading to end, and returns the body's own fault, if it had one.
	stop func() error
}

func startPump(w http.ResponseWriter, body io.Reader) pump {
	reader, writer := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(writer, body)
		ended <- err
		writer.CloseWithError(err)
	}()
	stop := func() error {
		reader.Close()
		select {
		case err := <-ended:
			if err == io.ErrClosedPipe {
				return nil
			}
			return err
		case <-time.After(drainPatience):
		}
		for {
			// Each read sets a deadline of its own, which can undo this one.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now())
			select {
			case <-ended:
				return nil
			case <-time.After(drainPatience / 10):
			}
		}
	}
	return pump{reader, sync.OnceValue(stop)}
}
