package gateway

import (
	"errors"
	"net/http"
	"strings"
	"time"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/protocol"
)

// audience says who may use a route.
type audience int

const (
	tokenHolders audience = iota
	adminKeyOnly
	adminsOnly // by the key or a token
	anyone
)

// NoAdminKey says what to do about a gateway that cannot issue tokens.
const NoAdminKey = "no token can be issued without an admin key; " +
	"start the gateway with one, as in: export TOWLINE_ADMIN_KEY=$(openssl rand -hex 32)"

// endsRequests holds the routes that stop a session's requests. A user at the limit
// of those in flight needs them most, so they may go beyond it.
var endsRequests = map[string]bool{
	"POST /api/v1/sandbox/release":            true,
	"DELETE /api/v1/sessions/{id}":            true,
	"POST /api/v1/sessions/{id}/pause":        true,
	"POST " + pb.GatewayReleaseProcedure:      true,
	"POST " + pb.GatewayPauseSessionProcedure: true,
}

// errorWriter reports a failure in the form of the route's protocol, REST or gRPC.
type errorWriter func(http.ResponseWriter, *http.Request, error)

// handle registers a route of either protocol behind the checks that all share.
func (g *Gateway) handle(pattern string, who audience, serve handler, refuse errorWriter) {
	checked := func(w http.ResponseWriter, r *http.Request) {
		if err := g.admit(w, r, who, serve); err != nil {
			refuse(w, r, err)
		}
	}
	g.mux.Handle(pattern, g.metrics.instrument(pattern, http.HandlerFunc(checked)))
}

// admit finds the caller and applies their limits, before any of the body is read.
func (g *Gateway) admit(w http.ResponseWriter, r *http.Request, who audience, serve handler) error {
	caller, err := g.identify(r, who)
	if err != nil {
		return err
	}
	trip, err := g.hops.receive(r)
	if err != nil {
		return err
	}
	memory := &account{buffers: &g.buffers, user: caller.User}
	if caller.User == "" {
		// No limit on requests in flight covers this caller, so it must take its answer.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(g.config.bodyPatience))
	} else {
		// The replica that a request first reached has counted it.
		if trip == nil || len(trip.Via) == 0 {
			leave, err := g.limits.enter(caller.User, endsRequests[r.Pattern])
			if err != nil {
				return err
			}
			defer leave()
		}
		w = timedAnswer{w, memory, g.config.bodyPatience}
	}
	if r.ContentLength > g.config.MaxUpload {
		return bodyTooLarge(g.config.MaxUpload)
	}
	defer memory.set(0)
	ctx := auth.With(r.Context(), caller)
	ctx = withAccount(ctx, memory)
	ctx = withUnknownFields(ctx, r.Header, w.Header())
	r = r.WithContext(ctx)
	r.Body = &boundedBody{ReadCloser: r.Body, limit: g.config.MaxUpload}
	if trip == nil {
		return serve(w, r)
	}
	return g.hops.serveOrPass(w, r, trip, serve)
}

func (g *Gateway) identify(r *http.Request, who audience) (auth.Caller, error) {
	authority := g.service.Authority
	bearer := bearerOf(r)
	switch {
	case who == anyone:
		return auth.Caller{}, nil
	case who != tokenHolders && authority.IsAdminKey(bearer):
		return auth.Caller{HasAdminKey: true}, nil
	case who == adminKeyOnly && authority.AdminKey == "":
		return auth.Caller{}, protocol.Errorf(protocol.Unavailable, NoAdminKey)
	case who == adminKeyOnly:
		return auth.Caller{}, errors.Join(errUnauthenticated, protocol.Errorf(protocol.PermissionDenied,
			`this needs the header "Authorization: Bearer KEY", with the gateway's TOWLINE_ADMIN_KEY`))
	}
	caller, err := authority.Verify(bearer)
	if err != nil {
		return auth.Caller{}, errors.Join(errUnauthenticated, err)
	}
	if who == adminsOnly && caller.Role != auth.Admin {
		return auth.Caller{}, protocol.Errorf(protocol.PermissionDenied, "only an admin may read this")
	}
	caller.Key = r.Header.Get("Idempotency-Key")
	return caller, auth.CheckName("Idempotency-Key", caller.Key)
}

func bearerOf(r *http.Request) string {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(bearer)
}
