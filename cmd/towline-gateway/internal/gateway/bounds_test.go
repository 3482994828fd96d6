//go:build linux

package gateway

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestCostlyMessagesAreRefusedCheaply(t *testing.T) {
	alice := start(t, withDaemon(echoGuard)).as("alice", auth.User)
	id := alice.acquire(nil)
	const many = 300_000
	env := make(map[string]string, many)
	for i := range many {
		env[fmt.Sprintf("%x", i)] = ""
	}
	binaryEnv, _ := proto.Marshal(&pb.ExecuteRequest{SandboxId: id, Command: "true", Env: env})
	binaryRules, _ := proto.Marshal(&pb.AcquireRequest{Rules: make([]string, many)})
	rules := object{"version": 1, "rules": make([]string, many)}
	jsonRules, _ := io.ReadAll(alice.request("POST sessions", rules).Body)
	braces := "none:/" + strings.Repeat("{a,b}", 8) + strings.Repeat("/c", 1000)
	asJSON, asProto := alice.with("Content-Type", jsonType), alice.with("Content-Type", "application/proto")

	for name, c := range map[string]struct {
		client client
		route  string
		body   any
		want   string
	}{
		"batch":         {alice, "sessions/" + id + "/call", object{"requests": make([]struct{}, many)}, "too_large"},
		"REST rules":    {alice, "sandbox/acquire", jsonRules, "list elements"},
		"REST env":      {alice, "execute", object{"sandbox_id": id, "command": "true", "env": env}, "list elements"},
		"Connect rules": {asJSON, pb.GatewayAcquireProcedure, jsonRules, "list elements"},
		"binary rules":  {asProto, pb.GatewayAcquireProcedure, binaryRules, "list elements"},
		"binary env":    {asProto, pb.GatewayExecuteProcedure, binaryEnv, "list elements"},
		"braces":        {alice, "sandbox/acquire", object{"rules": slices.Repeat([]string{braces}, 100)}, "braces"},
		"quoted code": {
			alice, "execute", object{"sandbox_id": id, "language": "go", "code": strings.Repeat("'", 2<<20)}, `\"code\"`,
		},
		"manifest": {
			alice, "sessions/import", tarOf(t, entry{tar.TypeReg, "towline-session.json", string(jsonRules)}), "list elements",
		},
		"archive name": {alice, "codebases", tarOf(t, entry{tar.TypeDir, "a" + strings.Repeat("/", 900_000), ""}), "deeply"},
	} {
		body, _ := io.ReadAll(alice.request("POST /", c.body).Body)
		var a answer
		spent := testenv.Allocated(func() { a = c.client.send("POST "+c.route, body) })
		if a.status == http.StatusOK || !strings.Contains(string(a.body), c.want) {
			t.Errorf("%s: status %d, %.300s", name, a.status, a.body)
		}
		if spent > 10*len(body)+2<<20 {
			t.Errorf("%s: %d bytes were allocated for a body of %d", name, spent, len(body))
		}
	}
}

func TestLongHeadersAreRefused(t *testing.T) {
	w := start(t)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	alice.ok(file("PUT", id, "file"), strings.Repeat("x", 1000))
	alice.with("Range", "bytes=0-0"+strings.Repeat(",1-1", maxRanges)).refused(file("GET", id, "file"), nil, 413, "too_large")
	a := w.bearing(strings.Repeat("e", 60_000)).refused("GET sessions", nil, 401, denied)
	if !strings.Contains(a.text("message"), "the limit is") {
		t.Errorf("a long token was parsed: %s", a.body)
	}
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func TestExpansionStopsAtTheLimit(t *testing.T) {
	alice := start(t, withoutHost).as("alice", auth.User)
	bomb := bytes.Repeat(compress(make([]byte, 1<<20)), 100)
	a := alice.with("Content-Type", "application/proto").with("Content-Encoding", "gzip").
		send("POST "+pb.GatewayGetStatsProcedure, bomb)
	if a.text("code") != "resource_exhausted" || strings.Contains(a.text("message"), fmt.Sprint(100<<20)) {
		t.Errorf("status %d, %s", a.status, a.body)
	}
}

func (w *world) buffered() int64 {
	w.buffers.mu.Lock()
	defer w.buffers.mu.Unlock()
	return w.buffers.total
}

func TestMessagesInMemoryAreBoundedTogether(t *testing.T) {
	const share = 1 << 20
	began, finish := make(chan struct{}), make(chan struct{})
	w := start(t, func(c *Config) { c.MaxBuffered = userShares * share },
		withDaemon(func(_ context.Context, req *protocol.Request) *protocol.Result {
			if req.Path == "slow" {
				began <- struct{}{}
				<-finish
			}
			return &protocol.Result{ID: req.ID, OK: true, Content: bytes.Repeat([]byte("x"), int(req.Length))}
		}))
	admin := w.as("root", auth.Admin)
	id := admin.acquire(nil)
	call := "POST sessions/" + id + "/call"
	large := strings.Repeat("x", share-1000)
	write := object{"type": "fs.write", "path": "quick", "content": large}
	message, _ := proto.Marshal(&pb.ExecuteRequest{SandboxId: id, Command: "true", Stdin: large})
	compressed := compress(message)
	envelope := append(binary.BigEndian.AppendUint32([]byte{1}, uint32(len(compressed))), compressed...)

	wantOnlySmall := func(c client) {
		t.Helper()
		c.refused(call, write, 429, "busy")
		c.refused(call, object{"type": "fs.read", "path": "a", "length": len(large)}, 429, "busy")
		c.ok(call, object{"type": "fs.mkdir", "path": "a", "length": len(large)}) // it has run
		c.ok(call, object{"type": "hello"})
		unary := c.with("Content-Type", "application/proto")
		streaming := c.with("Content-Type", "application/connect+proto").with("Connect-Content-Encoding", "gzip")
		streamed := streaming.send("POST "+pb.GatewayExecuteStreamProcedure, envelope)
		if first, err := gzip.NewReader(bytes.NewReader(streamed.body[5:])); err == nil {
			streamed.body, _ = io.ReadAll(first) // the answer is compressed as the request was
		}
		for way, a := range map[string]answer{
			"plain":      unary.send("POST "+pb.GatewayExecuteProcedure, message),
			"compressed": unary.with("Content-Encoding", "gzip").send("POST "+pb.GatewayExecuteProcedure, compressed),
			"streamed":   streamed,
		} {
			if !strings.Contains(string(a.body), "resource_exhausted") {
				t.Errorf("%s: status %d, %.200s", way, a.status, a.body)
			}
		}
	}
	done := make(chan answer, userShares)
	release := sync.OnceFunc(func() { close(finish) })
	defer release()
	for i := range userShares {
		user := w.as(fmt.Sprint(i), auth.Admin)
		go func() { done <- user.send(call, object{"type": "fs.write", "path": "slow", "content": large}) }()
		<-began
		if i == 0 {
			wantOnlySmall(user)
			admin.ok(call, write)
		}
	}
	wantOnlySmall(admin)
	release()
	for range userShares {
		(<-done).want(t, "ok", "true")
	}
	testenv.Eventually(t, "the buffers to empty", func() bool { return w.buffered() == 0 })
	admin.ok(call, write)
}

// overHTTP2 serves the same gateway as gRPC clients reach it.
func (w *world) overHTTP2() (*http.Client, string) {
	server := httptest.NewUnstartedServer(w)
	server.EnableHTTP2 = true
	server.StartTLS()
	w.t.Cleanup(server.Close)
	return server.Client(), server.URL
}

func TestAStreamMayCarryMoreThanTheBuffersHold(t *testing.T) {
	w := start(t, func(c *Config) { c.MaxBuffered = userShares << 20 })
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	h2, url := w.overHTTP2()
	for _, compression := range []string{"identity", "gzip"} {
		upload := connect.NewClient[pb.FileChunk, pb.Effects](h2, url+pb.GatewayWriteFileProcedure,
			connect.WithGRPC(), connect.WithSendCompression(compression)).CallClientStream(t.Context())
		upload.RequestHeader().Set(alice.headers[0], alice.headers[1])
		chunk := &pb.FileChunk{File: &pb.FileRequest{SandboxId: id, Path: compression}, Data: make([]byte, 256<<10)}
		for range 12 {
			_ = upload.Send(chunk) // CloseAndReceive reports a failure
		}
		if _, err := upload.CloseAndReceive(); err != nil {
			t.Fatal(err)
		}
		alice.run(id, "wc -c < "+compression).want(t, "stdout", fmt.Sprintln(3<<20))
	}
}

func TestStalledStrangerIsRefusedAtOnce(t *testing.T) {
	w := start(t, withoutHost, func(c *Config) { c.bodyPatience = time.Hour })
	for route, want := range map[string]int{
		"POST /api/v1/execute": 401, "POST " + pb.GatewayExecuteProcedure: 401, "POST /nowhere": 404, "GET /health": 200,
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(w.url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{", route)
		received := bufio.NewReader(conn)
		if line, err := received.ReadString('\n'); !strings.Contains(line, fmt.Sprint(want)) {
			t.Fatalf("%s: got %q, %v", route, line, err)
		}
		defer func() {
			if _, err := io.Copy(io.Discard, received); err != nil {
				t.Errorf("%s: the connection was kept: %v", route, err)
			}
		}()
	}
}

// paced yields its parts with a pause before each. It then ends, or waits for stall.
type paced struct {
	parts, size int
	pause       time.Duration
	stall       <-chan struct{}
}

func (p *paced) Read(buffer []byte) (int, error) {
	if p.parts == 0 {
		if p.stall != nil {
			<-p.stall
		}
		return 0, io.EOF
	}
	p.parts--
	time.Sleep(p.pause)
	return copy(buffer, make([]byte, p.size)), nil
}

// shortPatience is for the tests that wait it out, which run in parallel. It outlasts a stall of a busy machine.
const shortPatience = 5 * time.Second

func withShortPatience(c *Config) { c.bodyPatience = shortPatience }

// outlastPatience is a command that is quiet for longer than shortPatience.
var outlastPatience = fmt.Sprint("sleep ", shortPatience.Seconds()+1)

func TestBodiesMustKeepComing(t *testing.T) {
	t.Parallel()
	w := start(t, withShortPatience)
	alice := w.as("alice", auth.User)
	id := alice.acquire(nil)
	h2, h2URL := w.overHTTP2()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var all sync.WaitGroup
	for url, client := range map[string]*http.Client{w.url: http.DefaultClient, h2URL: h2} {
		send := func(name, route string, body io.Reader, want int) {
			method, path, _ := strings.Cut(route, " ")
			sending, hangUp := context.WithCancel(ctx)
			defer hangUp()
			req, _ := http.NewRequestWithContext(sending, method, url+"/api/v1/"+path, body)
			req.Header.Set(alice.headers[0], alice.headers[1])
			res, err := client.Do(req)
			if err != nil {
				t.Errorf("%s to %s: %v", name, url, err)
				return
			}
			defer res.Body.Close()
			text, err := io.ReadAll(res.Body)
			hangUp() // or over HTTP/2, Close would wait for the stalled body
			succeeded := strings.Contains(string(text), `"ok":true`)
			if err != nil || res.StatusCode != want || succeeded != (want == 200) || (succeeded && res.Close) {
				t.Errorf("%s over %s: status %d, %v, %s, %v", name, res.Proto, res.StatusCode, res.Header, text, err)
			}
		}
		const pause = shortPatience / 50
		command := `{"sandbox_id":"` + id + `","stream":true,"command":"echo a; ` + outlastPatience + `; echo b"}`
		all.Go(func() { send("a long command", "POST execute", strings.NewReader(command), 200) })
		all.Go(func() { send("a steady upload", file("PUT", id, "steady"), &paced{60, 1000, pause, nil}, 200) })
		all.Go(func() { send("a trickle", file("PUT", id, "lost"), &paced{1000, 1, pause, nil}, 408) })
		all.Go(func() { send("a stall", "POST execute", &paced{10, 1000, 0, ctx.Done()}, 408) })
	}
	all.Wait()
	alice.run(id, "ls; wc -c < steady").want(t, "stdout", "steady\n60000\n")
}
