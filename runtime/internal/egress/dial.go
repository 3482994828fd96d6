package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/towline-dev/towline/internal/wire/tunnel"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	dialTimeout = 30 * time.Second
	// attemptDelay is the head start of each address over the next (RFC 8305).
	attemptDelay = 250 * time.Millisecond
)

// upstreamSettings reads the owner's own proxy variables.
func upstreamSettings(owner toolchain.Owner) httpproxy.Config {
	get := func(name string) string { return cmp.Or(owner.Getenv(name), owner.Getenv(strings.ToLower(name))) }
	return httpproxy.Config{
		HTTPProxy:  cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")),
		HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")),
		NoProxy:    get("NO_PROXY"),
	}
}

// A route is the way to a target that passed every check.
type route struct {
	target   target
	addrs    []netip.AddrPort
	upstream *url.URL // nil to dial addrs directly
}

// plan checks a target against the policy, and finds the way to it.
func (p *Proxy) plan(ctx context.Context, scheme string, t target) (route, error) {
	if err := p.admit(ctx, t); err != nil {
		return route{}, err
	}
	upstream, err := p.Settings().upstreamFor(&url.URL{Scheme: scheme, Host: t.String()})
	if err != nil {
		return route{}, errors.New("the owner's proxy setting is not valid")
	}
	addrs, err := p.vet(ctx, t)
	// Behind a proxy, the owner's machine often cannot resolve outside names at all.
	if _, unknown := errors.AsType[*lookupError](err); unknown && upstream != nil {
		err = nil
	}
	return route{t, addrs, upstream}, err
}

func (p *Proxy) connect(ctx context.Context, r route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.upstream == nil {
		return p.dialFirst(ctx, r.addrs)
	}
	direct := func(ctx context.Context, _, address string) (net.Conn, error) { return p.dial(ctx, address) }
	// It is asked for the name and not the address, since proxies filter by name.
	dialer := tunnel.Dialer{Proxy: r.upstream, Roots: p.Settings().roots, Direct: direct}
	conn, err := dialer.Dial(ctx, r.target.String())
	if err != nil {
		return nil, fmt.Errorf("through the owner's own proxy: %w", err)
	}
	return conn, nil
}

// dialFirst races the addresses, so that broken IPv6 costs a moment, not a timeout.
func (p *Proxy) dialFirst(ctx context.Context, addrs []netip.AddrPort) (net.Conn, error) {
	type attempt struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	results, pending := make(chan attempt), 0
	defer func() {
		cancel()
		for ; pending > 0; pending-- {
			loser := <-results
			if loser.err == nil {
				loser.conn.Close()
			}
		}
	}()
	err := errors.New("no address to connect to")
	for len(addrs) > 0 || pending > 0 {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go func(addr netip.AddrPort) {
				var result attempt
				result.err = p.guard.Run(func() (err error) {
					result.conn, err = p.dial(ctx, addr.String())
					return err
				})
				results <- result
			}(addrs[0])
			addrs = addrs[1:]
			pending++
			next = time.After(attemptDelay)
		}
		select {
		case result := <-results:
			pending--
			if result.err == nil {
				return result.conn, nil
			}
			err = result.err
		case <-next:
		}
	}
	return nil, err
}
