package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
)

var madeUp = Secret{
	Name: "KEY", Placeholder: "the_placeholder", Value: "made-up-CANARY", Hosts: []string{"example.com"},
}

// A secretHost is example.com behind a proxy that has madeUp for it.
type secretHost struct {
	*Proxy
	transport *http.Transport
}

func newSecretHost(t *testing.T, site http.HandlerFunc) secretHost {
	server := httptest.NewUnstartedServer(site)
	server.Config.ErrorLog = silent
	server.StartTLS()
	t.Cleanup(server.Close)
	p := newProxy(t, Config{Secrets: []Secret{madeUp}}, &fakeNetwork{
		names:   map[string][]string{"example.com": {public}},
		servers: map[string]string{public + ":443": server.Listener.Addr().String()},
	})
	p.Settings().roots.AddCert(server.Certificate())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.Authority())
	transport := &http.Transport{
		Proxy:           http.ProxyURL(&url.URL{Scheme: "http", Host: serve(t, p)}),
		TLSClientConfig: &tls.Config{RootCAs: roots},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return secretHost{p, transport}
}

func (h secretHost) get(ctx context.Context, t *testing.T, path string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://example.com"+path, nil)
	check(t, err)
	request.Header.Set("Key", madeUp.Placeholder)
	request.Header.Set("Range", "bytes=0-3")
	response, err := h.transport.RoundTrip(request)
	check(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func echoOddly(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Key")
	raw := func(response string) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, response)
		conn.Close()
	}
	switch r.URL.Path {
	case "/hints":
		w.Header().Set("Link", key)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Del("Link")
	case "/trailer":
		w.Header().Set("Trailer", "Last")
		fmt.Fprint(w, "body")
		w.Header().Set("Last", key)
	case "/name":
		w.Header().Set("X-"+key, "1")
	case "/range":
		fmt.Fprint(w, "range:", r.Header.Get("Range"), ".")
	case "/brotli":
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "unreadable")
	case "/malformed":
		raw("HTTP/1.1 " + key + "\r\n\r\n")
	case "/overlong":
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"+key)
		_, _ = io.Copy(io.Discard, conn) // nothing is logged of a connection that has ended
	case "/broken":
		raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nbefore " + key[:len(key)-1])
	}
}

func TestNoPartOfAResponseShowsTheValue(t *testing.T) {
	host := newSecretHost(t, echoOddly)
	for path, want := range map[string]string{
		"/hints": "Link:[the_placeholder]", "/trailer": "Last:[the_placeholder]", "/name": "200 OK",
		"/range": "range:.", "/brotli": "not asked for", "/malformed": "did not answer in HTTP", "/broken": "before ",
	} {
		var seen strings.Builder
		trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			fmt.Fprint(&seen, header)
			return nil
		}}
		response := host.get(httptrace.WithClientTrace(t.Context(), trace), t, path)
		body, _ := io.ReadAll(response.Body) // one breaks off
		fmt.Fprint(&seen, response.Status, response.Header, string(body), response.Trailer, host.RefusedSince(0))
		if got := seen.String(); !strings.Contains(got, want) || strings.Contains(strings.ToLower(got), "canar") {
			t.Errorf("%s gave %s, want %q", path, got, want)
		}
	}
}

// A server that counts characters for its Content-Length sends bytes beyond the end of its response.
func TestStrayBytesOfAResponseAreNotLogged(t *testing.T) {
	logged, logging := io.Pipe()
	defer logged.Close()
	defer log.SetOutput(log.Writer())
	log.SetOutput(logging)
	response := newSecretHost(t, echoOddly).get(t.Context(), t, "/overlong")
	_, err := io.ReadAll(response.Body)
	check(t, err)
	line, err := bufio.NewReader(logged).ReadString('\n')
	check(t, err)
	if !strings.Contains(line, "Unsolicited response") || strings.Contains(line, "CANARY") {
		t.Errorf("the log has %q", line)
	}
}

func TestAStreamFlowsAndIsScrubbedAcrossItsPieces(t *testing.T) {
	proceed := make(chan struct{})
	host := newSecretHost(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Key")
		fmt.Fprint(w, "first\n", key[:10])
		w.(http.Flusher).Flush()
		select {
		case <-proceed:
			fmt.Fprint(w, key[10:])
		case <-r.Context().Done():
		}
	})
	body := bufio.NewReader(host.get(t.Context(), t, "/").Body)
	first, err := body.ReadString('\n')
	check(t, err)
	close(proceed)
	if rest, err := io.ReadAll(body); first+string(rest) != "first\nthe_placeholder" {
		t.Errorf("got %q, then %q, %v", first, rest, err)
	}
}

func TestAWebSocketIsScrubbedAndEndsWithItsSecret(t *testing.T) {
	long := strings.Repeat("x", 300<<10)
	host := newSecretHost(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Key")
		upgrader := websocket.Upgrader{WriteBufferSize: 5, EnableCompression: true} // the buffer cuts messages up
		conn, err := upgrader.Upgrade(w, r, http.Header{"Seen": {key}})
		if err != nil {
			return
		}
		defer conn.Close()
		for err == nil && key == madeUp.Value {
			var message []byte
			_, message, err = conn.ReadMessage()
			if err != nil {
				return // an answer to the proxy's closing could still reach the client
			}
			_ = conn.WriteMessage(websocket.PingMessage, nil)
			var pieces io.WriteCloser
			pieces, err = conn.NextWriter(websocket.TextMessage)
			if err == nil {
				_, _ = pieces.Write(message)
				_, _ = io.WriteString(pieces, key)
				err = pieces.Close()
			}
		}
	})
	dialer := websocket.Dialer{
		Proxy: host.transport.Proxy, TLSClientConfig: host.transport.TLSClientConfig, EnableCompression: true,
	}
	conn, response, err := dialer.Dial("wss://example.com/", http.Header{"Key": {madeUp.Placeholder}})
	check(t, err)
	defer conn.Close()
	if seen := response.Header.Get("Seen"); seen != madeUp.Placeholder {
		t.Errorf("the handshake shows %q", seen)
	}
	for _, sent := range []string{"", long[:200], long} {
		check(t, conn.WriteMessage(websocket.TextMessage, []byte(sent)))
		if _, got, err := conn.ReadMessage(); string(got) != sent+madeUp.Placeholder {
			t.Errorf("%d bytes came back as %d, ending in %q: %v", len(sent), len(got), got[max(0, len(got)-20):], err)
		}
	}
	next, err := host.Prepare(t.Context(), Config{Allow: []string{"example.com"}})
	check(t, err)
	host.Apply(next)
	if _, _, err := conn.ReadMessage(); err == nil {
		t.Error("it outlived its secret")
	}
}

func TestAnUntrustedServerGetsNoRequest(t *testing.T) {
	var reached atomic.Bool
	host := newSecretHost(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	*host.Settings().roots = *x509.NewCertPool()
	response := host.get(t.Context(), t, "/")
	refusals := fmt.Sprint(host.RefusedSince(0))
	if response.StatusCode != http.StatusBadGateway || reached.Load() || !strings.Contains(refusals, "certificate") {
		t.Errorf("got %s and %s; the server was reached: %v", response.Status, refusals, reached.Load())
	}
	if _, err := planFor(t.Context(), host.Proxy, "example.com:8443"); err == nil {
		t.Error("the secret opened another port")
	}
}

func TestBadSecretsNameTheFixAndNotTheValue(t *testing.T) {
	for _, c := range []struct{ value, host, want string }{
		{" \n", "a.test", "empty"},
		{"CANARY", "a.test", "fewer than 8"},
		{"CANARY\nsecond line", "a.test", "line break"},
		{strings.Repeat("CANARY", 3000), "a.test", "16 KiB"},
		{madeUp.Value, "*", "every host"},
		{madeUp.Value, "*.com", "name a domain"},
		{madeUp.Value, "localhost", "localhost:8080"},
		{madeUp.Value, "https://CANARY@a.test/", "no scheme"},
		{madeUp.Value, "", "neither a host name"},
	} {
		err := Config{Secrets: []Secret{{Name: "KEY", Value: c.value, Hosts: []string{c.host}}}}.Validate()
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("host %q: got %v, want an error with %q", c.host, err, c.want)
		}
	}
}

func TestAllowingAHostAnswersItsQuestion(t *testing.T) {
	asked := make(chan struct{})
	config := Config{Ask: func(ctx context.Context, _ string) error {
		close(asked)
		<-ctx.Done()
		return ctx.Err()
	}}
	p := newProxy(t, config, &fakeNetwork{names: map[string][]string{"a.test": {public}}})
	config.Allow = []string{"a.test"}
	next, err := p.Prepare(t.Context(), config)
	check(t, err)
	go func() {
		<-asked
		p.Apply(next)
	}()
	_, err = planFor(t.Context(), p, "a.test")
	check(t, err)
}

// A transport goes on reading an upload that the host has refused, after the handler has returned.
func TestAnUploadMayOutliveItsHandler(t *testing.T) {
	bodies := make(chan io.Reader, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := &patientBody{ReadCloser: r.Body, writer: patientWriter{w, stallTimeout}}
		defer body.leaveHandler()
		bodies <- body
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	response, err := server.Client().Post(server.URL, "text/plain", strings.NewReader("upload"))
	check(t, err)
	response.Body.Close()
	if n, err := (<-bodies).Read(make([]byte, 1)); err == nil {
		t.Errorf("%d bytes were read after the end", n)
	}
}
