//go:build linux

package gateway

import (
	"bufio"
	"bytes"
	"context"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestExecute(t *testing.T) {
	testenv.Need(t, "python3", "node", "go")
	// With this machine's cache and a release's flags, Go need not compile its runtime again.
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	alice := start(t, func(c *Config) {
		c.Fleet.Host, _ = hosted.New(hosted.Config{
			Disk: 1 << 30, Mounts: []string{strings.TrimSpace(string(cache)) + ":/cache:rw"},
			Env: []string{"GOCACHE=/cache", "GOFLAGS=-trimpath", "CGO_ENABLED=0"},
		})
	}).as("alice", auth.User)
	id := alice.acquire(nil)
	execute := func(fields object) answer {
		fields["sandbox_id"] = id
		return alice.ok("POST execute", fields)
	}
	alice.run(id, `mkdir sub; echo 'name = "py"' > lib.py; echo 'exports.name = "js"' > lib.js; printf '\377' >&2; exit 3`).
		want(t, "ok", "true", "exit_code", "3", "stderr", "/w==", "stderr_encoding", "base64", "changes", "committed")
	execute(object{"command": `echo $PWD $X $(cat)`, "cwd": "sub", "env": object{"X": "x"}, "stdin": "in"}).want(t, "stdout", "/workspace/sub x in\n")
	execute(object{"command": "sleep 600", "timeout": 0.2}).want(t, "timed_out", "true", "error", "timeout", "exit_code", "-1")
	for language, code := range map[string]string{
		"python": "\ufeffimport lib\r\nassert lib.name == 'py'\r\nprint(input() + ' $HOME `x` %s')\r\nexit(4)\r\n#" + strings.Repeat("x", 200_000),
		"node":   "const fs = require('fs'); if (require('./lib').name == 'js') console.log(fs.readFileSync(0) + ' $HOME `x` %s'); process.exit(4)",
		"go":     "package main\nimport s \"syscall\"\nfunc main() { b := make([]byte, 2); s.Read(0, b); s.Write(1, append(b, \" $HOME `x` %s\\n\"...)); s.Exit(4) }",
		"bash":   "echo $(cat) '$HOME `x` %s'\r\nexit 4\r\n",
	} {
		execute(object{"language": language, "code": code, "stdin": "in", "timeout": 600}).
			want(t, "stdout", "in $HOME `x` %s\n", "exit_code", "4", "changes", "")
	}
	for _, bad := range []object{{}, {"code": "1"}, {"code": "1", "language": "cobol"}, {"command": "a", "code": "b"}, {"command": "a", "timeout": -1}, {"command": "a", "stream": "yes"}} {
		bad["sandbox_id"] = id
		alice.refused("POST execute", bad, 400, "bad_request")
	}
}

func TestStreamedOutputComesBeforeTheEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		// The é is cut in two by a wait for the test.
		command := object{"sandbox_id": id, "stream": true, "command": `printf 'caf\303'; until [ -e go ]; do sleep 0.02; done; printf '\251'; exit 2`}
		res, err := http.DefaultClient.Do(alice.request("POST execute", command))
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		lines := bufio.NewScanner(res.Body)
		next := func() answer { lines.Scan(); return answer{body: lines.Bytes()} }
		next().want(t, "type", "output", "stdout", "caf")
		alice.ok(file("PUT", id, "go"), "")
		next().want(t, "stdout", "é")
		next().want(t, "type", "result", "exit_code", "2", "stdout", "")

		events := alice.with("Accept", eventStreamType).run(id, "printf a >&2")
		if !bytes.HasPrefix(events.body, []byte(`data: {"type":"output","stdout":"","stderr":"a"}`+"\n\ndata: ")) {
			t.Errorf("the events are %q", events.body)
		}
	})
}

func TestFiles(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		large := make([]byte, 17<<20) // more than one message holds
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		alice.ok(file("PUT", id, "a/large")+"&mode=750", large).want(t, "changed", "[a/large]")
		if a := alice.ok(file("GET", id, "/workspace/a/large"), nil); !bytes.Equal(a.body, large) || a.header.Get("Content-Type") != "application/octet-stream" {
			t.Errorf("read %d other bytes, as %s", len(a.body), a.header.Get("Content-Type"))
		}
		if a := alice.with("Range", "bytes=-5").send(file("GET", id, "a/large"), nil); !bytes.Equal(a.body, large[len(large)-5:]) {
			t.Errorf("the range is %.20q", a.body)
		}
		if entries := alice.ok(file("GET", id, "")+"&depth=2", nil).text("entries"); !strings.Contains(entries, "mode:488") || !strings.Contains(entries, "name:a/large") {
			t.Errorf("the entries are %s", entries)
		}
		alice.refused(file("PUT", id, "a/large")+"&if_match="+strings.Repeat("0", 64), "x", 409, "conflict")
		alice.refused(file("PUT", id, "b")+"&mode=4755", "x", 400, "bad_request")
		alice.refused(file("PUT", id, ".env"), "x", 403, denied)
		alice.refused(file("GET", id, "../outside"), nil, 403, denied)
		alice.refused(file("DELETE", id, "")+"&recursive=true", nil, 400, "bad_request")
		alice.refused(file("DELETE", id, "a"), nil, 409, "not_empty")
		alice.ok(file("DELETE", id, "a")+"&recursive=true", nil)
		alice.refused(file("GET", id, "a/large"), nil, 404, absent)
	})
}

func TestIdempotencyKey(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		keyed := alice.with("Idempotency-Key", "one")
		const script = "echo >> n; until [ -e go ]; do sleep 0.02; done; wc -l < n"
		ctx, hangUp := context.WithCancel(t.Context())
		gone := make(chan error)
		go func() {
			res, err := http.DefaultClient.Do(keyed.request("POST execute", object{"sandbox_id": id, "command": script}).WithContext(ctx))
			if err == nil {
				res.Body.Close()
			}
			gone <- err
		}()
		testenv.Eventually(t, "the command to start", func() bool { return alice.send(file("GET", id, "n"), nil).status == 200 })
		if hangUp(); <-gone == nil {
			t.Fatal("the command ended by itself")
		}
		alice.ok(file("PUT", id, "go"), "")
		keyed.run(id, script).want(t, "stdout", "1\n")
		keyed.run(id, script).want(t, "stdout", "1\n")
		keyed.refused("POST execute", object{"sandbox_id": id, "command": "other"}, 409, "conflict")
		alice.as("root", auth.Admin).with("Idempotency-Key", "one").run(id, script).want(t, "stdout", "2\n")

		for range 2 {
			alice.with("Idempotency-Key", "two").ok(file("DELETE", id, "n"), nil)
		}
		first := keyed.acquire(nil)
		if again, bobs := keyed.acquire(nil), alice.as("bob", auth.User).with("Idempotency-Key", "one").acquire(nil); again != first || bobs == first {
			t.Errorf("acquired %s, then %s, and bob %s", first, again, bobs)
		}
		keyed.refused("POST sandbox/acquire", object{"preset": "read-only"}, 409, "conflict")
	})
}

func TestPauseStopsProcessesAndKeepsFiles(t *testing.T) {
	eachKind(t, func(t *testing.T, alice client, id string) {
		session := "POST sessions/" + id
		alice.ok(session+"/call", object{"type": "proc.start", "cmd": "echo kept > file; touch started; exec sleep 600"})
		testenv.Eventually(t, "the process to write", func() bool { return alice.send(file("GET", id, "started"), nil).status == 200 })
		for range 2 {
			alice.ok(session+"/pause", nil).want(t, "state", "paused")
		}
		alice.refused(file("GET", id, "file"), nil, 409, "conflict")
		alice.ok(session+"/resume", nil).want(t, "state", "running")
		testenv.Eventually(t, "the process to be gone", func() bool {
			return alice.run(id, "cat file; grep -x sleep /proc/*/comm").text("stdout") == "kept\n"
		})
	})
}

func TestLimitsAreEachUsersOwn(t *testing.T) {
	w := start(t, func(c *Config) { c.MaxRequests, c.MaxUpload = 2, 1000 })
	alice, bob := w.as("alice", auth.User), w.as("bob", auth.User)
	id := alice.acquire(nil)
	alice.ok(file("PUT", id, "file"), make([]byte, 1000))
	alice.refused(file("PUT", id, "file"), make([]byte, 1001), 413, "too_large")
	alice.run(id, "wc -c < file").want(t, "stdout", "1000\n")
	for range 2 {
		testenv.Eventually(t, "a place", func() bool { _, err := w.limits.enter("alice", false); return err == nil })
	}
	alice.refused("GET sessions", nil, 429, "busy")
	bob.ok("GET sessions", nil)
	alice.ok("POST sessions/"+id+"/pause", nil)
	alice.ok("POST sandbox/release", object{"sandbox_id": id})
	alice.refused("DELETE sessions/"+id, nil, 404, "not_found")

	w = start(t, func(c *Config) { c.Rate, c.Fleet.Host = 1, nil })
	alice = w.as("alice", auth.User)
	testenv.Eventually(t, "the rate limit", func() bool { return alice.send("GET sessions", nil).header.Get("Retry-After") == "1" })
	w.as("bob", auth.User).ok("GET sessions", nil)
}

func TestMetricsNameNobody(t *testing.T) {
	alice := start(t).as("alice", auth.User)
	id := alice.acquire(nil)
	alice.ok("GET sessions/"+id, nil)
	alice.refused("GET made-up", nil, 404, absent)
	var text string
	testenv.Eventually(t, "the request to be counted", func() bool {
		text = string(alice.bearing(adminKey).ok("GET /metrics", nil).body)
		return strings.Contains(text, `towline_requests_total{code="200",route="GET /api/v1/sessions/{id}"} 1`)
	})
	if !strings.Contains(text, `towline_sessions{kind="hosted",state="running"} 1`) || strings.Contains(text, id) || strings.Contains(text, "alice") || strings.Contains(text, "made-up") {
		t.Errorf("the metrics are\n%s", text)
	}
}
