package gateway

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/protocol"
)

// entrance says who may come in by a route.
type entrance int

const (
	tokenHolders entrance = iota
	adminKeyOnly
	adminsOnly // by the key or a token
	anyone
)

// NoAdminKey says what to do about a gateway that cannot issue tokens.
const NoAdminKey = "no token can be issued without an admin key; start the gateway with one, as in: export TOWLINE_ADMIN_KEY=$(openssl rand -hex 32)"

// errUnauthenticated marks a refusal that a better token would cure.
var errUnauthenticated = errors.New("unauthenticated")

// endsRequests holds the routes that stop a session's requests. A user at the limit
// of those in flight needs them most, so they may go beyond it.
var endsRequests = map[string]bool{
	"POST /api/v1/sandbox/release": true, "DELETE /api/v1/sessions/{id}": true, "POST /api/v1/sessions/{id}/pause": true,
	"POST " + pb.GatewayReleaseProcedure: true, "POST " + pb.GatewayPauseSessionProcedure: true,
}

// door is what every request passes, whether REST or gRPC: it finds the caller and
// applies their limits. refuse reports a failure in the route's own spelling.
func (g *Gateway) door(pattern string, who entrance, next http.Handler, refuse func(http.ResponseWriter, *http.Request, error)) {
	g.mux.Handle(pattern, g.metrics.instrument(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.identify(r, who)
		if err == nil && caller.User != "" {
			var leave func()
			if leave, err = g.limits.enter(caller.User, endsRequests[pattern]); err == nil {
				defer leave()
			}
		}
		if err != nil {
			refuse(w, r, err)
			return
		}
		r = r.WithContext(auth.With(r.Context(), caller))
		r.Body = &boundedBody{r.Body, g.config.MaxUpload, g.config.MaxUpload}
		next.ServeHTTP(w, r)
	})))
}

func (g *Gateway) identify(r *http.Request, who entrance) (caller auth.Caller, err error) {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if bearer = strings.TrimSpace(bearer); !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	authority := g.service.Authority
	switch {
	case who == anyone:
		return caller, nil
	case who != tokenHolders && authority.IsAdminKey(bearer):
		return auth.Caller{HasAdminKey: true}, nil
	case who == adminKeyOnly && authority.AdminKey == "":
		return caller, protocol.Errorf(protocol.Unavailable, NoAdminKey)
	case who == adminKeyOnly:
		err = protocol.Errorf(protocol.PermissionDenied, `this needs the header "Authorization: Bearer KEY", with the gateway's TOWLINE_ADMIN_KEY`)
	default:
		caller, err = authority.Verify(bearer)
	}
	if err != nil {
		return caller, errors.Join(err, errUnauthenticated)
	}
	if who == adminsOnly && caller.Role != auth.Admin {
		return caller, protocol.Errorf(protocol.PermissionDenied, "only an admin may read this")
	}
	caller.Key = r.Header.Get("Idempotency-Key")
	return caller, auth.CheckName("Idempotency-Key", caller.Key)
}

// boundedBody gives the faults of a request's body their codes.
type boundedBody struct {
	io.ReadCloser
	limit, left int64
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, protocol.Errorf(protocol.TooLarge, "the body is larger than this gateway's limit of %d bytes", b.limit)
	}
	if err != nil && err != io.EOF {
		err = protocol.Errorf(protocol.BadRequest, "the body was cut short: %v", err)
	}
	return n, err
}

// limits paces each user by themselves.
type limits struct {
	rate, inFlight int

	mu     sync.Mutex
	users  map[string]*usage
	pruned time.Time
}

type usage struct {
	pace     *rate.Limiter
	inFlight int
}

// enter admits a request, which must then call leave. An urgent one has twice the room.
func (l *limits) enter(user string, urgent bool) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pruneLocked()
	u := l.users[user]
	if u == nil {
		u = &usage{pace: rate.NewLimiter(rate.Limit(l.rate), l.rate)}
		l.users[user] = u
	}
	if over := u.inFlight - l.inFlight; over >= 0 && (!urgent || over >= l.inFlight) {
		return nil, protocol.Errorf(protocol.Busy, "the user has %d requests in flight, which is the most; nothing ran, so try again", l.inFlight)
	}
	if !u.pace.Allow() {
		return nil, protocol.Errorf(protocol.Busy, "the user may send %d requests a second; nothing ran, so try again", l.rate)
	}
	u.inFlight++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		u.inFlight--
	}, nil
}

// pruneLocked now and then forgets the users who are no different from new ones.
func (l *limits) pruneLocked() {
	if time.Since(l.pruned) < time.Minute {
		return
	}
	kept := map[string]*usage{}
	for user, u := range l.users {
		if u.inFlight > 0 || u.pace.Tokens() < float64(l.rate) {
			kept[user] = u
		}
	}
	l.users, l.pruned = kept, time.Now()
}
