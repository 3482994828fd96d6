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
	p.serveRequests(ctx, listener, func(w patientWriter, r *http.Request) {
		complete(r)
		if r.Method == http.MethodConnect {
			p.tunnel(ctx, w, r)
		} else {
			p.relay(relay, w, r)
		}
	})
}

func (p *Proxy) serveRequests(ctx context.Context, listener net.Listener, handle func(patientWriter, *http.Request)) {
	server := &http.Server{
		Handler:           p.handler(handle),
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

func (p *Proxy) handler(handle func(patientWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !p.begin() {
			panic(http.ErrAbortHandler)
		}
		defer p.running.Done()
		defer p.reportPanic()
		patient := patientWriter{w, p.stallTimeout}
		defer patient.extend() // for what the server writes after the handler
		handle(patient, r)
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
	return context.WithValue(ctx, portsKey{}, portsOf(conn))
}

func portsOf(conn net.Conn) connectionPorts {
	client, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // the listener is TCP
	proxy, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	return connectionPorts{int(client.Port()), int(proxy.Port())}
}

// tunnel answers CONNECT. The tunnel lasts as long as serving does, whereas the
// request's own context ends when the client merely stops sending.
func (p *Proxy) tunnel(serving context.Context, w http.ResponseWriter, r *http.Request) {
	t, err := parseTarget(r.URL.Host, 443)
	if err != nil {
		http.Error(w, "CONNECT needs host:port: "+err.Error(), http.StatusBadRequest)
		return
	}
	leased, release := p.lease(serving)
	defer release()
	ports, _ := r.Context().Value(portsKey{}).(connectionPorts)
	opening, cancel := context.WithCancel(context.WithValue(leased, portsKey{}, ports))
	defer cancel()
	context.AfterFunc(r.Context(), cancel)
	way, err := p.plan(opening, "https", t)
	intercepted := err == nil && p.intercepts(ports, t)
	var outside net.Conn
	if err == nil && !intercepted {
		outside, err = p.connect(opening, way)
	}
	if err != nil {
		fail(w, err)
		return
	}
	if outside != nil {
		defer outside.Close()
	}
	inside, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer inside.Close()
	// If this write fails, so does the first read.
	_, _ = io.WriteString(inside, "HTTP/1.1 200 Connection established\r\n\r\n")
	if intercepted {
		_ = p.intercept(leased, withBuffered(inside, buffer.Reader), t) // the client sees its connection close
		return
	}
	p.join(leased, withBuffered(inside, buffer.Reader), outside)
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
	if t.isLoopback() && p.Settings().hasSecretFor(t) {
		transport := p.newSecretTransport()
		defer transport.CloseIdleConnections()
		p.relayWithSecrets(transport, w, r, t, false)
		return
	}
	ctx, release := p.lease(r.Context())
	defer release()
	way, err := p.plan(ctx, "http", t)
	if err != nil {
		fail(w, err)
		return
	}
	p.noteStrayPlaceholders(r, t)
	routed := r.WithContext(context.WithValue(ctx, routeKey{}, way))
	body := &patientBody{ReadCloser: r.Body, writer: w}
	defer body.leaveHandler()
	routed.Body = body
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
		TLSClientConfig:        &tls.Config{RootCAs: p.Settings().roots},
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
