// Package egress is the only way out of a sandbox that has no network: an HTTP
// proxy for the hosts that the owner allowed, and forwarders for single ports of
// the owner's loopback. The daemon serves both on listeners that live inside the
// sandbox, so nothing else on the machine can use them.
//
// A program that ignores the proxy's variables gets there too: see [Proxy.Attach].
//
// Start with [New]. A name is looked up only once it is allowed, and the address
// that was checked is the one dialled. The proxy does not look inside a tunnel:
// an allowed host can be sent anything.
package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/tunnel"
	"github.com/towline-dev/towline/runtime/internal/guard"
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
	// Owner supplies those programs, and the owner's own proxy and CA settings.
	Owner toolchain.Owner
	// Ask, if set, is called while connections to a blocked host:port wait. A nil
	// error lets them through, and another's text reaches the agent. It must return
	// once ctx ends, which it does when no connection waits any more.
	Ask func(ctx context.Context, hostPort string) error
	// OnWait, if set, is called when a connection to the proxy starts to wait for Ask, with
	// the ports of its two ends. done is called when it stops waiting.
	OnWait func(clientPort, proxyPort int) (done func())
	// Guard is told of panics, each of which ends only its own connection or question.
	Guard guard.Guard
}

// Proxy enforces a [Config] for the life of a session, over any number of
// sandboxes. It is safe for concurrent use.
type Proxy struct {
	ask          func(context.Context, string) error
	onWait       func(clientPort, proxyPort int) (done func())
	guard        guard.Guard
	patterns     []pattern // fixed once it serves
	stallTimeout time.Duration
	upstreamFor  func(*url.URL) (*url.URL, error)
	roots        *x509.CertPool // for an https upstream; nil means the system's
	ports        []int
	registries   registries
	slots        chan struct{} // one for each open connection

	// The network, which tests replace.
	lookup   func(ctx context.Context, host string) ([]netip.Addr, error)
	dial     func(ctx context.Context, address string) (net.Conn, error)
	networks func() ([]netip.Prefix, error)

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	questions map[target]*question
	refusals  []recordedRefusal
	mark      uint64
	// failures is what the latest sandbox's kernel knows of connections that never reached the proxy.
	failures interface{ settle() }
}

// New checks config and, if it says so, asks the owner's tools for their
// registries, which ctx bounds.
func New(ctx context.Context, config Config) (*Proxy, error) {
	p := &Proxy{
		ask:          config.Ask,
		onWait:       config.OnWait,
		guard:        config.Guard,
		stallTimeout: stallTimeout,
		questions:    map[target]*question{},
		slots:        make(chan struct{}, maxConnections),
		networks:     ownNetworks,
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
	var patterns []pattern
	for _, option := range config.Allow {
		allowed, err := parsePattern(option)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, allowed)
	}
	for _, port := range config.HostPorts {
		if port < 1 || port > 65535 {
			return nil, fmt.Errorf("--host-port %d: a port is a number from 1 to 65535", port)
		}
		patterns = append(patterns, pattern{target: target{"localhost", uint16(port)}})
	}
	if err := p.useUpstream(config.Owner); err != nil {
		return nil, err
	}
	if config.Registries {
		var err error
		p.registries, err = findRegistries(ctx, config.Owner, config.Guard)
		if err != nil {
			return nil, fmt.Errorf("--allow-registries: %w", err)
		}
		for _, host := range p.registries.hosts {
			patterns = append(patterns, pattern{target: host})
		}
	}
	p.allow(patterns)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

// allow sets the patterns, without repeats. Clients never use a proxy for loopback, so a
// port there is forwarded as well.
func (p *Proxy) allow(patterns []pattern) {
	seen := map[pattern]bool{}
	forwarded := map[uint16]bool{}
	for _, allowed := range patterns {
		if seen[allowed] {
			continue
		}
		seen[allowed] = true
		p.patterns = append(p.patterns, allowed)
		if allowed.isForwarded() && !allowed.subdomains && !forwarded[allowed.port] {
			forwarded[allowed.port] = true
			p.ports = append(p.ports, int(allowed.port))
		}
	}
}

func (p *Proxy) useUpstream(owner toolchain.Owner) error {
	settings := upstreamSettings(owner)
	for _, text := range []string{settings.HTTPProxy, settings.HTTPSProxy} {
		if text == "" {
			continue
		}
		upstream, err := tunnel.ParseProxy(text)
		if err != nil {
			return err
		}
		if upstream.Scheme == "https" && p.roots == nil {
			p.roots = ownerRoots(owner)
		}
	}
	p.upstreamFor = settings.ProxyFunc()
	return nil
}

// Ports lists the ports that need a listener on the sandbox's 127.0.0.1, each to
// be given to [Proxy.Forward].
func (p *Proxy) Ports() []int { return slices.Clone(p.ports) }

// Allowed lists the patterns in force, without the registries that will be refused.
func (p *Proxy) Allowed() []string {
	var list []string
	for _, allowed := range p.patterns {
		if allowed.subdomains || !slices.Contains(p.registries.refused, allowed.target) {
			list = append(list, allowed.String())
		}
	}
	return list
}

// Notes lists what the owner should know about the registries that were found.
func (p *Proxy) Notes() []string { return slices.Clone(p.registries.notes) }

// Files returns the registries' settings by their paths in the sandbox, where ~ is its home.
func (p *Proxy) Files() map[string][]byte { return maps.Clone(p.registries.files) }

// Forward joins each connection on listener to a port of the owner's loopback. It
// returns, ending those connections, when the listener or the Proxy is closed.
func (p *Proxy) Forward(listener net.Listener, port int) {
	p.serve(listener, func(ctx context.Context, listener net.Listener) {
		p.acceptEach(ctx, listener, func(inside net.Conn) error {
			outside, err := p.connect(ctx, route{addrs: loopbackAddrs(uint16(port))})
			if err != nil {
				return p.record(fmt.Sprint("localhost:", port), "Port %d of the owner's machine is open to the "+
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
