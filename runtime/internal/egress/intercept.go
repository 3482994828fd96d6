package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/towline-dev/towline/runtime/internal/scrub"
)

const (
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
	// maxConnectionsPerClient bounds what one HTTP/2 connection opens to a host that has only HTTP/1.
	maxConnectionsPerClient = 32
)

// intercepts reports whether the proxy answers for t itself, on the connection between ports.
func (p *Proxy) intercepts(ports connectionPorts, t target) bool {
	settings := p.Settings()
	if !settings.hasSecretFor(t) {
		return false
	}
	// A process from before the first secret has no placeholder, and does not trust the authority. It goes
	// on reaching what it could.
	if matchesAny(settings.patterns, t) && p.predatesSecrets != nil {
		return !p.predatesSecrets(ports.client, ports.proxy)
	}
	return true
}

// intercept answers on inside as t would, and passes each request on with t's secrets. It speaks
// TLS to both sides, or to neither if t is on loopback and the client begins without.
func (p *Proxy) intercept(ctx context.Context, inside net.Conn, t target) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { inside.Close() })
	_ = inside.SetDeadline(time.Now().Add(idleTimeout)) // it fails only once inside is closed
	reader := bufio.NewReader(inside)
	first, err := reader.Peek(1)
	if err != nil {
		return err
	}
	secure := first[0] == tlsHandshake || !t.isLoopback()
	var conn net.Conn = &endingConn{withBuffered(inside, reader), cancel}
	if secure {
		conn, err = p.acceptTLS(ctx, conn, t)
		if err != nil {
			return err
		}
	}
	_ = inside.SetDeadline(time.Time{})
	transport := p.newSecretTransport()
	defer transport.CloseIdleConnections()
	p.serveRequests(ctx, &singleListener{conn: conn, ended: ctx.Done()}, func(w patientWriter, r *http.Request) {
		p.relayWithSecrets(transport, w, r, t, secure)
	})
	return nil
}

func (p *Proxy) acceptTLS(ctx context.Context, conn net.Conn, t target) (net.Conn, error) {
	certificate, err := p.authority.issue(t)
	if err != nil {
		return nil, err
	}
	secured := tls.Server(conn, &tls.Config{
		Certificates: []tls.Certificate{certificate},
		NextProtos:   []string{"h2", "http/1.1"},
	})
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, p.record(t.String(), "A program gave up on TLS with %s. That host has a secret, so the sandbox's "+
			"proxy answers for it: the program must speak HTTPS, and trust the authority in $%s.", t, authorityVariable)
	}
	return secured, nil
}

// newSecretTransport does TLS with the host itself, even through the owner's own proxy.
func (p *Proxy) newSecretTransport() *http.Transport {
	scrub.GuardLog()
	transport := p.newTransport()
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := p.connect(ctx, routeOf(ctx))
		if err != nil {
			return nil, quotableError{err}
		}
		return conn, nil
	}
	transport.ForceAttemptHTTP2 = true
	transport.MaxConnsPerHost = maxConnectionsPerClient
	return transport
}

// relayWithSecrets passes on one request for t. The client follows any redirect itself, with the placeholder.
func (p *Proxy) relayWithSecrets(transport http.RoundTripper, w patientWriter, r *http.Request, t target, secure bool) {
	scheme, defaultPort := "http", uint16(80)
	if secure {
		scheme, defaultPort = "https", 443
	}
	named, err := parseTarget(r.Host, defaultPort)
	if err != nil || !named.isSame(t) {
		// The same server or CDN may serve other sites, and picks one by this header.
		http.Error(w, fmt.Sprintf("This connection is to %s, which has a secret, so a request's Host must name it.", t),
			http.StatusMisdirectedRequest)
		return
	}
	if r.Method == http.MethodConnect || strings.EqualFold(r.Method, http.MethodTrace) {
		http.Error(w, "The sandbox's proxy passes neither CONNECT nor TRACE to a host that has a secret.",
			http.StatusMethodNotAllowed)
		return
	}
	ctx, release := p.lease(r.Context())
	defer release()
	way := route{target: t, addrs: loopbackAddrs(t.port)}
	if !t.isForwarded() {
		way, err = p.plan(ctx, scheme, t)
	} else {
		err = p.admitPort(ctx, t)
	}
	if err != nil {
		fail(w, err)
		return
	}
	routed := r.WithContext(context.WithValue(ctx, routeKey{}, way))
	body := &patientBody{ReadCloser: r.Body, writer: w}
	defer body.leaveHandler()
	routed.Body = body
	scrubbed := &scrub.ResponseWriter{ResponseWriter: w}
	relay := &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = scheme, named.String()
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.Out.Host = strings.TrimSuffix(named.String(), fmt.Sprint(":", defaultPort))
			scrub.AskForReadable(r.Out)
			scrubbed.Scrubber = p.swapSecrets(ctx, r.Out, t)
			p.noteStrayPlaceholders(r.Out, t)
		},
		ModifyResponse: func(response *http.Response) error {
			if err := scrubbed.Scrubber.Response(response); err != nil {
				return quotableError{err}
			}
			return nil
		},
		FlushInterval: -1,
		ErrorLog:      silent,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			p.failWithSecrets(ctx, w, t, err)
		},
	}
	relay.ServeHTTP(scrubbed, routed)
}

// A quotableError is known to hold nothing that the host said. Others may quote a malformed response.
type quotableError struct{ error }

func (p *Proxy) failWithSecrets(ctx context.Context, w http.ResponseWriter, t target, err error) {
	reason := "it broke off, or did not answer in HTTP"
	if quotable, ok := errors.AsType[quotableError](err); ok {
		reason = quotable.Error()
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		reason = fmt.Sprintf("the owner's machine does not trust its certificate (%v)", untrusted.Err)
	}
	message := fmt.Sprintf("The sandbox's proxy got no answer from %s: %s.", t, reason)
	if ctx.Err() == nil {
		_ = p.record(t.String(), "%s", message)
	}
	http.Error(w, message, http.StatusBadGateway)
}
