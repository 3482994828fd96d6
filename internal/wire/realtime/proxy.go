package realtime

import (
	"cmp"
	"context"
	"net"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"github.com/towline-dev/towline/internal/wire/tunnel"
)

// ProxyFor returns the proxy that the environment now names for an HTTP or
// WebSocket address, or nil. HTTPS_PROXY also serves addresses without TLS
// unless HTTP_PROXY is set, since a WebSocket needs a tunnel either way.
func ProxyFor(address *url.URL) (*url.URL, error) {
	environment := httpproxy.FromEnvironment()
	target := url.URL{Scheme: "http", Host: address.Host}
	setting := cmp.Or(environment.HTTPProxy, environment.HTTPSProxy)
	if address.Scheme == "wss" || address.Scheme == "https" {
		target.Scheme = "https"
		setting = environment.HTTPSProxy
	}
	if setting == "" || IsLocalhost(address.Hostname()) {
		return nil, nil
	}
	// The library would bypass a proxy that it cannot parse, so it is asked only about NO_PROXY.
	exceptions := httpproxy.Config{HTTPProxy: "http://proxy", HTTPSProxy: "http://proxy", NoProxy: environment.NoProxy}
	proxied, _ := exceptions.ProxyFunc()(&target)
	if proxied == nil {
		return nil, nil
	}
	return tunnel.ParseProxy(setting)
}

// connect opens a connection to address, through the proxy if there is one.
// The WebSocket library's own tunnel lacks https:// proxies and cancellation.
func (d *dialer) connect(ctx context.Context, address string) (net.Conn, error) {
	if d.proxy == nil {
		return d.Dial(ctx, "tcp", address)
	}
	return tunnel.Dialer{Proxy: d.proxy, Roots: d.RootCAs, Direct: d.Dial}.Dial(ctx, address)
}
