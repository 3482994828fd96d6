// Package fleet runs the gateway's sessions within its limits, and keeps them and
// its archives in a store. It does not know who is asking.
//
// A session is running, idle or paused. The last two have no process and no
// connection; [Fleet.Use] wakes an idle one, and only [Fleet.Resume] a paused one.
//
// With a [Cluster] the fleet is one replica. lease.go keeps its right to its sessions,
// claim.go takes one or finds its holder, move.go stores and restores them, and
// once.go keeps a request from running twice when a volume is lost.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/protocol"
)

// Config describes a fleet. No limit has a default here.
type Config struct {
	// Dir holds all the state, or with a Cluster the working files.
	Dir     string
	Cluster *Cluster
	// Host is nil when the gateway only attaches daemons.
	Host hosted.Host
	// DirectURL, if set, is where attached daemons reach [Fleet.DirectHandler].
	DirectURL string
	// Preset is that of a session that names none, and so of the warm pool.
	Preset string
	// The pool holds PoolMin sandboxes, and grows towards PoolMax while it runs dry.
	PoolMin, PoolMax int
	// MaxSandboxes bounds the hosted sandboxes that run, the warm ones included.
	MaxSandboxes int
	// These bound what one user has.
	MaxSessions, MaxCodebases, MaxSnapshots int
	// An unused session goes idle after IdleTimeout, and is destroyed after
	// IdleRetention more. Zero means never.
	IdleTimeout, IdleRetention time.Duration
	Log                        zerolog.Logger
}

// Fleet is safe for concurrent use.
type Fleet struct {
	config   Config
	hub      *agentlink.Hub
	projects recentProjects
	// stores hold the lock on Config.Dir, and any connections.
	stores []io.Closer
	// replica is nil outside a cluster.
	replica *replica
	records store.Records
	blobs   store.Blobs
	// life ends at Close, which then waits for background.
	life       context.Context
	endLife    context.CancelFunc
	background sync.WaitGroup

	mu       sync.Mutex
	sessions map[string]*session
	pool     pool
}

// Open loads the state, and fills the warm pool in the background. It fails if a
// sandbox cannot be started.
func Open(ctx context.Context, config Config) (*Fleet, error) {
	config.Preset = cmp.Or(config.Preset, rules.DefaultPreset)
	if config.Host != nil {
		config.Host = containedHost{config.Host}
	}
	f := &Fleet{
		config: config, hub: agentlink.NewHub(agentlink.WithDirectURL(config.DirectURL)),
		projects: recentProjects{byUser: map[string]map[projectHash]time.Time{}},
		sessions: map[string]*session{},
		pool:     pool{target: config.PoolMin, changed: make(chan struct{}, 1)},
	}
	f.life, f.endLife = context.WithCancel(context.Background())
	err := f.load(ctx)
	if err == nil && config.Host != nil {
		err = f.startPool(ctx)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	f.background.Go(f.sweepForever)
	return f, nil
}

// Close stops every sandbox and keeps every session.
func (f *Fleet) Close() error {
	f.endLife()
	f.background.Wait()
	var warm []warmSandbox
	f.update(func() { warm, f.pool.warm = f.pool.warm, nil })
	var all sync.WaitGroup
	for _, s := range f.allSessions() {
		all.Go(func() {
			s.change.Lock()
			defer s.change.Unlock()
			if s.client != nil {
				err := contain(func() error { return f.stop(s) })
				f.report(err, "stopping a session")
			}
		})
	}
	for _, w := range warm {
		all.Go(func() { f.discard(w) })
	}
	all.Wait()
	if f.replica != nil {
		f.update(func() { f.replica.term.release() })
		f.report(f.replica.db.Leave(context.Background()), "ending the lease")
	}
	err := f.hub.Close()
	for _, opened := range slices.Backward(f.stores) {
		err = errors.Join(err, opened.Close())
	}
	return err
}

// DirectHandler takes the sockets of attached daemons.
func (f *Fleet) DirectHandler() http.Handler { return f.hub.DirectHandler() }

// Config returns the fleet's settings.
func (f *Fleet) Config() Config { return f.config }

// report logs an error that no caller is waiting for.
func (f *Fleet) report(err error, doing string) {
	if err != nil {
		f.config.Log.Error().Err(err).Msg(doing)
	}
}

var errStopping error = protocol.Errorf(protocol.Unavailable, "the gateway is stopping; try again when it is back")

func (f *Fleet) needHost() error {
	if f.config.Host == nil {
		return protocol.Errorf(protocol.Unavailable, "this gateway only attaches daemons by their pairing: "+
			"hosting a sandbox needs Linux and --runtime bwrap or docker")
	}
	return nil
}
