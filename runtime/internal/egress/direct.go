//go:build linux

package egress

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/lazy"
)

// GreetingWait is how long a client may take to show that it speaks HTTP. In some protocols the server speaks first.
// Tests lengthen it.
var GreetingWait = time.Second

var requestLine = lazy.Regexp(`^[A-Z]{3,20} /`)

// allowsHost reports whether a host is allowed on any port.
func (p *Proxy) allowsHost(host string) bool {
	return slices.ContainsFunc(p.Settings().reachable(), func(allowed pattern) bool {
		return allowed.matches(target{host, allowed.port})
	})
}

// directPorts lists where a host's stand-in listens. It cannot listen everywhere, since the
// sandbox's own servers need their ports on every address.
func (p *Proxy) directPorts(host string) []uint16 {
	settings := p.Settings()
	ports := []uint16{80, 443}
	for _, allowed := range settings.reachable() {
		// A private address is often allowed with its port, beside a name that has none.
		_, literal := allowed.addr()
		meant := allowed.matches(target{host, allowed.port}) || literal && p.allows(target{host, allowed.port})
		if allowed.port != 0 && meant && !slices.Contains(settings.ports, int(allowed.port)) {
			ports = append(ports, allowed.port)
		}
	}
	return ports
}

func (p *Proxy) refuseName(t target) {
	if len(p.Settings().registries.hosts) > 0 {
		_ = p.refuse(t, "ask the owner for --allow-host %s", t)
		return
	}
	_ = p.refuse(t, "ask the owner for --allow-host %s, or for --allow-registries if it is a package registry", t)
}

// serveDirect treats each connection on listener as a request to the proxy for t. The connections
// outlast the listener, and end with attached.
func (p *Proxy) serveDirect(attached context.Context, listener net.Listener, t target) {
	p.serve(listener, func(ctx context.Context, listener net.Listener) {
		p.acceptEach(ctx, listener, func(inside net.Conn) error {
			ctx, release := p.lease(p.ctx)
			defer release()
			defer context.AfterFunc(attached, release)()
			return p.direct(ctx, inside, t)
		})
	})
}

func (p *Proxy) direct(ctx context.Context, inside net.Conn, t target) error {
	if p.intercepts(portsOf(inside), t) && p.permitsTarget(ctx, t) {
		return p.intercept(ctx, inside, t)
	}
	reader := bufio.NewReader(inside)
	// The owner's proxy may tunnel only to port 443, so plain HTTP goes to it as requests.
	upstream, _ := p.Settings().upstreamFor(&url.URL{Scheme: "http", Host: t.String()}) // plan reports a bad setting
	if upstream != nil && t.port != 443 && speaksHTTP(inside, reader) {
		p.relayDirect(ctx, withBuffered(inside, reader), t)
		return nil
	}
	way, err := p.planWhileOpen(ctx, inside, reader, t)
	var outside net.Conn
	if err == nil {
		outside, err = p.connect(ctx, way)
	}
	if _, refused := errors.AsType[*refusedError](err); refused {
		return err
	}
	if err != nil {
		// The client sees only that its connection closes.
		return p.record(t.String(), "The sandbox's proxy could not connect to %s: %v.", t, err)
	}
	p.join(ctx, withBuffered(inside, reader), outside)
	return nil
}

func speaksHTTP(conn net.Conn, reader *bufio.Reader) bool {
	_ = conn.SetReadDeadline(time.Now().Add(GreetingWait)) // it fails only once conn is closed
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	_, _ = reader.Peek(1) // nothing is buffered if that fails
	start, _ := reader.Peek(reader.Buffered())
	return requestLine().Match(start)
}

// planWhileOpen is plan, but withdraws a question to the owner when the client gives up.
func (p *Proxy) planWhileOpen(ctx context.Context, conn net.Conn, reader *bufio.Reader, t target) (route, error) {
	if p.allows(t) {
		return p.plan(ctx, "https", t)
	}
	ctx, cancel := context.WithCancel(withPorts(ctx, conn))
	defer cancel()
	var watching sync.WaitGroup
	watching.Go(func() {
		_, err := reader.Peek(reader.Size())
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			cancel()
		}
	})
	way, err := p.plan(ctx, "https", t)
	_ = conn.SetReadDeadline(time.Now()) // it fails only once conn is closed
	watching.Wait()
	_ = conn.SetReadDeadline(time.Time{})
	return way, err
}

// relayDirect serves the HTTP requests on conn as if each named t in a whole URL.
func (p *Proxy) relayDirect(ctx context.Context, conn net.Conn, t target) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.serveHTTP(ctx, &singleListener{conn: &endingConn{conn, cancel}, ended: ctx.Done()}, func(r *http.Request) {
		r.URL.Scheme = "http"
		r.URL.Host = t.String()
	})
}
