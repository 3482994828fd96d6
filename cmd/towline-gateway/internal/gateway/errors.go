package gateway

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	"connectrpc.com/connect"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// These two are joined to a protocol error whose code alone would give the wrong status.
var (
	// errUnauthenticated marks a refusal that a better token would cure.
	errUnauthenticated = errors.New("unauthenticated")
	// errStalled marks a timeout that is the caller's own doing.
	errStalled = errors.New("stalled")
)

// status is a protocol code in the terms of HTTP and gRPC.
type status struct {
	http int
	rpc  connect.Code
}

var statuses = map[protocol.Code]status{
	protocol.BadRequest:       {http.StatusBadRequest, connect.CodeInvalidArgument},
	protocol.UnknownType:      {http.StatusBadRequest, connect.CodeInvalidArgument},
	protocol.IsDirectory:      {http.StatusBadRequest, connect.CodeFailedPrecondition},
	protocol.NotDirectory:     {http.StatusBadRequest, connect.CodeFailedPrecondition},
	protocol.PermissionDenied: {http.StatusForbidden, connect.CodePermissionDenied},
	protocol.Denied:           {http.StatusForbidden, connect.CodePermissionDenied},
	protocol.NotFound:         {http.StatusNotFound, connect.CodeNotFound},
	protocol.Exists:           {http.StatusConflict, connect.CodeAlreadyExists},
	protocol.NotEmpty:         {http.StatusConflict, connect.CodeFailedPrecondition},
	protocol.NoMatch:          {http.StatusConflict, connect.CodeFailedPrecondition},
	protocol.Ambiguous:        {http.StatusConflict, connect.CodeFailedPrecondition},
	protocol.Conflict:         {http.StatusConflict, connect.CodeFailedPrecondition},
	protocol.Canceled:         {http.StatusConflict, connect.CodeCanceled},
	protocol.Interrupted:      {http.StatusConflict, connect.CodeAborted},
	protocol.TooLarge:         {http.StatusRequestEntityTooLarge, connect.CodeResourceExhausted},
	protocol.Busy:             {http.StatusTooManyRequests, connect.CodeResourceExhausted},
	protocol.Unavailable:      {http.StatusServiceUnavailable, connect.CodeUnavailable},
	protocol.Timeout:          {http.StatusGatewayTimeout, connect.CodeDeadlineExceeded},
	protocol.NoSpace:          {http.StatusInsufficientStorage, connect.CodeResourceExhausted},
}

// explain turns any error into one for the caller, with its status.
func (g *Gateway) explain(err error) (*protocol.Error, status) {
	failure := g.failure(err)
	if errors.Is(err, errUnauthenticated) {
		return failure, status{http.StatusUnauthorized, connect.CodeUnauthenticated}
	}
	if errors.Is(err, errStalled) {
		return failure, status{http.StatusRequestTimeout, connect.CodeDeadlineExceeded}
	}
	if known, ok := statuses[failure.Code]; ok {
		return failure, known
	}
	return failure, status{http.StatusInternalServerError, connect.CodeInternal}
}

func (g *Gateway) failure(err error) *protocol.Error {
	if known, ok := errors.AsType[*protocol.Error](err); ok {
		return known
	}
	for _, cause := range []error{agentlink.ErrOffline, agentlink.ErrUnreachable} {
		if errors.Is(err, cause) {
			return protocol.Errorf(protocol.Unavailable, "%v", cause)
		}
	}
	for _, cause := range []error{agentlink.ErrWrongSecret, agentlink.ErrRefused} {
		if errors.Is(err, cause) {
			return protocol.Errorf(protocol.Denied, "%v; attach a new pairing", cause)
		}
	}
	switch {
	case errors.Is(err, agentlink.ErrClosed):
		return protocol.Errorf(protocol.Interrupted,
			"the session was paused, released or stopped during the request, which may or may not have run")
	case errors.Is(err, context.Canceled):
		return protocol.Errorf(protocol.Canceled, "the caller hung up")
	case errors.Is(err, context.DeadlineExceeded):
		return protocol.Errorf(protocol.Timeout, "the caller's deadline passed")
	}
	// Any other error may name the server's paths, so only the operator sees it.
	g.log.Error().Err(err).Msg("a request failed")
	if errors.Is(err, syscall.ENOSPC) {
		return protocol.Errorf(protocol.NoSpace, "the gateway's disk is full")
	}
	return protocol.Errorf(protocol.Internal, "the gateway failed; its log says why")
}

func (g *Gateway) writeError(w http.ResponseWriter, _ *http.Request, err error) {
	failure, status := g.explain(err)
	switch status.http {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	case http.StatusServiceUnavailable:
		if g.hops != nil { // a cluster mends itself
			w.Header().Set("Retry-After", "1")
		}
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status.http)
	_ = writeJSON(w, outcomeJSON{Error: failure.Code, Message: failure.Message})
}

// rpcError gives an error its gRPC code, unless it is Connect's own.
func (g *Gateway) rpcError(err error) error {
	_, coded := errors.AsType[*protocol.Error](err)
	_, fromConnect := errors.AsType[*connect.Error](err)
	if err == nil || (fromConnect && !coded) {
		return err
	}
	failure, status := g.explain(err)
	refusal := connect.NewError(status.rpc, failure)
	refusal.Meta().Set("Towline-Error", string(failure.Code))
	return refusal
}
