// Package egress is the only way out of a sandbox that has no network: an HTTP
// proxy for the hosts that the owner allowed, and forwarders for single ports of
// the owner's loopback. The daemon serves both on listeners that live inside the
// sandbox, so nothing else on the machine can use them.
//
// A program that ignores the proxy's variables gets there too: see [Proxy.Attach].
//
// Start with [New]. A name is looked up only once it is allowed, and the address
// that was checked is the one dialled. The proxy looks inside TLS only for the hosts
// of a [Secret]. Any allowed host can be sent anything.
//
// [Proxy.Prepare] and [Proxy.Apply] change the settings while it serves.
package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/internet"
	"github.com/towline-dev/towline/runtime/internal/guard"
	"github.com/towline-dev/towline/runtime/internal/scrub"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	maxConnections = 512 // open at once, through the proxy and the forwarders together
	acceptPause    = 50 * time.Millisecond
)

// Config says what the sandbox may reach.
type Config struct {
	// Allow holds --allow-host patterns: a host, *.domain or an address, each with
	// an optional port.
	Allow []string
	// HostPorts are ports of the owner's loopback.
	HostPorts []int
	// Registries also allows the registries that the owner's package managers report.
	Registries bool
	// Secrets go to their own hosts, which are allowed too.
	Secrets []Secret
	// RequestAccess makes refusals mention the agent's request_access tool.
	RequestAccess bool
	// Owner supplies those programs, and the owner's own proxy and CA settings.
	Owner toolchain.Owner
	// Ask, if set, is called while connections to a blocked host:port wait. A nil
	// error lets them through, and another's text reaches the agent. It must return
	// once ctx ends, which it does when no connection waits any more.
	Ask func(ctx context.Context, hostPort string) error
	// OnWait, if set, is called when a connection to the proxy starts to wait for Ask, with
	// the ports of its two ends. done is called when it stops waiting.
	OnWait func(clientPort, proxyPort int) (done func())
	// OnUse, if set, is called before a request leaves with a secret.
	OnUse func(Use)
	// PredatesSecrets, if set, reports whether a connection, given as to OnWait, is from a process
	// that does not trust [Proxy.Authority], since it started before there was a secret.
	PredatesSecrets func(clientPort, proxyPort int) bool
	// Guard is told of panics, each of which ends only its own connection or question.
	Guard guard.Guard
}

// Proxy enforces a [Config] for the life of a session, over any number of
// sandboxes. It is safe for concurrent use.
type Proxy struct {
	settings        atomic.Pointer[Settings] // stored under mu
	onWait          func(clientPort, proxyPort int) (done func())
	onUse           func(Use)
	predatesSecrets func(clientPort, proxyPort int) bool
	guard           guard.Guard
	authority       *authority
	stallTimeout    time.Duration
	slots           chan struct{} // one for each open connection

	// The network, which tests replace.
	lookup   func(ctx context.Context, host string) ([]netip.Addr, error)
	dial     func(ctx context.Context, address string) (net.Conn, error)
	networks func() ([]netip.Prefix, error)

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	questions map[target]*question
	leases    map[*lease]bool
	// values are those of the secrets so far, the latest first, and scrubber hides them.
	values   []scrub.Pair
	scrubber *scrub.Scrubber
	refusals []recordedRefusal
	mark     uint64
	// failures is what the latest sandbox's kernel knows of connections that never reached the proxy.
	failures interface{ settle() }
}

// New checks config and, if it says so, asks the owner's tools for their
// registries, which ctx bounds.
func New(ctx context.Context, config Config) (*Proxy, error) {
	settings, err := newSettings(ctx, config, registries{})
	if err != nil {
		return nil, err
	}
	authority, err := newAuthority()
	if err != nil {
		return nil, fmt.Errorf("make the proxy's certificate authority: %w", err)
	}
	p := newProxyWith(config, settings)
	p.authority = authority
	return p, nil
}

func newProxyWith(config Config, settings *Settings) *Proxy {
	p := &Proxy{
		onWait:          config.OnWait,
		onUse:           config.OnUse,
		predatesSecrets: config.PredatesSecrets,
		guard:           config.Guard,
		stallTimeout:    stallTimeout,
		questions:       map[target]*question{},
		leases:          map[*lease]bool{},
		slots:           make(chan struct{}, maxConnections),
		networks:        internet.OwnNetworks,
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.Apply(settings)
	return p
}

// Allowed lists the patterns in force, without the registries that will be refused.
func (p *Proxy) Allowed() []string {
	settings := p.Settings()
	var list []string
	for _, allowed := range settings.reachable() {
		if allowed.subdomains || !settings.isRefusedRegistry(allowed.target) {
			list = append(list, allowed.String())
		}
	}
	return list
}

// Notes lists what the owner should know about the registries that were found.
func (p *Proxy) Notes() []string {
	settings := p.Settings()
	r := settings.registries
	notes := slices.Clone(r.notes)
	for i, host := range r.hosts {
		if settings.isRefusedRegistry(host) && slices.Index(r.hosts, host) == i {
			notes = append(notes, fmt.Sprintf("The registry at %s will be refused, since it leads to a local or "+
				"private address. To allow that, add --allow-host %s.", host, r.private[host]))
		}
	}
	return notes
}

// Files returns the registries' settings by their paths in the sandbox, where ~ is its home.
func (p *Proxy) Files() map[string][]byte { return maps.Clone(p.Settings().registries.files) }

// Forward joins each connection on listener to a port of the owner's loopback. It
// returns, ending those connections, when the listener or the Proxy is closed.
func (p *Proxy) Forward(listener net.Listener, port int) {
	t := target{"localhost", uint16(port)}
	p.serve(listener, func(ctx context.Context, listener net.Listener) {
		p.acceptEach(ctx, listener, func(inside net.Conn) error {
			ctx, release := p.lease(ctx)
			defer release()
			if err := p.admitPort(ctx, t); err != nil {
				return err
			}
			if p.intercepts(portsOf(inside), t) {
				return p.intercept(ctx, inside, t)
			}
			outside, err := p.connect(ctx, route{addrs: loopbackAddrs(t.port)})
			if err != nil {
				return p.record(t.String(), "Port %d of the owner's machine is open to the "+
					"sandbox, but nothing answers there: ask the owner to start that service.", port)
			}
			p.join(ctx, inside, outside)
			return nil
		})
	})
}

func loopbackAddrs(port uint16) []netip.AddrPort {
	return []netip.AddrPort{
		netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port),
		netip.AddrPortFrom(netip.IPv6Loopback(), port),
	}
}

// acceptEach handles each connection on a goroutine of its own, and then closes it.
func (p *Proxy) acceptEach(ctx context.Context, listener net.Listener, handle func(net.Conn) error) {
	for {
		inside, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) || ctx.Err() != nil && err != nil {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // out of descriptors, most likely
			continue
		}
		p.running.Go(func() {
			defer inside.Close()
			// A client learns of a failure when its connection closes.
			_ = p.guard.Run(func() error { return handle(inside) })
		})
	}
}

// serve runs an accept loop, with a context that ends when the loop does.
func (p *Proxy) serve(listener net.Listener, loop func(context.Context, net.Listener)) {
	defer listener.Close()
	if !p.begin() {
		return
	}
	defer p.running.Done()
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	loop(ctx, limitedListener{listener, p.slots})
}

// begin counts the caller among what Close waits for, unless Close has begun.
func (p *Proxy) begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.running.Add(1)
	return true
}

// Close ends every listener, connection and question, and waits for them.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.running.Wait()
}
