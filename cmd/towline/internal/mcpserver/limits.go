package mcpserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/towline-dev/towline/internal/text/jsonsize"
	"github.com/towline-dev/towline/protocol"
)

// The SDK decodes parts of a message into maps, and starts a goroutine for each
// message of a batch, so a limit on bytes alone would not bound its memory.
const (
	maxValues = 20_000
	maxDepth  = 200
)

var limitsText = fmt.Sprintf("up to %d bytes, %d values and %d levels", protocol.MaxMessage, maxValues, maxDepth)

func tooComplex(message []byte) bool {
	values, depth := jsonsize.Values(message)
	return values > maxValues || depth > maxDepth
}

// limitBody refuses a request whose body passes the limits, before next decodes it.
func limitBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, protocol.MaxMessage))
		_, tooLong := errors.AsType[*http.MaxBytesError](err)
		switch {
		case tooLong || tooComplex(body):
			http.Error(w, "a request may have "+limitsText, http.StatusRequestEntityTooLarge)
		case err != nil:
			http.Error(w, "the request's body did not arrive whole and in time", http.StatusBadRequest)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}
	})
}
