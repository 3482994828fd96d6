package realtime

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
	"net/url"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// maxProxyAnswer is the most bytes in a proxy's answer to CONNECT.
const maxProxyAnswer = 64 << 10

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ProxyFor returns the proxy that the environment now names for an HTTP or
// WebSocket address, or nil. HTTPS_PROXY also serves addresses without TLS
// unless HTTP_PROXY is set, since a WebSocket needs a tunnel either way.
func ProxyFor(address *url.URL) (*url.URL, error) {
	environment := httpproxy.FromEnvironment()
	environment.HTTPProxy = cmp.Or(environment.HTTPProxy, environment.HTTPSProxy)
	target, setting := url.URL{Scheme: "http", Host: address.Host}, environment.HTTPProxy
	if address.Scheme == "wss" || address.Scheme == "https" {
		target.Scheme, setting = "https", environment.HTTPSProxy
	}
	found, err := environment.ProxyFunc()(&target)
	if err == nil && found == nil && setting != "" {
		// The library ignores a setting that it cannot parse, which would bypass the proxy.
		environment.HTTPProxy, environment.HTTPSProxy = "http://proxy", "http://proxy"
		if wanted, _ := environment.ProxyFunc()(&target); wanted != nil {
			err = errors.ErrUnsupported
		}
	}
	if err != nil || found != nil && proxyPorts[found.Scheme] == "" {
		// The setting is not quoted: it may hold a password.
		return nil, errors.New("HTTPS_PROXY or HTTP_PROXY is not a valid http://, https:// or socks5:// URL")
	}
	return found, nil
}

// connect opens a connection to address, through the proxy if there is one.
// The WebSocket library's own tunnel lacks https:// proxies and cancellation.
func (d *dialer) connect(ctx context.Context, address string) (net.Conn, error) {
	if d.proxy == nil {
		return d.Dial(ctx, "tcp", address)
	}
	conn, err := d.Dial(ctx, "tcp", net.JoinHostPort(d.proxy.Hostname(), cmp.Or(d.proxy.Port(), proxyPorts[d.proxy.Scheme])))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel := conn
	switch d.proxy.Scheme {
	case "https":
		tunnel = tls.Client(conn, &tls.Config{RootCAs: d.RootCAs, ServerName: d.proxy.Hostname()})
		fallthrough
	case "http":
		err = askHTTPProxy(tunnel, d.proxy, address)
	default:
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(d.proxy, openConn{conn}); err == nil {
			_, err = socks.Dial("tcp", address)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, nil
}

func askHTTPProxy(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The server speaks only when spoken to, so the buffer swallows none of its bytes.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyAnswer)), request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the proxy answered HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// openConn hands the SOCKS library a connection that is already open.
type openConn struct{ conn net.Conn }

func (o openConn) Dial(string, string) (net.Conn, error) { return o.conn, nil }
