package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// serveImpatiently serves a proxy to one origin, with a short stallTimeout.
func serveImpatiently(t *testing.T, origin http.HandlerFunc) (*Proxy, string) {
	network := exampleNetwork(map[string]string{public + ":80": startHTTP(t, origin)})
	p := newProxy(t, Config{Allow: []string{"example.test"}}, network)
	p.stallTimeout = 50 * time.Millisecond
	return p, serve(t, p)
}

func TestAStalledExchangeIsEnded(t *testing.T) {
	const headers = " HTTP/1.1\r\nHost: example.test\r\nConnection: close\r\n"
	for name, request := range map[string]string{
		"a body that never comes":       "POST http://example.test/read" + headers + "Content-Length: 9\r\n\r\nhalf",
		"the same, to a refused host":   "POST http://blocked.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n",
		"a response that is never read": "GET http://example.test/flood" + headers + "\r\n",
		"a server that never answers":   "GET http://example.test/silent" + headers + "\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			p, address := serveImpatiently(t, func(w http.ResponseWriter, r *http.Request) {
				_, err := io.Copy(io.Discard, r.Body)
				for r.URL.Path == "/flood" && err == nil {
					_, err = w.Write(make([]byte, 64<<10))
				}
				if r.URL.Path == "/silent" {
					<-r.Context().Done()
				}
			})
			send(t, address, request)
			// Connections are accepted in order, so the first has its slot once this is answered.
			finish(t, send(t, address, "GET /"+headers+"\r\n"))
			testenv.Eventually(t, "the connections are closed", func() bool { return len(p.slots) == 0 })
		})
	}
}

func TestASlowExchangeOutlastsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pieces = 12
		trickle := func(write func()) {
			for range pieces {
				time.Sleep(stallTimeout / 10)
				write()
			}
		}
		inside, outside := memnet.New(), memnet.New()
		origin := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			trickle(func() {
				fmt.Fprint(w, len(body))
				_ = http.NewResponseController(w).Flush()
			})
		})}
		defer origin.Close()
		listener := outside.Listen()
		go func() { _ = origin.Serve(listener) }()
		p := newProxy(t, Config{Allow: []string{"example.test"}}, exampleNetwork(nil))
		p.dial = func(ctx context.Context, address string) (net.Conn, error) { return outside.Dial(ctx, "tcp", address) }
		go p.Serve(inside.Listen())

		conn, err := inside.Dial(t.Context(), "tcp", "")
		check(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "POST http://example.test/ HTTP/1.1\r\nHost: example.test\r\nContent-Length: 12\r\n\r\n")
		trickle(func() { fmt.Fprint(conn, "x") })
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		if err != nil || string(body) != strings.Repeat("12", pieces) {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestATunnelHasNoDeadline(t *testing.T) {
	network := exampleNetwork(map[string]string{public + ":443": startShouter(t)})
	p := newProxy(t, Config{Allow: []string{"example.test"}}, network)
	p.stallTimeout = 20 * time.Millisecond
	conn := openTunnel(t, serve(t, p), "example.test:443", "")
	time.Sleep(5 * p.stallTimeout)
	fmt.Fprint(conn, "late")
	if got := finish(t, conn); got != "LATE" {
		t.Errorf("got %q", got)
	}
}

func TestALongNameIsRefusedBeforeItIsConverted(t *testing.T) {
	var name strings.Builder
	for letter := range rune(20_000) {
		name.WriteRune('\u4e00' + letter)
	}
	if _, err := parseTarget(name.String(), 443); !errors.Is(err, errTooLong) {
		t.Errorf("got %v", err)
	}
}

func TestAPanicFailsOneConnection(t *testing.T) {
	panics := make(chan any, 2)
	p := newProxy(t, Config{
		Ask:   func(context.Context, string) error { panic("asking is broken") },
		Guard: func(value any, _ []byte) { panics <- value },
	}, exampleNetwork(nil))
	address := serve(t, p)
	for range 2 {
		if got := ask(t, address, "GET http://example.test/"); !strings.Contains(got, "internal error") {
			t.Errorf("got %s", got)
		}
	}
	if len(panics) != 2 {
		t.Errorf("%d panics were reported", len(panics))
	}
}
