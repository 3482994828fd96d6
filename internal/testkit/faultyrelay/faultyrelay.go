// Package faultyrelay runs a relay behind a proxy that misbehaves on demand. The proxy can lose, repeat and
// reorder broadcasts, cut or silence connections, and refuse joins as only Supabase does.
//
// It reads time only through package time, so with a listener from memnet it runs under testing/synctest.
package faultyrelay

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// Relay is a relay and the proxy before it. It is safe for concurrent use.
type Relay struct {
	*relay.Relay
	url     string
	proxy   *http.Server
	behind  *memnet.Network
	serving sync.WaitGroup

	mu          sync.Mutex
	connections map[*connection]bool
	faults      *faultLine // nil for none
	silent      bool
	closed      bool
	refusals    []string // for the next joins
}

// Start is [relay.Start]. The proxy takes the address or listener that config names.
func Start(config relay.Config) (*Relay, error) {
	var err error
	front := config.Listener
	if front == nil {
		front, err = net.Listen("tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
		if err != nil {
			return nil, err
		}
	}
	r := &Relay{url: "http://" + front.Addr().String(), behind: memnet.New(), connections: map[*connection]bool{}}
	config.Listener = r.behind.Listen()
	r.Relay, err = relay.Start(config)
	if err != nil {
		return nil, errors.Join(err, front.Close())
	}
	r.proxy = &http.Server{Handler: http.HandlerFunc(r.serveHTTP)}
	r.proxy.SetKeepAlivesEnabled(false)
	r.serving.Go(func() { _ = r.proxy.Serve(phoenix.SpoolListener{Listener: front}) })
	return r, nil
}

// URL returns the proxy's address.
func (r *Relay) URL() string { return r.url }

// Close stops the relay and the proxy.
func (r *Relay) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	_ = r.proxy.Close() // it fails only if the listener is closed already
	err := r.Relay.Close()
	r.Cut()
	r.serving.Wait()
	return err
}

// SetFaults replaces the faults. Deliveries already held back still arrive.
func (r *Relay) SetFaults(faults Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = &faultLine{Faults: faults, random: rand.New(rand.NewPCG(faults.Seed, 0))}
}

// Cut drops every connection without a goodbye.
func (r *Relay) Cut() {
	for _, c := range r.open() {
		c.abort()
	}
}

// SetSilent makes the proxy answer nothing and close nothing. A connection that
// meets the silence stays half open for good; after it, new ones work.
func (r *Relay) SetSilent(silent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silent = silent
	for c := range r.connections {
		c.silent.CompareAndSwap(false, silent)
	}
}

// CloseChannels ends every channel with a system message, and keeps the sockets.
func (r *Relay) CloseChannels(reason string) {
	for _, c := range r.open() {
		c.closeChannels(reason)
	}
}

// ExpireSockets acts as Supabase does when the tokens that opened its sockets expire: it closes their channels,
// and refuses every later join on those sockets.
func (r *Relay) ExpireSockets() {
	for _, c := range r.open() {
		c.expired.Store(true)
		c.closeChannels(expiredText)
	}
}

// RefuseJoins refuses the next joins, one with each reason.
func (r *Relay) RefuseJoins(reasons ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusals = reasons
}

// nextRefusal returns the reason to refuse a join, or "".
func (r *Relay) nextRefusal() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.refusals) == 0 {
		return ""
	}
	reason := r.refusals[0]
	r.refusals = r.refusals[1:]
	return reason
}

func (r *Relay) currentFaults() *faultLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.faults
}

func (r *Relay) open() []*connection {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.connections))
}

func (r *Relay) serveHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	silent := r.silent
	r.mu.Unlock()
	if silent {
		<-request.Context().Done()
		return
	}
	dialer := websocket.Dialer{
		NetDialContext: r.behind.Dial, WriteBufferSize: phoenix.WriteBufferSize, WriteBufferPool: phoenix.WriteBuffers,
	}
	server, refusal, err := dialer.DialContext(request.Context(), "ws://relay"+request.RequestURI, nil)
	if refusal == nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	if err != nil {
		w.WriteHeader(refusal.StatusCode)
		_, _ = io.Copy(w, refusal.Body)
		return
	}
	defer server.Close()
	upgrader := websocket.Upgrader{WriteBufferSize: phoenix.WriteBufferSize, WriteBufferPool: phoenix.WriteBuffers}
	client, err := upgrader.Upgrade(w, request, nil)
	if err != nil {
		return
	}
	defer client.Close()
	version := phoenix.Version(cmp.Or(request.FormValue("vsn"), string(phoenix.V1)))
	r.serve(&connection{relay: r, version: version, client: client, server: server, joins: map[string]string{}})
}

func (r *Relay) serve(c *connection) {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return
	}
	r.serving.Add(1)
	defer r.serving.Done()
	r.connections[c] = true
	c.silent.Store(r.silent)
	r.mu.Unlock()

	var down sync.WaitGroup
	down.Go(c.copyDown)
	c.copyUp()
	down.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.connections, c)
}
