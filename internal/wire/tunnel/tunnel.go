// Package tunnel opens a TCP connection through the owner's own HTTP, HTTPS or
// SOCKS5 proxy. Its errors hold neither the proxy's password nor anything that an
// HTTP proxy said but its status, so they can be shown to an agent.
package tunnel

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"
)

// maxAnswer is the most bytes in a proxy's answer to CONNECT.
const maxAnswer = 64 << 10

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ParseProxy reads the value of a variable such as HTTPS_PROXY, whose scheme is optional.
func ParseProxy(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	if err != nil || !isProxyAddress(address) {
		return nil, errors.New("a proxy variable such as HTTPS_PROXY is not an http, https or socks5 URL; " +
			"percent-encode any password in it")
	}
	return address, nil
}

func isProxyAddress(address *url.URL) bool {
	// A path, query or fragment is most likely the rest of a password.
	hasMore := strings.Trim(address.Path, "/") != "" || address.RawQuery != "" || address.Fragment != ""
	return address.Hostname() != "" && defaultPorts[address.Scheme] != "" && !hasMore
}

// Dialer connects through one proxy.
type Dialer struct {
	// Proxy comes from [ParseProxy].
	Proxy *url.URL
	// Roots vouch for an https proxy; nil means the system's.
	Roots *x509.CertPool
	// Direct connects to the proxy itself.
	Direct func(ctx context.Context, network, address string) (net.Conn, error)
}

// Dial asks the proxy for a host:port, by name. ctx bounds only that.
func (d Dialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	port := cmp.Or(d.Proxy.Port(), defaultPorts[d.Proxy.Scheme])
	raw, err := d.Direct(ctx, "tcp", net.JoinHostPort(d.Proxy.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("the proxy does not answer: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn := raw
	switch d.Proxy.Scheme {
	case "https":
		conn = tls.Client(raw, &tls.Config{ServerName: d.Proxy.Hostname(), RootCAs: d.Roots})
		fallthrough
	case "http":
		err = d.askHTTP(conn, address)
	default:
		err = d.askSOCKS(conn, address)
	}
	inTime := keep()
	if !inTime {
		return nil, fmt.Errorf("the proxy does not answer: %w", ctx.Err())
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

func (d Dialer) askHTTP(conn net.Conn, address string) error {
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{},
	}
	if user := d.Proxy.User; user != nil {
		password, _ := user.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(readHeader(conn))), request)
	if err != nil {
		return errors.New("the proxy's answer is not HTTP")
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the proxy answered HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// readHeader reads up to a blank line, byte by byte: what follows is the server's.
func readHeader(conn io.Reader) (header []byte) {
	var next [1]byte
	for len(header) < maxAnswer && !bytes.HasSuffix(header, []byte("\n\r\n")) &&
		!bytes.HasSuffix(header, []byte("\n\n")) {
		if _, err := io.ReadFull(conn, next[:]); err != nil {
			break
		}
		header = append(header, next[0])
	}
	return header
}

func (d Dialer) askSOCKS(conn net.Conn, address string) error {
	socks, err := proxy.FromURL(d.Proxy, openConn{conn})
	if err == nil {
		_, err = socks.Dial("tcp", address)
	}
	return err
}

// openConn hands the SOCKS library a connection that is already open.
type openConn struct{ conn net.Conn }

func (o openConn) Dial(_, _ string) (net.Conn, error) { return o.conn, nil }
