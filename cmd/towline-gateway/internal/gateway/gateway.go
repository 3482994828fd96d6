// Package gateway serves sandboxes over HTTP: REST as api/openapi.yaml describes
// it, and gRPC as api/gatewayv1 does. This package decodes both, after it has
// identified the caller and applied their limits. Beneath it, service decides who may
// do what, fleet runs the sessions, store keeps their records, and hosted runs the
// sandboxes. docs/gateway.md is the manual.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/api"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/service"
	"github.com/towline-dev/towline/internal/text/version"
	"github.com/towline-dev/towline/protocol"
)

// Config describes a gateway. The command line holds the defaults.
type Config struct {
	Fleet fleet.Config
	// AdminKey may be empty, and then no token is issued.
	AdminKey string
	// Secret signs tokens. If it is empty, one is made and kept with the state.
	Secret    string
	TokenLife time.Duration
	// AllowRealtime lists the servers whose pairings a user may attach.
	AllowRealtime []string
	// OpenMetrics lets anyone read /metrics, not only admins.
	OpenMetrics bool

	// One user may send Rate requests a second and have MaxRequests in flight.
	// MaxUpload bounds the bytes of a body.
	Rate, MaxRequests int
	MaxUpload         int64
	// Redis, if set, is the URL of a server in which all replicas count towards Rate.
	Redis string
	// MaxBuffered bounds the bytes of all the messages in memory. Zero means DefaultMaxBuffered.
	MaxBuffered int64

	// bodyPatience replaces defaultBodyPatience in tests.
	bodyPatience time.Duration
}

// Gateway is an [http.Handler]. For gRPC its server must speak HTTP/2.
type Gateway struct {
	config  Config
	log     zerolog.Logger
	service *service.Service
	limits  limits
	buffers buffers
	metrics *metrics
	// hops is nil outside a cluster.
	hops *hops
	mux  *http.ServeMux
	// routes are the REST patterns, as the OpenAPI file must list them.
	routes []string
}

// Open loads the state and starts the warm pool.
func Open(ctx context.Context, config Config) (*Gateway, error) {
	config.MaxBuffered = cmp.Or(config.MaxBuffered, DefaultMaxBuffered)
	config.bodyPatience = cmp.Or(config.bodyPatience, defaultBodyPatience)
	shared, err := openSharedRate(config.Redis, config.Fleet.Log)
	if err != nil {
		return nil, err
	}
	sessions, err := fleet.Open(ctx, config.Fleet)
	if err != nil {
		return nil, err
	}
	authority := auth.Authority{AdminKey: config.AdminKey, Secret: []byte(config.Secret), Life: config.TokenLife}
	if config.Secret == "" {
		authority.Secret, err = sessions.Secret()
		if err != nil {
			sessions.Close()
			return nil, err
		}
	}
	g := &Gateway{
		config: config, log: config.Fleet.Log, mux: http.NewServeMux(), metrics: newMetrics(sessions),
		service: &service.Service{Fleet: sessions, Authority: authority, AllowRealtime: config.AllowRealtime},
		limits:  limits{rate: config.Rate, inFlight: config.MaxRequests, shared: shared},
		buffers: buffers{limit: config.MaxBuffered, byUser: map[string]int64{}},
	}
	if cluster := config.Fleet.Cluster; cluster != nil {
		g.hops = newHops(*cluster, sessions.ReplicaID(), g.metrics.hops, g.log)
	}
	g.route("GET /ready", anyone, g.serveReady)
	g.route("GET /routable", anyone, g.serveRoutable)
	g.route("GET /health", anyone, func(w http.ResponseWriter, _ *http.Request) error {
		return writeJSON(w, map[string]string{"status": "ok", "version": version.String()})
	})
	g.route("GET /openapi.yaml", anyone, func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "application/yaml")
		_, err := io.WriteString(w, api.OpenAPI)
		return err
	})
	readers := adminsOnly
	if config.OpenMetrics {
		readers = anyone
	}
	g.route("GET /metrics", readers, g.metrics.serve)
	g.addREST()
	g.addRPC()
	g.mux.Handle(agentlink.DirectPath, sessions.DirectHandler())
	g.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		g.writeError(w, r, protocol.Errorf(protocol.NotFound,
			"there is no route %.16s %.200q; GET /openapi.yaml lists them", r.Method, r.URL.Path))
	})
	return g, nil
}

// ServeHTTP implements [http.Handler].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A tenant's file must never be taken for a page of the gateway's.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		body := timeBody(w, r, g.config.bodyPatience)
		defer body.finish()
		// A copy, since the server goes by the original's body when it cleans up.
		r = r.WithContext(r.Context())
		r.Body = body
	}
	g.mux.ServeHTTP(w, r)
}

// Drain hands a replica's sessions to the rest of its cluster, and gives their requests
// until ctx ends. The gateway goes on passing requests to the others.
func (g *Gateway) Drain(ctx context.Context) error { return g.service.Fleet.Drain(ctx) }

// Close interrupts the requests in flight, stops every sandbox and keeps every session.
func (g *Gateway) Close() error { return errors.Join(g.service.Fleet.Close(), g.limits.shared.close()) }
