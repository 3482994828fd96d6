// Package relay is a server for the broadcast and presence parts of Supabase
// Realtime, on one node. It is what a daemon uses when it is given no project,
// and what the tests run against: it can enforce a plan's quota with Supabase's
// own messages.
//
// It reads time only through package time, so on a network in memory it runs on
// the simulated clock of testing/synctest.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const (
	// minKey keeps the key unguessable. It is all that guards a relay, and any
	// web page in a browser on the same machine can reach loopback.
	minKey = 16

	sweepInterval = 10 * time.Second
	idleSweeps    = 6 // a socket that is silent for a minute is closed
)

// Config describes a relay. The zero value is a relay on a free loopback port,
// with a random key and no quota.
type Config struct {
	// Listen is a TCP address, used when Listener is nil.
	Listen string
	// Listener becomes the relay's, to close.
	Listener net.Listener
	// Key is what clients must present: at least 16 characters.
	Key   string
	Quota Quota
	// HideQuota leaves the quota out of join replies, as Supabase does.
	HideQuota bool

	// JWTSecret checks the HMAC signature of access tokens. Without it only
	// their form and expiry are checked, so a private channel is no better
	// guarded than a public one: by the key.
	JWTSecret []byte
	// Authorize stands in for the project's policy on private channels. Nil
	// admits every valid access token.
	Authorize func(channel string, claims map[string]any) bool

	// TextOnly refuses wire version 2.0.0, as an older server does.
	TextOnly bool
	// SlowRefusals pauses as Supabase does: 2 seconds before refusing a socket,
	// and 5 before refusing a join.
	SlowRefusals bool
}

// Stats counts what a relay has done since it started.
type Stats struct {
	Broadcasts int // sent by clients
	Deliveries int // to subscribers; Supabase bills these and Broadcasts
	Bytes      int // in the payloads of Broadcasts
	Oversize   int // broadcasts dropped for their size
	RateCloses int // channels closed for too many messages
	Accepted   int // sockets opened
	Joins      int // joins accepted

	Sockets, Channels int // open now
}

// Relay is a running server. It is safe for concurrent use.
type Relay struct {
	config  Config
	server  *http.Server
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// One mutex guards the relay, its sockets and their members. Writes to a
	// socket never block, so they may be made under it.
	mu      sync.Mutex
	sockets map[*socket]bool
	rooms   map[roomKey][]*member
	stats   Stats
	meters  struct{ messages, joins, presence meter }
	refs    int // of presence entries
}

// roomKey keeps the private and the public channel of one name apart.
type roomKey struct {
	topic   string
	private bool
}

// Start starts a relay, which accepts connections once Start has returned.
func Start(config Config) (*Relay, error) {
	if config.Key == "" {
		config.Key = "relay_" + rand.Text()
	}
	if len(config.Key) < minKey {
		return nil, fmt.Errorf(
			"the relay's key must have at least %d characters, since it is all that keeps others out", minKey)
	}
	if err := realtime.CheckKey(config.Key); err != nil {
		return nil, err
	}
	if config.Listener == nil {
		listener, err := net.Listen("tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
		if err != nil {
			return nil, fmt.Errorf("start the relay: %w", err)
		}
		config.Listener = listener
	}
	r := &Relay{config: config, sockets: map[*socket]bool{}, rooms: map[roomKey][]*member{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.server = &http.Server{
		Handler:        http.HandlerFunc(r.serveHTTP),
		ReadTimeout:    10 * time.Second, // for the headers and any body
		MaxHeaderBytes: 2 * realtime.MaxToken,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	r.server.SetKeepAlivesEnabled(false)
	// With spools a sender's goroutine can deliver to subscribers itself, and a slow one delays nobody.
	r.running.Go(func() { _ = r.server.Serve(phoenix.SpoolListener{Listener: config.Listener}) })
	r.running.Go(r.sweep)
	return r, nil
}

// URL returns the relay's address, in the form of a Supabase project's URL. A
// relay that listens on every address gives its loopback one.
func (r *Relay) URL() string {
	address := r.config.Listener.Addr()
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", tcp.Port)
	}
	return "http://" + address.String()
}

// Key returns the key that clients must present.
func (r *Relay) Key() string { return r.config.Key }

// Stats returns the counters.
func (r *Relay) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Sockets = len(r.sockets)
	for s := range r.sockets {
		stats.Channels += len(s.members)
	}
	return stats
}

// Close ends every connection, frees the address and waits for the relay's goroutines.
func (r *Relay) Close() error {
	r.mu.Lock()
	r.cancel()
	for s := range r.sockets {
		r.running.Go(func() { s.Close(websocket.CloseGoingAway) })
	}
	r.mu.Unlock()
	err := r.server.Close()
	r.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (r *Relay) sweep() {
	for r.pause(sweepInterval) {
		r.mu.Lock()
		for s := range r.sockets {
			s.idle++
			if s.Heard() {
				s.idle = 0
			}
			if s.idle >= idleSweeps {
				r.running.Go(func() { s.Close(websocket.CloseNormalClosure) })
			}
		}
		r.mu.Unlock()
	}
}

// pause reports false if the relay was closed first.
func (r *Relay) pause(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-r.ctx.Done():
		return false
	}
}
