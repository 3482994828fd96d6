//go:build linux

package gateway

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// opener sends a request, and leaves the answer unread.
type opener func(route string, body any) *http.Response

// overBoth runs a test over HTTP/1 and HTTP/2 at once.
func overBoth(t *testing.T, c client, test func(t *testing.T, open opener)) {
	over := func(name, url string, sender *http.Client) {
		t.Run(name, func(t *testing.T) {
			test(t, func(route string, body any) *http.Response {
				req := c.request(route, body)
				req.URL.Scheme, req.URL.Host, _ = strings.Cut(url, "://")
				req.Header.Set("Accept-Encoding", "identity")
				res, err := sender.Do(req)
				if err != nil || res.StatusCode != http.StatusOK {
					t.Fatalf("%s: %v, %v", route, res, err)
				}
				t.Cleanup(func() { res.Body.Close() })
				return res
			})
		})
	}
	h2, h2URL := c.overHTTP2()
	var both sync.WaitGroup
	both.Go(func() { over("HTTP1", c.url, http.DefaultClient) })
	both.Go(func() { over("HTTP2", h2URL, h2) })
	both.Wait()
}

func TestACallerWhoStopsReadingGivesUpTheBuffers(t *testing.T) {
	t.Parallel()
	content := bytes.Repeat([]byte("x"), 15<<20) // more than sockets and HTTP/2 take unread
	w := start(t, withShortPatience,
		withDaemon(func(_ context.Context, req *protocol.Request) *protocol.Result {
			return &protocol.Result{ID: req.ID, OK: true, Content: content}
		}))
	alice := w.as("alice", auth.User).with("Content-Type", jsonType)
	id := alice.acquire(nil)
	const read = `{"type":"fs.read","path":"large"}`
	overBoth(t, alice, func(t *testing.T, open opener) {
		answers := []*http.Response{
			open("POST sessions/"+id+"/call", read),
			open("POST "+pb.GatewayCallProcedure, object{"sandbox_id": id, "request_json": read}),
		}
		testenv.Eventually(t, "the buffers to empty", func() bool { return w.buffered() == 0 })
		for _, res := range answers {
			if _, err := io.Copy(io.Discard, res.Body); err == nil {
				t.Errorf("over %s, an answer that was cut short looks whole", res.Proto)
			}
		}
	})
}

func TestDeadlinesSpareWhatKeepsNobodyWaiting(t *testing.T) {
	t.Parallel()
	alice := start(t, withShortPatience).as("alice", auth.User)
	id := alice.acquire(nil)
	alice.run(id, "head -c 15M /dev/zero > large")
	quiet := object{
		"sandbox_id": id, "stream": true, "command": "echo a; " + outlastPatience,
		"stdin": strings.Repeat("x", 2*uncounted),
	}
	overBoth(t, alice, func(t *testing.T, open opener) {
		download := open(file("GET", id, "large"), nil)
		events, err := io.ReadAll(open("POST execute", quiet).Body)
		if err != nil || !strings.Contains(string(events), `"ok":true`) {
			t.Errorf("a command that is quiet for longer than the patience: %s, %v", events, err)
		}
		size, err := io.Copy(io.Discard, download.Body)
		if err != nil || size != 15<<20 {
			t.Errorf("a download that waited meanwhile: %d bytes, %v", size, err)
		}
	})
}
