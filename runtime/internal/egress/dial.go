//go:build linux

package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	dialTimeout = 30 * time.Second
	// attemptDelay is the head start of each address over the next (RFC 8305).
	attemptDelay = 250 * time.Millisecond
)

var upstreamPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// upstreamSettings reads the owner's own proxy variables.
func upstreamSettings(owner toolchain.Owner) httpproxy.Config {
	get := func(name string) string { return cmp.Or(owner.Getenv(name), owner.Getenv(strings.ToLower(name))) }
	return httpproxy.Config{
		HTTPProxy:  cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")),
		HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")),
		NoProxy:    get("NO_PROXY"),
	}
}

// parseUpstream reads a proxy variable, whose scheme is optional. Its error does
// not quote the text, which may hold a password.
func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || upstreamPorts[address.Scheme] == "" || strings.Trim(address.Path, "/") != "" ||
		address.RawQuery != "" || address.Fragment != "" {
		return nil, errors.New("HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not an http, https or socks5 URL; percent-encode any password in it")
	}
	return address, nil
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
	upstream, err := p.upstreamFor(&url.URL{Scheme: scheme, Host: t.String()})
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
	address := net.JoinHostPort(r.upstream.Hostname(), cmp.Or(r.upstream.Port(), upstreamPorts[r.upstream.Scheme]))
	conn, err := p.dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("the owner's proxy does not answer: %w", err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	tunnel, err := p.tunnelThrough(conn, r)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the owner's proxy did not connect: %w", err)
	}
	return tunnel, nil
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
			if loser := <-results; loser.err == nil {
				loser.conn.Close()
			}
		}
	}()
	err := errors.New("no address to connect to")
	for len(addrs) > 0 || pending > 0 {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go func(addr netip.AddrPort) {
				conn, err := p.dial(ctx, addr.String())
				results <- attempt{conn, err}
			}(addrs[0])
			addrs, pending, next = addrs[1:], pending+1, time.After(attemptDelay)
		}
		select {
		case result := <-results:
			pending--
			if err = result.err; err == nil {
				return result.conn, nil
			}
		case <-next:
		}
	}
	return nil, err
}

// tunnelThrough asks the owner's proxy for the target by name, since proxies
// filter by name. Nothing that it says in refusal is passed on but the status.
func (p *Proxy) tunnelThrough(conn net.Conn, r route) (net.Conn, error) {
	if strings.HasPrefix(r.upstream.Scheme, "socks5") {
		socks, err := proxy.FromURL(r.upstream, dialled{conn})
		if err == nil {
			_, err = socks.Dial("tcp", r.target.String())
		}
		return conn, err
	}
	if r.upstream.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: r.upstream.Hostname(), RootCAs: p.roots})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target.String()}, Host: r.target.String(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, errors.New("its answer was not HTTP")
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return withBuffered(conn, reader), nil
}

// dialled is a dialer whose connection is made already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
