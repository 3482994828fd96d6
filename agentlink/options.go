package agentlink

import (
	"context"
	"crypto/x509"
	"net"
)

// Option configures [Connect], a [Hub] or one of its clients.
type Option func(*settings)

type settings struct {
	// shared holds what a hub's clients cannot choose for themselves.
	shared struct {
		plan    *Plan
		rootCAs *x509.CertPool
		dial    func(ctx context.Context, network, address string) (net.Conn, error)
		changes int
	}
	token       func(context.Context) (string, error)
	onState     func(State, error)
	wait, plain bool
	directURL   string
}

func (s settings) with(options []Option) settings {
	for _, option := range options {
		option(&s)
	}
	return s
}

// sharedOption returns an option that applies to a whole hub. It is counted, so that one client's can be refused.
func sharedOption(set Option) Option {
	return func(s *settings) {
		set(s)
		s.shared.changes++
	}
}

// Plan is what a Realtime project allows. A client keeps to 80% of the rate, and
// slows down further if the server objects.
type Plan struct {
	// MessagesPerSecond counts as Supabase does, so a small call is four. Zero
	// means no limit. Processes that share a project should each take a part.
	MessagesPerSecond int
	// MaxPayload is the most bytes in a broadcast. Zero means no limit.
	MaxPayload int
}

// Supabase's plans, as it publishes them. Pro without a spend cap is as Team.
var (
	FreePlan = Plan{MessagesPerSecond: 100, MaxPayload: 256_000}
	ProPlan  = Plan{MessagesPerSecond: 500, MaxPayload: 3_000_000}
	TeamPlan = Plan{MessagesPerSecond: 2500, MaxPayload: 3_000_000}
)

// WithPlan sets the project's limits. The default is what the server announces,
// as Towline's relay does, and otherwise [FreePlan]. It applies to a whole hub.
func WithPlan(plan Plan) Option {
	return sharedOption(func(s *settings) { s.shared.plan = &plan })
}

// WithRootCAs replaces the system's certificate authorities. It applies to a whole hub.
func WithRootCAs(pool *x509.CertPool) Option {
	return sharedOption(func(s *settings) { s.shared.rootCAs = pool })
}

// WithDialer opens the connections to the server, or to the proxy that
// HTTPS_PROXY names. A pairing names its server, so a service that takes
// pairings from its users can limit here where they lead. It applies to a whole hub.
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return sharedOption(func(s *settings) { s.shared.dial = dial })
}

// WithToken authorizes a private channel. source returns a current access token,
// and is called before each join and before each token expires.
func WithToken(source func(context.Context) (string, error)) Option {
	return func(s *settings) { s.token = source }
}

// WithStateFunc has report called, on a goroutine of its own, whenever the
// client's state changes. The error says why it is Offline. If report is slow it
// misses some changes, but never the latest.
func WithStateFunc(report func(state State, why error)) Option {
	return func(s *settings) { s.onState = report }
}

// WithWait makes Connect wait for a server or daemon that is not there yet, until
// its context ends.
func WithWait() Option { return func(s *settings) { s.wait = true } }

// WithPlain speaks plain JSON, as a pairing from `towline up --plain` does unasked.
// Nothing is then encrypted, and each message must fit in one broadcast.
func WithPlain() Option { return func(s *settings) { s.plain = true } }
