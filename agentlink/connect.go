package agentlink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// Connect returns a client once a round trip to the pairing's daemon has worked.
// ctx bounds only the connecting.
//
// It fails with [ErrUnreachable], [ErrRefused], [ErrWrongSecret] or, after about
// five seconds, [ErrOffline]. With [WithWait] it waits out the first and the last.
// A project that is waking or restarting gets 30 seconds in any case.
func Connect(ctx context.Context, pairing string, options ...Option) (*Client, error) {
	hub := NewHub(options...)
	hub.solitary = true
	return hub.Connect(ctx, pairing)
}

// WaitOnline waits until a round trip to the daemon has worked. It gives up only
// when ctx ends, or with [ErrRefused], [ErrWrongSecret] or [ErrClosed].
func (c *Client) WaitOnline(ctx context.Context) error {
	if r, ok := c.transport.(*remote); ok {
		return r.waitOnline(ctx, true)
	}
	if c.State() == Closed {
		return ErrClosed
	}
	return nil
}

// Session returns the name of the session, which is no secret. It is empty for
// a client from [NewClient].
func (c *Client) Session() string {
	if r, ok := c.transport.(*remote); ok {
		return r.pairing.Session
	}
	return ""
}

// notReadyPatience is how long Connect waits for a project that is waking or restarting.
const notReadyPatience = 30 * time.Second

// waitOnline waits for a round trip to work. If patient, it also waits for a server or daemon that is not there.
func (r *remote) waitOnline(ctx context.Context, patient bool) error {
	release := r.caller.Seek()
	defer release()
	start := time.Now()
	patienceEnds := time.After(notReadyPatience)
	for {
		status, changed := r.caller.Status()
		if status.Online {
			return nil
		}
		err := r.explain(status.Err)
		absent := errors.Is(err, ErrOffline) || errors.Is(err, ErrUnreachable)
		passing := errors.Is(err, realtime.ErrNotReady) && time.Since(start) < notReadyPatience
		worthWaiting := err == nil || passing || (patient && absent)
		if !worthWaiting {
			return err
		}
		select {
		case <-changed:
		case <-patienceEnds:
		case <-ctx.Done():
			return r.abandoned(ctx)
		}
	}
}

// abandoned returns the error of a call whose context has ended, with the reason
// why it could not have been answered, if there is one.
func (r *remote) abandoned(ctx context.Context) error {
	if status, _ := r.caller.Status(); status.Err != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), r.explain(status.Err))
	}
	return ctx.Err()
}

// explain turns an error of the link into one of ours, with what to do about it.
func (r *remote) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, link.ErrClosed), errors.Is(err, realtime.ErrClosed):
		return ErrClosed
	case errors.Is(err, link.ErrNoAnswer):
		return fmt.Errorf("%w: nothing answers in %v; start `towline up` in the shared folder, or wake its machine",
			ErrOffline, r.pairing)
	case errors.Is(err, link.ErrWrongSecret):
		return fmt.Errorf("%w: it was revoked or replaced; ask the owner for the pairing that `towline up` prints now",
			ErrWrongSecret)
	case errors.Is(err, realtime.ErrKeyRefused), errors.Is(err, realtime.ErrUnauthorized):
		return &serverError{ErrRefused, err}
	}
	return &serverError{ErrUnreachable, err}
}

// serverError is a failure of the Realtime client, which has its own words for it.
type serverError struct{ kind, cause error }

func (e *serverError) Error() string   { return e.cause.Error() }
func (e *serverError) Unwrap() []error { return []error{e.kind, e.cause} }
