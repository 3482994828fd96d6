package service

import (
	"cmp"
	"context"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/protocol"
)

// retryGrace is how long a named request may take beyond its own timeout, once its
// caller has hung up. An owner may be asked to approve it.
const retryGrace = 10 * time.Minute

// accessOf lists the operations that need less than writes. It is not
// [protocol.Request.HasEffects]: feeding a connection is safe to repeat, but no reading.
var accessOf = map[string]access{
	protocol.OpHello: reads, protocol.OpRead: reads, protocol.OpList: reads, protocol.OpStat: reads,
	protocol.OpGrep: reads, protocol.OpGlob: reads, protocol.OpWatch: reads,
	protocol.OpProcRead: reads, protocol.OpProcList: reads, protocol.OpChangesList: reads, protocol.OpChangesDiff: reads,
	protocol.OpRemove: frees, protocol.OpCancel: frees, protocol.OpProcSignal: frees,
	protocol.OpShellClose: frees, protocol.OpNetClose: frees,
}

func needs(req *protocol.Request) access {
	if req == nil {
		return writes
	}
	if req.Type != protocol.OpBatch {
		if need, listed := accessOf[req.Type]; listed {
			return need
		}
		return writes
	}
	most := reads
	for _, step := range req.Requests {
		most = max(most, needs(step))
	}
	return most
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

// use runs do on a session's client. A change under an Idempotency-Key takes that
// as its request id, and outlives its caller.
func (s *Service) use(ctx context.Context, id string, need access, timeout time.Duration, do func(context.Context, *agentlink.Client) error) error {
	if _, err := s.session(ctx, id, need); err != nil {
		return err
	}
	return s.Fleet.Use(ctx, id, need == writes, func(client *agentlink.Client) error {
		caller := auth.From(ctx)
		if caller.Key == "" || need == reads {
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
	return lasting, func() { stop(); cancel() }
}

func seconds(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }

// Pass sends one request of the protocol, given as JSON, to a session's daemon.
// Whatever the daemon answers is a result, not an error.
func (s *Service) Pass(ctx context.Context, id string, request []byte) (result *protocol.Result, err error) {
	if _, err := s.session(ctx, id, reads); err != nil {
		return nil, err
	}
	req := new(protocol.Request)
	if err := req.UnmarshalJSON(request); err != nil {
		return nil, err
	}
	if req.Type == protocol.OpUnpair {
		return nil, protocol.Errorf(protocol.PermissionDenied, "the gateway passes no unpair; release the session, or have the owner run `towline revoke`")
	}
	caller := auth.From(ctx)
	if caller.Key != "" && req.ID != "" && req.ID != caller.Key {
		return nil, protocol.Errorf(protocol.BadRequest, `the field "id" and the Idempotency-Key differ, and each names the request; send one of them`)
	}
	req.ID, req.Scope = cmp.Or(req.ID, caller.Key), scopeOf(caller, req.Scope)
	if caller.Key = ""; req.HasEffects() {
		caller.Key = req.ID
	}
	timeout := seconds(min(cmp.Or(req.Timeout, protocol.DefaultTimeout), protocol.MaxTimeout))
	err = s.use(auth.With(ctx, caller), id, needs(req), timeout, func(ctx context.Context, client *agentlink.Client) (err error) {
		if result, err = client.Do(ctx, req); result != nil {
			return nil
		}
		return err
	})
	return result, err
}
