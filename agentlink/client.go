package agentlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/towline-dev/towline/agentlink/internal/news"
	"github.com/towline-dev/towline/agentlink/internal/sent"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/protocol"
)

// Client sends requests to one daemon. It is safe for concurrent use, and any
// number of calls may be in flight.
type Client struct {
	transport transport
	// scope keeps supplied ids apart from those of other clients.
	scope string

	closeOnce sync.Once
}

// transport carries a client's requests: sealed, plain or within the process.
type transport interface {
	// roundTrip returns the daemon's result, or an error if none came. It
	// returns as soon as ctx ends, and has the daemon cancel the request.
	roundTrip(ctx context.Context, req *protocol.Request) (*protocol.Result, error)
	state() State
	usage() Usage
	sizes() channel.Sizes
	close()
}

func newClient(t transport) *Client { return &Client{transport: t, scope: rand.Text()} }

// Do sends a request and waits for its result, through any outage, until ctx
// ends. It then asks the daemon to cancel the request, and returns at once.
//
// A request with effects runs once, however often it has to be sent. Do leaves
// req as it is, and generates an id if it has none. A supplied id counts within
// req.Scope, or else within this client.
//
// When the daemon reports a failure, Do returns both the result, which may hold
// output, and its [*protocol.Error]. With any other error the result is nil.
func (c *Client) Do(ctx context.Context, req *protocol.Request) (*protocol.Result, error) {
	if req == nil {
		return nil, errors.New("towline: the request is nil")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req = c.identify(ctx, req)
	// JSON would silently alter some of what Validate refuses. An unknown type
	// is for the daemon to judge, since it may be newer than this library.
	err := req.Validate()
	if err != nil && !errors.Is(err, protocol.UnknownType) {
		return protocol.Failure(req.ID, err), err
	}
	sent.Note(ctx, req)
	collectNews := news.Ask(ctx, req)
	var result *protocol.Result
	err = c.checkFeatures(ctx, req)
	if err == nil {
		result, err = c.transport.roundTrip(ctx, req)
	}
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		return protocol.Failure(req.ID, refusal), refusal
	}
	if err != nil {
		return nil, err
	}
	collectNews(result)
	return result, result.Err()
}

// identify returns a copy of req with its ID, Scope and Task filled in.
func (c *Client) identify(ctx context.Context, original *protocol.Request) *protocol.Request {
	req := *original
	scope, id := suppliedID(ctx)
	if req.ID == "" && req.HasEffects() {
		req.ID = id
	}
	if req.ID == "" {
		req.ID = rand.Text()
	}
	if req.Scope == "" {
		req.Scope = scope
	}
	if req.Scope == "" {
		req.Scope = c.scope
	}
	// Where a task selects commits, a label must not do so unasked.
	if req.Task == "" && !ops.Of(req.Type).SelectsByTask {
		req.Task, _ = ctx.Value(taskKey{}).(string)
	}
	return &req
}

type (
	taskKey      struct{}
	requestIDKey struct{}
	requestID    struct{ scope, id string }
)

// WithTask labels the commits of every request made with the returned context,
// so that the owner can review or undo them together.
func WithTask(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, taskKey{}, label)
}

// WithRequestID names the one request with effects that is made with the
// returned context. Repeating it with the same scope and id, even from another
// process, gets the first result and runs nothing. Another request under the
// same name is a [protocol.Conflict]. Requests that only read are always run.
//
// The scope is the run, conversation or user within which id is unique. An
// empty scope means this client.
func WithRequestID(ctx context.Context, scope, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, requestID{scope, id})
}

// suppliedID returns what WithRequestID put in ctx, or empty strings.
func suppliedID(ctx context.Context) (scope, id string) {
	supplied, _ := ctx.Value(requestIDKey{}).(requestID)
	return supplied.scope, supplied.id
}

// Unpair makes the daemon forget the pairing, which cuts off every client that
// holds it, and closes this one. It succeeds only on the daemon's own word.
// [ErrWrongSecret] most likely means that the pairing had already ended, but a
// stranger on the channel can cause it while the daemon is offline.
func (c *Client) Unpair(ctx context.Context) error {
	if _, err := c.Do(ctx, &protocol.Request{Type: protocol.OpUnpair}); err != nil {
		return fmt.Errorf("unpair: %w", err)
	}
	return c.Close()
}

// State reports whether the daemon can be reached.
func (c *Client) State() State { return c.transport.state() }

// Usage reports this client's traffic so far.
func (c *Client) Usage() Usage { return c.transport.usage() }

// Close cancels the calls in flight, which return [ErrClosed], and disconnects.
// It waits up to two seconds for the daemon to hear of canceled calls.
func (c *Client) Close() error {
	c.closeOnce.Do(c.transport.close)
	return nil
}
