package dispatch

import (
	"context"
	"crypto/sha256"
	"errors"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/internal/wire/journal"
	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/protocol"
)

// run is a request between its admission and its result.
type run struct {
	req    *protocol.Request
	size   int
	cancel context.CancelCauseFunc
	done   chan struct{}
	result *protocol.Result // set before done is closed
}

// arrival says how a request came.
type arrival struct {
	// stamp says when the request was first sent. Without one, a request that is not in the journal is new.
	stamp *link.Stamp
	// broadcast means that the result goes to everyone, so that a repeat of a
	// running request needs no answer of its own.
	broadcast bool
	// remote means that the caller will send the request again if it gets no
	// answer, so that a closed dispatcher can leave it to its successor.
	remote bool
}

// do returns nil if there is nothing to send back.
func (d *Dispatcher) do(ctx context.Context, req *protocol.Request, via arrival) *protocol.Result {
	if err := req.Validate(); err != nil {
		return d.refuse(req, err)
	}
	if req.Type == protocol.OpCancel {
		d.cancel(name{req.Scope, req.Target})
		return &protocol.Result{ID: req.ID, OK: true}
	}
	runCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	r := &run{req: req, size: requestSize(req), cancel: cancel, done: make(chan struct{})}
	earlier, err := d.admit(r)
	switch {
	case err == errStopped && via.remote:
		return nil
	case err != nil:
		return d.refuse(req, err)
	case earlier != nil:
		return d.join(ctx, req, earlier, via)
	}
	defer d.release(r)
	stopWatching := context.AfterFunc(ctx, func() { cancel(ErrCanceled) })
	defer stopWatching()
	if ctx.Err() != nil {
		cancel(ErrCanceled)
	}
	r.result = d.runOnce(runCtx, req, via)
	if via.remote && !req.HasEffects() && !r.result.OK && context.Cause(runCtx) == ErrClosing {
		return nil
	}
	return new(*r.result)
}

var errStopped error = protocol.Errorf(protocol.Unavailable, "the daemon has stopped, and the request did not run")

// admit enters r among the running requests, or returns the one that has its name.
func (d *Dispatcher) admit(r *run) (earlier *run, err error) {
	key := name{r.req.Scope, r.req.ID}
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier := d.running[key]; earlier != nil {
		return earlier, nil
	}
	if d.closed {
		return nil, errStopped
	}
	// Busy promises that the request has not run, so a repeat must get past it.
	if len(d.running) >= MaxRunning || d.runningBytes+r.size > maxRunningBytes {
		if _, repeat := d.journal.Fingerprint(keyOf(r.req)); !repeat {
			return nil, protocol.Errorf(protocol.Busy, "the daemon is running %d requests that hold %d MiB, "+
				"and takes at most %d and %d MiB; this one did not run, "+
				"so send it again with the same id when others have finished",
				len(d.running), d.runningBytes>>20, MaxRunning, maxRunningBytes>>20)
		}
	}
	overtaken := d.canceled.take(key)
	if overtaken {
		r.cancel(ErrCanceled)
	}
	d.running[key] = r
	d.runningBytes += r.size
	d.active.Add(1)
	return nil, nil
}

func (d *Dispatcher) release(r *run) {
	d.mu.Lock()
	delete(d.running, name{r.req.Scope, r.req.ID})
	d.runningBytes -= r.size
	d.mu.Unlock()
	close(r.done)
	d.active.Done()
}

// join answers a request that has the name of a running one.
func (d *Dispatcher) join(ctx context.Context, req *protocol.Request, earlier *run, via arrival) *protocol.Result {
	if fingerprintOf(req) != fingerprintOf(earlier.req) {
		return d.refuse(req, conflict(req))
	}
	if via.broadcast {
		return nil
	}
	stopWatching := context.AfterFunc(ctx, func() { earlier.cancel(ErrCanceled) })
	defer stopWatching()
	<-earlier.done
	return new(*earlier.result)
}

// runOnce consults the journal, and runs the request if it is new. Its name is
// among the running ones, so nothing else can do the same meanwhile.
func (d *Dispatcher) runOnce(ctx context.Context, req *protocol.Request, via arrival) *protocol.Result {
	key := keyOf(req)
	recorded, repeat := d.journal.Fingerprint(key)
	if !repeat && !req.HasEffects() {
		return d.handle(ctx, req)
	}
	fingerprint := fingerprintOf(req)
	switch {
	case repeat && recorded != fingerprint:
		return d.refuse(req, conflict(req))
	case repeat:
		result := new(protocol.Result)
		err := result.UnmarshalBinary(d.journal.Result(key))
		if err == nil {
			return result
		}
		return d.refuse(req, interrupted("the daemon stopped before it had recorded the result"))
	case via.stamp != nil && !d.wouldRemember(*via.stamp):
		return d.refuse(req, interrupted("the daemon's journal no longer reaches back to when it was first sent"))
	}
	if err := d.journal.Begin(key, fingerprint); err != nil {
		code := protocol.Internal
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			code = protocol.NoSpace
		}
		return d.refuse(req,
			protocol.Errorf(code, "the request did not run, because the daemon cannot write its journal: %v", err))
	}
	result := d.handle(ctx, req)
	// If the result cannot be recorded, a repeat gets interrupted, which is safe.
	_ = d.journal.End(key, fingerprint, encodeResult(req, result))
	return result
}

// handle calls the handler, and returns a result whatever it does.
func (d *Dispatcher) handle(ctx context.Context, req *protocol.Request) (result *protocol.Result) {
	slot := &readSlot{slots: d.reading}
	defer slot.release()
	slot.prepare(ctx, req)
	if req.Type == protocol.OpBatch {
		ctx = context.WithValue(ctx, readSlotKey{}, slot)
	}
	if ctx.Err() != nil {
		return protocol.Failure(req.ID, context.Cause(ctx))
	}
	defer func() {
		if value := recover(); value != nil {
			if d.options.OnPanic != nil {
				d.options.OnPanic(req, value, debug.Stack())
			}
			result = protocol.Failure(req.ID,
				errors.New("the daemon met a fault of its own; the request may have run in part"))
		}
	}()
	handler := d.handler
	if req.Type == protocol.OpUnpair {
		handler = d.unpair
	}
	result = new(*handler(ctx, req))
	result.ID = req.ID
	if result.Error == protocol.Canceled && context.Cause(ctx) == ErrClosing {
		result.Error, result.Message = protocol.Interrupted, ErrClosing.Error()
	}
	return result
}

func (d *Dispatcher) unpair(_ context.Context, req *protocol.Request) *protocol.Result {
	if d.options.OnUnpair == nil {
		return d.refuse(req, protocol.Errorf(protocol.Denied, "this daemon has no pairing that an agent can end"))
	}
	if err := d.options.OnUnpair(); err != nil {
		return protocol.Failure(req.ID, err)
	}
	return &protocol.Result{OK: true}
}

func (d *Dispatcher) refuse(req *protocol.Request, err error) *protocol.Result {
	result := protocol.Failure(req.ID[:min(len(req.ID), protocol.MaxName)], err)
	if d.options.OnRefused != nil {
		d.options.OnRefused(req, result)
	}
	return result
}

func conflict(req *protocol.Request) error {
	return protocol.Errorf(protocol.Conflict,
		"the id %q was already used for a different request; give each request its own id, or each run its own scope",
		req.ID)
}

func interrupted(why string) error {
	return protocol.Errorf(protocol.Interrupted,
		"the request may or may not have run: %s; check its effects before repeating it under a new id", why)
}

// encodeResult returns the binary form of result, or of the reason why it has none.
func encodeResult(req *protocol.Request, result *protocol.Result) []byte {
	data, err := result.MarshalBinary()
	if err != nil {
		data, _ = channel.Unsendable(req, result, err).MarshalBinary()
	}
	return data
}

func keyOf(req *protocol.Request) journal.Digest {
	sum := sha256.Sum256([]byte(req.Scope + "\x00" + req.ID))
	return journal.Digest(sum[:])
}

// fingerprintOf hashes what a valid request asks for.
func fingerprintOf(req *protocol.Request) journal.Digest {
	bare := withoutUnknown(req)
	bare.Content = nil
	bare.News = false // it changes only the answer, and an older client or daemon leaves it out
	// A retried upload is staged under a new name, and its size and checksum say the same.
	if bare.CRC32 != nil && bare.Upload != "" {
		bare.Upload = "staged"
	}
	header, _ := bare.MarshalJSON()
	hash := sha256.New()
	hash.Write(header)
	hash.Write(req.Content)
	return journal.Digest(hash.Sum(nil))
}

// withoutUnknown returns a copy of req without the members that this daemon does not know. They do not change
// what it does, so a retry that differs only in them, as a trace id would, is the same request.
func withoutUnknown(req *protocol.Request) *protocol.Request {
	known := *req
	known.Unknown = nil
	known.Requests = slices.Clone(req.Requests)
	for i, step := range known.Requests {
		known.Requests[i] = withoutUnknown(step)
	}
	return &known
}

// requestSize returns about how much memory req holds.
func requestSize(req *protocol.Request) int {
	size := len(req.Content) + len(req.Stdin) + len(req.Cmd) + len(req.Old) + len(req.New)
	for name, value := range req.Env {
		size += len(name) + len(value)
	}
	for name, value := range req.Unknown {
		size += len(name) + len(value)
	}
	for _, step := range req.Requests {
		size += requestSize(step)
	}
	return size
}
