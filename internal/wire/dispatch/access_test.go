package dispatch_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func TestShortTokensLoseNoCall(t *testing.T) {
	secret := []byte("a made-up secret that signs tokens")
	source := func(user string) func(context.Context) (string, error) {
		var calls atomic.Int32
		return func(context.Context) (string, error) {
			if n := calls.Add(1); n >= 3 && n < 12 {
				return "", errors.New("the auth server is down")
			}
			claims := jwt.MapClaims{"role": "authenticated", "sub": user,
				"exp": time.Now().Add(20 * time.Second).Unix()}
			return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
		}
	}
	config := relay.Config{
		JWTSecret: secret, Authorize: func(_ string, claims map[string]any) bool { return claims["sub"] == "owner" },
	}
	simulate(t, config, func(w *world) {
		w.pairing.Private = true
		w.startSession(w.pairing, w.dir, dispatch.Options{}, dispatch.ListenOptions{Token: source("owner")})
		if _, err := agentlink.Connect(w.within(time.Minute), w.pairing.Encode(), w.dial(),
			agentlink.WithToken(source("stranger"))); !errors.Is(err, agentlink.ErrRefused) {
			w.Errorf("a stranger got %v", err)
		}
		client := w.connect(agentlink.WithToken(source("owner")))
		for i := range 40 {
			if w.run(client, fmt.Sprint(i), 3); w.work.count(fmt.Sprint(i)) != 1 {
				w.Errorf("ran %v", w.work.runs)
			}
		}
	})
}

func TestCallsPassThroughTheProxyUnderACustomCA(t *testing.T) {
	// httptest's certificate is good for this name, which only the proxy can reach.
	const host = "relay.example.com"
	authority := httptest.NewTLSServer(nil)
	authority.Close()
	roots := x509.NewCertPool()
	roots.AddCert(authority.Certificate())
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: authority.TLS.Certificates}))
	server := must(relay.Start(relay.Config{Listener: listener}))
	defer server.Close()

	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != host+":443" {
			http.Error(w, "no such host", http.StatusBadGateway)
			return
		}
		tunnels.Add(1)
		far := must(net.Dial("tcp", listener.Addr().String()))
		near, _, err := http.NewResponseController(w).Hijack()
		must(io.WriteString(must(near, err), "HTTP/1.1 200 OK\r\n\r\n"))
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
		near.Close()
	}))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "https_proxy": proxy.URL, "NO_PROXY": "",
		"no_proxy": ""} {
		t.Setenv(name, value)
	}
	onlyProxy := func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != proxy.Listener.Addr().String() {
			return nil, fmt.Errorf("%s is not the proxy", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}

	p := must(pairing.Mint("https://"+host, server.Key(), ""))
	sockets := must(realtime.NewClient(realtime.Config{URL: p.URL, Key: p.Key, RootCAs: roots, Dial: onlyProxy}))
	defer sockets.Close()
	d := must(dispatch.Open(t.TempDir(), newWork().handle, dispatch.Options{}))
	defer must(d.Listen(sockets, p, dispatch.ListenOptions{})).Close()
	defer d.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	client := must(agentlink.Connect(ctx, p.Encode(), agentlink.WithWait(), agentlink.WithRootCAs(roots),
		agentlink.WithDialer(onlyProxy)))
	defer client.Close()
	if _, err := client.Do(ctx, command("a", 0)); err != nil || tunnels.Load() < 2 {
		t.Errorf("%v, through %d tunnels", err, tunnels.Load())
	}
	if _, err := agentlink.Connect(ctx, p.Encode(), agentlink.WithDialer(onlyProxy)); !errors.Is(err,
		agentlink.ErrUnreachable) {
		t.Errorf("without the CA: %v", err)
	}
}
