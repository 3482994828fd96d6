//go:build linux

package agentcmd

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/localtest"
)

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func TestForwardCarriesBothWaysAndAHalfClose(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	box.StartEcho()
	conn, err := net.Dial("tcp", loopbackAddress.FindString(start(t, towline(t, box.Pairing, "forward", strconv.Itoa(localtest.EchoPort))).line()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	sent := strings.Repeat("ping\xff", 300_000)
	go func() {
		fmt.Fprint(conn, sent)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || string(got) != sent {
		t.Errorf("got %d of %d bytes, %v", len(got), len(sent), err)
	}
}

func TestStaticPreviewKeepsTheRules(t *testing.T) {
	box := localtest.StartPaired(t, localtest.Files{"site/index.html": "<p>home", "site/a.txt": "0123456789", "site/.env": "KEY=1", "outside": "no"})
	address := loopbackAddress.FindString(start(t, towline(t, box.Pairing, "forward", "--static", "/workspace/site/")).line())
	for _, c := range []struct {
		method, host, path, span string
		status                   int
		body                     string
	}{
		{"GET", address, "/", "", 200, "<p>home"},
		{"GET", "localhost", "/a.txt", "bytes=2-4", 206, "234"},
		{"GET", address, "/.env", "", 404, "404"},
		{"GET", address, "/../outside", "", 404, "404"},
		{"GET", "preview.test", "/a.txt", "", 403, "this preview"},
		{"PUT", address, "/a.txt", "", 405, "Method"},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), c.method, "http://"+address+c.path, nil)
		req.Host = c.host
		req.Header.Set("Range", c.span)
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(res.Body)
		res.Body.Close()
		if res.StatusCode != c.status || !strings.HasPrefix(string(body), c.body) {
			t.Errorf("%+v: got %d %q", c, res.StatusCode, body)
		}
	}
}
