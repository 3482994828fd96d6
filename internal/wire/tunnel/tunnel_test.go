package tunnel

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// dialVia dials through an HTTP proxy that reads the request and then does as told.
func dialVia(ctx context.Context, t *testing.T, answer func(net.Conn)) (net.Conn, error) {
	address, err := ParseProxy("me:CANARY@proxy.test")
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	go func() {
		defer theirs.Close()
		if _, err := http.ReadRequest(bufio.NewReader(theirs)); err == nil {
			answer(theirs)
		}
	}()
	direct := func(context.Context, string, string) (net.Conn, error) { return ours, nil }
	return Dialer{Proxy: address, Direct: direct}.Dial(ctx, "server.test:22")
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct{ answer, want string }{
		{"HTTP/1.1 200 OK\r\nVia: x\r\n\r\nthe server speaks first", "the server speaks first"},
		{"HTTP/1.0 204 OK\n\nbare line ends", "bare line ends"},
		{"HTTP/1.1 407 CANARY\r\n\r\nCANARY", "the proxy answered HTTP 407 Proxy Authentication Required"},
		{"CANARY\r\n\r\n", "the proxy's answer is not HTTP"},
		{"HTTP/1.1 200 OK\r\nVia: cut short", "the proxy's answer is not HTTP"},
		{"HTTP/1.1 200 OK\r\nVia: " + strings.Repeat("x", maxAnswer) + "\r\n\r\n", "the proxy's answer is not HTTP"},
	} {
		var got []byte
		conn, err := dialVia(t.Context(), t, func(conn net.Conn) { _, _ = io.WriteString(conn, c.answer) })
		if err == nil {
			got, err = io.ReadAll(conn)
		}
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%.40q gave %q, want %q", c.answer, got, c.want)
		}
	}
}

func TestASilentProxyIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := dialVia(ctx, t, func(conn net.Conn) {
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
