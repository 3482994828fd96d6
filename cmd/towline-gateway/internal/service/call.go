package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/internal/toolcall"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// retryGrace is how long a named request may take beyond its own timeout, once its
// caller has hung up. An owner may be asked to approve it.
const retryGrace = 10 * time.Minute

// needs returns the access that a request and all its steps take together. An
// operation that this gateway does not know takes ops.Writes, so no viewer can send it.
func needs(req *protocol.Request) ops.Access {
	need := ops.Of(req.Type).Access
	for _, step := range req.Requests {
		// The daemon refuses a batch with a null step, or with one that must go alone.
		if step == nil || ops.Of(step.Type).Alone {
			need = min(need, ops.Writes)
		} else {
			need = min(need, ops.Of(step.Type).Access)
		}
	}
	return need
}

// mayHaveEffects is [protocol.Request.HasEffects], but assumes that an unknown operation has them.
func mayHaveEffects(req *protocol.Request) bool {
	op, known := ops.Find(req.Type)
	return op.Effects || !known || slices.ContainsFunc(req.Requests, func(step *protocol.Request) bool {
		return step != nil && mayHaveEffects(step)
	})
}

// scopeOf keeps each user's request ids apart from everyone else's, whatever scope
// they ask for. A viewer has its own, since following a command consumes its output.
func scopeOf(caller auth.Caller, asked string) string {
	kind := "user"
	if caller.Role == auth.Viewer {
		kind = "viewer"
	}
	return "gateway-" + digest(kind, caller.User, asked)
}

// action is something done with a session's client.
type action func(context.Context, *agentlink.Client) error

// use runs do on a session's client. A change under an Idempotency-Key takes that
// as its request id, and outlives its caller.
func (s *Service) use(ctx context.Context, id string, need ops.Access, timeout time.Duration, do action) error {
	if _, err := s.session(ctx, id, need); err != nil {
		return err
	}
	return s.Fleet.Use(ctx, id, need == ops.Writes, func(client *agentlink.Client) error {
		caller := auth.From(ctx)
		if caller.Key == "" || need == ops.Reads {
			return do(ctx, client)
		}
		lasting, cancel := outlive(ctx, timeout+retryGrace)
		defer cancel()
		return do(agentlink.WithRequestID(lasting, scopeOf(caller, ""), caller.Key), client)
	})
}

// outlive returns a context that ends some time after ctx. A dropped connection is
// the very case for a retry, which should find the result and not "canceled".
func outlive(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-lasting.Done():
		case <-time.After(by):
			cancel()
		}
	})
	return lasting, func() {
		stop()
		cancel()
	}
}

func seconds(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }

// Answer is what a daemon made of a request.
type Answer struct {
	Result *protocol.Result
	// OnlyRead means that the request changed nothing, so the result may be dropped.
	OnlyRead bool
}

// Pass sends one request of the protocol, given as JSON, to a session's daemon.
// Whatever the daemon answers is a result, not an error. Both keep the members that
// this gateway does not know. The tools' requests are answered here, and what they read goes to hold.
func (s *Service) Pass(ctx context.Context, id string, request []byte, hold Hold) (Answer, error) {
	if _, err := s.session(ctx, id, ops.Reads); err != nil {
		return Answer{}, err
	}
	req := new(protocol.Request)
	if err := req.UnmarshalJSON(request); err != nil {
		return Answer{}, err
	}
	need := needs(req)
	if need == ops.Paired {
		return Answer{}, protocol.Errorf(protocol.PermissionDenied,
			"the gateway passes no %s; release the session, or have the owner run `towline revoke`", req.Type)
	}
	caller := auth.From(ctx)
	if caller.Key != "" && req.ID != "" && req.ID != caller.Key {
		return Answer{}, protocol.Errorf(protocol.BadRequest,
			`the field "id" and the Idempotency-Key differ, and each names the request; send one of them`)
	}
	req.ID = cmp.Or(req.ID, caller.Key)
	req.Scope = scopeOf(caller, req.Scope)
	if toolcall.Handles(req) {
		return s.useTools(ctx, id, req, hold)
	}
	toolRunner.Observe(req)
	result, err := s.send(ctx, id, req, true)
	return Answer{Result: result, OnlyRead: need == ops.Reads}, err
}

// send passes on a request whose scope is the caller's, if their role allows it. named says that
// its id, if it has one, is one that the caller knows and can repeat.
func (s *Service) send(ctx context.Context, id string, req *protocol.Request, named bool) (*protocol.Result, error) {
	caller := auth.From(ctx)
	// Only a request with effects has a result that is worth waiting for after a hang-up.
	caller.Key = ""
	if named && mayHaveEffects(req) {
		caller.Key = req.ID
	}
	timeout := seconds(min(cmp.Or(req.Timeout, protocol.DefaultTimeout), protocol.MaxTimeout))
	var result *protocol.Result
	do := func(ctx context.Context, client *agentlink.Client) (err error) {
		result, err = client.Do(ctx, req)
		if result == nil {
			return err
		}
		return nil
	}
	err := s.use(auth.With(ctx, caller), id, needs(req), timeout, do)
	return result, err
}
