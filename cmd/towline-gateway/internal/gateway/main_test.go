//go:build linux

package gateway

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	hosted.Init()
	os.Exit(m.Run())
}

const (
	adminKey = "the admin key"
	secret   = "the signing secret"
)

// world is a gateway within the test, on a real socket.
type world struct {
	*Gateway
	t        *testing.T
	url, dir string
}

func start(t *testing.T, adjust ...func(*Config)) *world {
	testenv.Need(t, "bwrap")
	w := &world{t: t, dir: t.TempDir()}
	host, _ := hosted.New(hosted.Config{Disk: 1 << 30})
	config := Config{
		Fleet:    fleet.Config{Dir: w.dir, Host: host, MaxSandboxes: 20, MaxSessions: 20, MaxCodebases: 2, MaxSnapshots: 3, Log: zerolog.New(zerolog.NewTestWriter(t))},
		AdminKey: adminKey, Secret: secret, TokenLife: time.Hour, Rate: 100_000, MaxRequests: 100, MaxUpload: 1 << 30,
	}
	for _, change := range adjust {
		change(&config)
	}
	var err error
	if w.Gateway, err = Open(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	t.Cleanup(func() { w.Close() })
	w.url = server.URL
	return w
}

// client sends requests with a bearer, and more headers as name and value.
type client struct {
	*world
	headers []string
}

func (w *world) bearing(token string) client {
	return client{w, []string{"Authorization", "Bearer " + token}}
}

func (w *world) as(user string, role auth.Role) client {
	return w.bearing(w.bearing(adminKey).ok("POST auth/token", object{"user_id": user, "role": role}).text("access_token"))
}

func (c client) with(name, value string) client {
	return client{c.world, append([]string{name, value}, c.headers...)}
}

type object = map[string]any

type answer struct {
	status int
	header http.Header
	body   []byte
}

// request takes a route under /api/v1 unless it starts with a slash, and a body
// that is bytes, a string, or else becomes JSON.
func (c client) request(route string, body any) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	data, raw := body.([]byte)
	if text, ok := body.(string); ok {
		data = []byte(text)
	} else if !raw && body != nil {
		data, _ = json.Marshal(body)
	}
	req, _ := http.NewRequestWithContext(c.t.Context(), method, c.url+path, bytes.NewReader(data))
	for i := 0; i < len(c.headers); i += 2 {
		req.Header.Set(c.headers[i], c.headers[i+1])
	}
	return req
}

func (c client) send(route string, body any) (a answer) {
	c.t.Helper()
	// Compiling Go from nothing takes long on a busy machine.
	res, err := (&http.Client{Timeout: 5 * testenv.Patience}).Do(c.request(route, body))
	if err == nil {
		defer res.Body.Close()
		a.status, a.header = res.StatusCode, res.Header
		a.body, err = io.ReadAll(res.Body)
	}
	if err != nil {
		c.t.Errorf("%s: %v", route, err)
	}
	return a
}

func (c client) ok(route string, body any) answer {
	c.t.Helper()
	a := c.send(route, body)
	if a.status != http.StatusOK {
		c.t.Fatalf("%s: status %d, %s", route, a.status, a.body)
	}
	return a
}

func (c client) refused(route string, body any, status int, code string) answer {
	c.t.Helper()
	a := c.send(route, body)
	if a.status != status || a.text("error") != code || a.text("message") == "" {
		c.t.Errorf("%s %.80v: status %d, %.300s; want %d %s", route, body, a.status, a.body, status, code)
	}
	return a
}

func (a answer) text(field string) string {
	var fields object
	if json.Unmarshal(a.body, &fields) != nil || fields[field] == nil {
		return ""
	}
	return fmt.Sprint(fields[field])
}

// want checks fields, given as name and value.
func (a answer) want(t *testing.T, fields ...string) {
	t.Helper()
	for i := 0; i < len(fields); i += 2 {
		if got := a.text(fields[i]); got != fields[i+1] {
			t.Errorf("%s is %q, want %q, in %.600s", fields[i], got, fields[i+1], a.body)
		}
	}
}

func (c client) acquire(options object) string {
	c.t.Helper()
	if options == nil {
		options = object{}
	}
	return c.ok("POST sandbox/acquire", options).text("sandbox_id")
}

func (c client) run(id, command string) answer {
	c.t.Helper()
	return c.ok("POST execute", object{"sandbox_id": id, "command": command})
}

func file(method, id, path string) string {
	return method + " files?sandbox_id=" + id + "&path=" + path
}

// eachKind runs a test as alice on a hosted sandbox and on an attached one.
func eachKind(t *testing.T, test func(t *testing.T, alice client, id string)) {
	t.Run("hosted", func(t *testing.T) {
		alice := start(t).as("alice", auth.User)
		test(t, alice, alice.acquire(nil))
	})
	t.Run("attached", func(t *testing.T) {
		w := start(t)
		id := w.as("root", auth.Admin).acquire(object{"user_id": "alice", "pairing": localtest.StartPaired(t, nil).Pairing})
		test(t, w.as("alice", auth.User), id)
	})
}

// entry is a part of a tar archive. Its text is a file's content or a link's target.
type entry struct {
	kind       byte
	name, text string
}

func tarOf(t *testing.T, entries ...entry) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Typeflag: e.kind, Name: e.name, Mode: 0o6755, Linkname: e.text}
		if e.kind == tar.TypeReg {
			header.Size, header.Linkname = int64(len(e.text)), ""
		}
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, e.text[:header.Size])
	}
	w.Close()
	return archive.Bytes()
}
