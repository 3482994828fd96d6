// Package dispatch is the daemon's end of the link. It takes requests from a
// Realtime channel or from within the process, refuses the malformed, and hands
// the rest to a [Handler] in such a way that one with effects runs once.
//
// Start with [Open], then call [Dispatcher.Listen] or [Dispatcher.Do].
// docs/link.md states the rules.
package dispatch

import (
	"context"
	"sync"

	"github.com/towline-dev/towline/internal/wire/journal"
	"github.com/towline-dev/towline/protocol"
)

// Limits on the requests in flight. Beyond them a request gets busy.
const (
	MaxRunning      = 512
	maxRunningBytes = 256 << 20
)

// Handler runs one valid request, and must not modify it. It is called
// concurrently, for every operation but cancel and unpair. It need not set the
// result's ID.
//
// ctx ends when the request is canceled or the dispatcher closes, never because
// a connection was lost. context.Cause is then ErrCanceled or ErrClosing, and
// protocol.Failure(req.ID, context.Cause(ctx)) is a fitting result.
type Handler func(ctx context.Context, req *protocol.Request) *protocol.Result

// The causes with which a handler's context ends.
var (
	ErrCanceled error = protocol.Errorf(protocol.Canceled, "the request was canceled")
	ErrClosing  error = protocol.Errorf(protocol.Interrupted,
		"the daemon stopped while the request ran; check what it did before repeating it under a new id")
)

// Options are a dispatcher's callbacks. Each may be nil, and may be called
// concurrently.
type Options struct {
	// OnRefused reports a request that failed without reaching the handler. All
	// in req is the agent's text, and any of it may be missing.
	OnRefused func(req *protocol.Request, result *protocol.Result)
	// OnUnpair answers unpair, perhaps more than once. It should forget the
	// pairing, refuse all other requests, and close the listener once the result
	// has had time to leave. Without it, unpair is denied.
	OnUnpair func() error
	// OnPanic reports a handler's panic. The request fails with internal.
	OnPanic func(req *protocol.Request, value any, stack []byte)
}

// Dispatcher runs requests. It is safe for concurrent use.
type Dispatcher struct {
	handler Handler
	options Options
	journal *journal.Journal
	active  sync.WaitGroup
	reading chan struct{}

	mu           sync.Mutex
	closed       bool
	running      map[name]*run
	runningBytes int
	canceled     tombstones
}

// name identifies a request.
type name struct{ scope, id string }

// Open returns a dispatcher whose journal is in dir. The caller must keep other
// processes out of dir.
func Open(dir string, handler Handler, options Options) (*Dispatcher, error) {
	j, err := journal.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Dispatcher{
		handler: handler, options: options, journal: j, reading: make(chan struct{}, maxReading),
		running: map[name]*run{},
	}, nil
}

// Do runs a request for a caller in this process and returns its result, never
// nil. If ctx ends the request is canceled, and Do returns when the handler has.
// The handler's context carries ctx's values.
func (d *Dispatcher) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	return d.do(ctx, req, arrival{})
}

// Close ends the running requests as interrupted, waits for their handlers, and
// syncs the journal. Close it before its listeners, so that those results can
// still be sent.
func (d *Dispatcher) Close() error {
	d.mu.Lock()
	d.closed = true
	for _, r := range d.running {
		r.cancel(ErrClosing)
	}
	d.mu.Unlock()
	d.active.Wait()
	return d.journal.Close()
}
