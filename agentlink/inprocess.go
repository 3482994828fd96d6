package agentlink

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/protocol"
)

// Handler answers requests within this process, as an embedded daemon does.
// Do must not return nil, and should cancel the request when ctx ends.
type Handler interface {
	Do(ctx context.Context, req *protocol.Request) *protocol.Result
}

// NewClient returns a client that hands its requests straight to handler, with
// no network between them. Closing the client does not close the handler.
func NewClient(handler Handler) *Client {
	t := &inProcess{handler: handler}
	t.open, t.stop = context.WithCancel(context.Background())
	return newClient(t)
}

type inProcess struct {
	handler Handler
	open    context.Context
	stop    context.CancelFunc
}

func (t *inProcess) roundTrip(ctx context.Context, req *protocol.Request) (*protocol.Result, error) {
	if t.open.Err() != nil {
		return nil, ErrClosed
	}
	// The handler may outlive the call, after which the caller may reuse its buffers.
	req = detach(req)
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := make(chan *protocol.Result, 1)
	go func() { answer <- t.handler.Do(call, req) }()
	select {
	case result := <-answer:
		if result == nil {
			return nil, errors.New("towline: the handler returned no result")
		}
		if result.Error == protocol.Canceled && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.open.Done():
		return nil, ErrClosed
	}
}

func detach(original *protocol.Request) *protocol.Request {
	req := *original
	req.Content = bytes.Clone(req.Content)
	req.Stdin = bytes.Clone(req.Stdin)
	req.Env = maps.Clone(req.Env)
	req.Unknown = maps.Clone(req.Unknown)
	req.Requests = slices.Clone(req.Requests)
	for i, step := range req.Requests {
		if step != nil {
			req.Requests[i] = detach(step)
		}
	}
	return &req
}

func (t *inProcess) state() State {
	if t.open.Err() != nil {
		return Closed
	}
	return Online
}

func (t *inProcess) usage() Usage         { return Usage{} }
func (t *inProcess) sizes() channel.Sizes { return channel.Sizes{Safe: 1 << 20, File: 1 << 20} }
func (t *inProcess) close()               { t.stop() }
