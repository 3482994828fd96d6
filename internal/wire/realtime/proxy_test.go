package realtime_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func setProxy(t *testing.T, address string) {
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "https_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("HTTPS_PROXY", address)
}

// dialLoopback keeps a client that skips the proxy from looking up a test's name.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return nil, fmt.Errorf("dialled %s directly", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func splice(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
}

// tunnelTo is a proxy that knows one name and one password.
func tunnelTo(name, target string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name ||
			r.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 200\r\n\r\n")
			splice(conn, target)
		}
	}
}

func expectBroadcast(t *testing.T, config realtime.Config) {
	t.Helper()
	client := newClient(t, config)
	a, b := joined(t, client, room), joined(t, client, room)
	must(t, a.Send(t.Context(), "e", make([]byte, 1<<20)))
	testenv.Eventually(t, "it arrives", func() bool { return len(b.messages.last().Payload) == 1<<20 })
}

func TestProxyAloneKnowsTheRelay(t *testing.T) {
	r := startRelay(t, relay.Config{})
	proxy := httptest.NewServer(tunnelTo("relay.test:80", strings.TrimPrefix(r.URL(), "http://")))
	defer proxy.Close()
	config := realtime.Config{URL: "http://relay.test", Key: r.Key(), Dial: dialLoopback}
	firstError := func() error { return join(t, newClient(t, config), room).Wait(t.Context()) }

	setProxy(t, "http://me:hunter2@"+proxy.Listener.Addr().String())
	expectBroadcast(t, config)
	t.Setenv("NO_PROXY", ".test")
	expectCause(t, firstError(), realtime.ErrUnreachable, "dialled relay.test:80 directly")
	setProxy(t, "http://me:mistyped@"+proxy.Listener.Addr().String())
	expectCause(t, firstError(), realtime.ErrUnreachable, "the proxy answered HTTP 407", "mistyped", r.Key())
	for _, setting := range []string{"ftp://me:hunter2@proxy.test", "http://me:hunter2%@proxy.test"} {
		setProxy(t, setting)
		if _, err := realtime.NewClient(config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", setting, err)
		}
	}
}

func TestSOCKSProxy(t *testing.T) {
	r := startRelay(t, relay.Config{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for _, step := range [][2]string{{"\x05\x01\x00", "\x05\x00"},
				{"\x05\x01\x00\x03\x0arelay.test\x00\x50", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"}} {
				got := make([]byte, len(step[0]))
				if _, _ = io.ReadFull(conn, got); string(got) == step[0] {
					_, _ = io.WriteString(conn, step[1])
				}
			}
			go splice(conn, strings.TrimPrefix(r.URL(), "http://"))
		}
	}()
	setProxy(t, "socks5://"+listener.Addr().String())
	expectBroadcast(t, realtime.Config{URL: "http://relay.test", Key: r.Key(), Dial: dialLoopback})
}

func TestPrivateAuthorityForServerAndProxy(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	// The test certificate names 127.0.0.1 and example.com, which only the proxy is asked for.
	proxy := httptest.NewTLSServer(tunnelTo("example.com:443", listener.Addr().String()))
	defer proxy.Close()
	r := startRelay(t, relay.Config{Listener: tls.NewListener(listener, proxy.TLS)})
	config := realtime.Config{URL: "https://" + listener.Addr().String(), Key: r.Key(), Dial: dialLoopback}
	expectCause(t, join(t, newClient(t, config), room).Wait(t.Context()), realtime.ErrUnreachable, "certificate",
		r.Key())

	file := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(file, []byte("not a certificate"), 0o600))
	if _, err := realtime.LoadCAs(file); err == nil {
		t.Error("a file without a certificate was accepted")
	}
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))
	must(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	config.RootCAs, err = realtime.LoadCAs(file)
	must(t, err)
	expectBroadcast(t, config)

	setProxy(t, "https://me:hunter2@"+proxy.Listener.Addr().String())
	config.URL = "https://example.com"
	expectBroadcast(t, config)
}

func TestNamesUnderLocalhostNeedNoResolverAndNoProxy(t *testing.T) {
	r := startRelay(t, relay.Config{})
	setProxy(t, "http://127.0.0.1:1")
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(r.URL(), "http://"))
	onlyLocalhost := func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "localhost:"+port {
			return nil, fmt.Errorf("no such host: %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}
	for _, host := range []string{"tenant.localhost", "Tenant.LOCALHOST."} {
		url := "ws://" + host + ":" + port + "/socket/websocket"
		expectBroadcast(t, realtime.Config{URL: url, Key: r.Key(), Dial: onlyLocalhost})
	}
}
