package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout bounds the wait for a header, and for a next request.
	idleTimeout = 90 * time.Second
)

// silent keeps what the agent sent out of the owner's terminal.
var silent = log.New(io.Discard, "", 0)

// Serve runs the proxy on listener. It returns, ending the connections, when the
// listener or the Proxy is closed.
func (p *Proxy) Serve(listener net.Listener) {
	p.serve(listener, func(ctx context.Context, listener net.Listener) {
		p.serveHTTP(ctx, listener, func(*http.Request) {})
	})
}

// serveHTTP answers the requests on listener, each after complete has filled in what it leaves out.
func (p *Proxy) serveHTTP(ctx context.Context, listener net.Listener, complete func(*http.Request)) {
	transport := p.newTransport()
	defer transport.CloseIdleConnections()
	relay := &httputil.ReverseProxy{
		Transport:      transport,
		Rewrite:        rewriteRequest,
		ModifyResponse: screenResponse,
		FlushInterval:  -1,
		ErrorLog:       silent,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	server := &http.Server{
		Handler:           p.handler(ctx, relay, complete),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withPorts,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: idleTimeout,
		IdleTimeout:       idleTimeout,
		// The handler moves these two on for as long as data flows.
		ReadTimeout:  p.stallTimeout,
		WriteTimeout: p.stallTimeout,
		ErrorLog:     silent,
	}
	defer server.Close()
	_ = server.Serve(listener) // it ends only with the listener
}

func (p *Proxy) handler(serving context.Context, relay http.Handler, complete func(*http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !p.begin() {
			panic(http.ErrAbortHandler)
		}
		defer p.running.Done()
		defer p.reportPanic()
		patient := patientWriter{w, p.stallTimeout}
		defer patient.extend() // for what the server writes after the handler
		complete(r)
		if r.Method == http.MethodConnect {
			p.tunnel(serving, patient, r)
		} else {
			p.relay(relay, patient, r)
		}
	}
}

// reportPanic must be deferred. The server recovers a handler's panic, but its log is silent.
func (p *Proxy) reportPanic() {
	value := recover()
	if value == nil {
		return
	}
	if value != http.ErrAbortHandler {
		p.guard.Report(value)
	}
	panic(http.ErrAbortHandler)
}

// connectionPorts are the two ends of a connection to the proxy, on the sandbox's loopback.
type connectionPorts struct{ client, proxy int }

type portsKey struct{}

func withPorts(ctx context.Context, conn net.Conn) context.Context {
	client, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // the listener is TCP
	proxy, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	return context.WithValue(ctx, portsKey{}, connectionPorts{int(client.Port()), int(proxy.Port())})
}

// tunnel answers CONNECT. The tunnel lasts as long as serving does, whereas the
// request's own context ends when the client merely stops sending.
func (p *Proxy) tunnel(serving context.Context, w http.ResponseWriter, r *http.Request) {
	t, err := parseTarget(r.URL.Host, 443)
	if err != nil {
		http.Error(w, "CONNECT needs host:port: "+err.Error(), http.StatusBadRequest)
		return
	}
	way, err := p.plan(r.Context(), "https", t)
	if err != nil {
		fail(w, err)
		return
	}
	outside, err := p.connect(r.Context(), way)
	if err != nil {
		fail(w, err)
		return
	}
	inside, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		outside.Close()
		return
	}
	// If this write fails, so does join's first read.
	_, _ = io.WriteString(inside, "HTTP/1.1 200 Connection established\r\n\r\n")
	p.join(serving, withBuffered(inside, buffer.Reader), outside)
}

type routeKey struct{}

// routeOf returns the route that relay planned for a request.
func routeOf(ctx context.Context) route {
	way, _ := ctx.Value(routeKey{}).(route)
	return way
}

// relay passes on a plain HTTP request. Each one is checked, since a client may
// name several hosts on one connection.
func (p *Proxy) relay(relay http.Handler, w patientWriter, r *http.Request) {
	t, err := parseTarget(r.URL.Host, 80)
	if err != nil || r.URL.Scheme != "http" {
		http.Error(w, "This is the sandbox's proxy. It takes CONNECT, or a whole http:// URL.", http.StatusBadRequest)
		return
	}
	if strings.EqualFold(r.Method, http.MethodTrace) {
		// The owner's proxy would echo the request, and the owner's password in it.
		http.Error(w, "The sandbox's proxy does not pass on TRACE.", http.StatusMethodNotAllowed)
		return
	}
	way, err := p.plan(r.Context(), "http", t)
	if err != nil {
		fail(w, err)
		return
	}
	routed := r.WithContext(context.WithValue(r.Context(), routeKey{}, way))
	routed.Body = &patientBody{ReadCloser: r.Body, writer: w}
	relay.ServeHTTP(w, routed)
}

func (p *Proxy) newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).upstream, nil },
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			if way := routeOf(ctx); way.upstream == nil {
				return p.dialFirst(ctx, way.addrs)
			}
			return p.dial(ctx, address) // the owner's proxy
		},
		TLSClientConfig:        &tls.Config{RootCAs: p.roots},
		TLSHandshakeTimeout:    dialTimeout,
		DisableCompression:     true,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        idleTimeout,
		ResponseHeaderTimeout:  p.stallTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// rewriteRequest sends on the very host that was checked, and the query untouched.
func rewriteRequest(r *httputil.ProxyRequest) {
	r.Out.URL.Host = routeOf(r.In.Context()).target.String()
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.Host = strings.TrimSuffix(r.Out.URL.Host, ":80")
}

// screenResponse keeps the owner's proxy password out of the sandbox. Proxies
// quote the failed request in their error pages, and those cannot be told from
// the server's own.
func screenResponse(response *http.Response) error {
	upstream := routeOf(response.Request.Context()).upstream
	if upstream == nil || response.StatusCode < http.StatusBadRequest {
		return nil
	}
	if response.StatusCode == http.StatusProxyAuthRequired {
		return errors.New("the owner's proxy did not accept the owner's credentials")
	}
	if upstream.User != nil {
		response.Body.Close()
		response.Body, response.ContentLength = http.NoBody, 0
		response.Header, response.Trailer = http.Header{}, nil
	}
	return nil
}

func fail(w http.ResponseWriter, err error) {
	if _, refused := errors.AsType[*refusedError](err); refused {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, fmt.Sprintf("The sandbox's proxy could not connect: %v.", err), http.StatusBadGateway)
}
