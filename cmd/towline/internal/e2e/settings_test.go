//go:build linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// devServer keeps a file open, counts its requests, and calls other servers with its key.
const devServer = `
import http.server, os, urllib.request
held, served = os.open("data", os.O_RDONLY), 0

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        global served
        served += 1
        try:
            if self.path == "/data":
                answer = os.pread(held, 100, 0)
            else:
                call = urllib.request.Request("http:/" + self.path, headers={"Authorization": os.environ["KEY"]})
                answer = urllib.request.urlopen(call).read()
        except OSError:
            answer = b"refused"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d %s" % (served, answer))

http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
`

// keyServer says which of the owner's two keys it was sent, and returns its address.
func keyServer(t *testing.T, ip string) string {
	names := map[string]string{"first-key-value": "first", "second-key-value": "second"}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "key=%s", names[r.Header.Get("Authorization")])
	}))
	listener, err := net.Listen("tcp", ip+":0")
	must(t, err)
	server.Listener.Close()
	server.Listener = listener
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

func (m *machine) save(name, content string) {
	m.t.Helper()
	must(m.t, os.WriteFile(filepath.Join(m.folder, name), []byte(content), 0o644))
}

func TestADevServerLivesThroughChangesOfSettings(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl")
	m := newMachine(t)
	api, other := keyServer(t, "127.0.0.2"), keyServer(t, "127.0.0.3")
	m.save("server.py", devServer)
	m.save("data", "customers")
	m.save(".env", "KEY=first-key-value")
	m.up("--secrets-file", ".env", "--secret", "KEY@"+api)
	m.call(`{"type":"proc.start","cmd":"python3 server.py"}`)
	m.run(m.towline, "exec", "--", "bash", "-c", "until echo > /dev/tcp/127.0.0.1/8000; do sleep 0.02; done")
	// The count shows that it is the same process throughout.
	served := 0
	answers := func(path, want string) {
		t.Helper()
		served++
		got := m.call(fmt.Sprintf(`{"type":"shell.exec","cmd":"curl -s localhost:8000/%s"}`, path))[0]
		if want = fmt.Sprint(served, " ", want); string(got.Stdout) != want {
			t.Fatalf("%s gives %q, want %q; %s", path, got.Stdout, want, got.Notice)
		}
	}

	answers("data", "customers")
	m.run(m.towline, "set", "--rule", "none:/data")
	answers("data", "refused")

	answers(other, "refused")
	m.run(m.towline, "set", "--allow-host", other)
	answers(other, "key=")
	m.run(m.towline, "unset", "--allow-host", other)
	answers(other, "refused")

	answers(api, "key=first")
	m.save(".env", "KEY=second-key-value")
	m.run(m.towline, "reload")
	answers(api, "key=second")
	if log := m.run(m.towline, "log"); strings.Count(log, "secret KEY went to GET "+api) != 2 {
		t.Errorf("the log does not show both uses:\n%s", log)
	}
	// A secret that has leaked must be easy to end, whatever has become of its file.
	must(t, os.Remove(filepath.Join(m.folder, ".env")))
	contains(t, m.fails("reload"), "--secrets-file .env: no such file")
	m.run(m.towline, "unset", "--secret", "KEY")
	answers(api, "refused")

	// A mount waits for the server to end.
	contains(t, m.run(m.towline, "set", "--mount", t.TempDir()+":/extra"), "A new sandbox is needed for --mount")
	contains(t, m.run(m.towline, "status"), "takes effect when nothing runs")
	answers("data", "refused")
	process := m.call(`{"type":"proc.list"}`)[0].Procs[0]
	m.call(fmt.Sprintf(`{"type":"proc.signal","proc":%q}`, process.Proc))
	testenv.Eventually(t, "the mount has come", func() bool {
		return !strings.Contains(m.run(m.towline, "status"), "takes effect")
	})
	m.run(m.towline, "exec", "--", "ls", "/extra")

	m.call(`{"type":"proc.start","cmd":"sleep 600"}`)
	m.run(m.towline, "unset", "--mount", "--now")
	m.run(m.towline, "exec", "--", "test", "!", "-e", "/extra")
}

// requestAccess asks for something, has the owner give a command about the question, and returns both.
func (m *machine) requestAccess(fields string, answer ...string) (question string, result protocol.Result) {
	m.t.Helper()
	cmd := m.cmd(m.towline, "call")
	cmd.Stdin = strings.NewReader(`{"type":"access.request","reason":"for the tests",` + fields + `}`)
	var out strings.Builder
	cmd.Stdout = &out
	must(m.t, cmd.Start())
	testenv.Eventually(m.t, "the owner is asked", func() bool {
		question = m.run(m.towline, "approve")
		return strings.HasPrefix(question, "Approval ")
	})
	id := strings.TrimSuffix(strings.Fields(question)[1], ":")
	m.run(m.towline, append(answer, id)...)
	_ = cmd.Wait() // it fails if the request does
	must(m.t, result.UnmarshalJSON([]byte(out.String())))
	return question, result
}

func TestTheAgentAsksForAccess(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl")
	m := newMachine(t)
	m.save("locked", "locked")
	m.run("sh", "-c", "mkdir data && touch data/a data/.env")
	host := keyServer(t, "127.0.0.2")
	_, port, _ := net.SplitHostPort(keyServer(t, "127.0.0.1"))
	notified := filepath.Join(t.TempDir(), "notified")
	options := []string{
		"--rule", "read:/locked", "--rule", "none:/data",
		"--notify", `echo "$TOWLINE_NOTIFY_BODY" >> ` + notified,
	}
	up := m.up(options...)
	one := func(request string) protocol.Result { return m.call(request)[0] }
	works := func(script string, want bool) protocol.Result {
		t.Helper()
		res := one(fmt.Sprintf(`{"type":"shell.exec","cmd":%q}`, script))
		if (*res.ExitCode == 0) != want {
			t.Fatalf("%s exits with %d: %s %s", script, *res.ExitCode, res.Stderr, res.Notice)
		}
		return res
	}
	grants := func(fields, want string, answer ...string) {
		t.Helper()
		if _, res := m.requestAccess(fields, answer...); res.Granted != want {
			t.Fatalf("%s is granted %q, want %q: %s", fields, res.Granted, want, res.Message)
		}
	}
	refuses := func(fields string, want protocol.Code) {
		t.Helper()
		if res := one(`{"type":"access.request","reason":"r",` + fields + `}`); res.Error != want {
			t.Errorf("%s gives %q, want %q: %s", fields, res.Error, want, res.Message)
		}
	}

	const write = `{"type":"fs.write","path":"locked","content":""}`

	// Refusals name the tool.
	contains(t, works("curl -sf "+host, false).Notice, "request_access")
	contains(t, works("echo > locked", false).Notice, "request_access")
	contains(t, one(write).Message, "request_access")

	// A hidden file and a missing one are asked about, and answered, alike.
	for _, name := range []string{"$(touch pwned).env", ".env"} {
		question, res := m.requestAccess(`"level":"read","path":"`+name+`"`, "deny", "--reason", "no")
		contains(t, question, "read "+name, "for the tests")
		if res.Error != protocol.Denied || res.Message != "the owner denied this: no" {
			t.Errorf("%s: %s %s", name, res.Error, res.Message)
		}
	}
	refuses(`"level":"read","path":"/workspace/.env"`, protocol.Denied)
	testenv.Eventually(t, "the owner's command has run", func() bool {
		text, _ := os.ReadFile(notified)
		return strings.HasPrefix(string(text), "read $(touch pwned).env\n")
	})
	for _, bad := range []string{
		`"host":"a.example.com","port":1`, `"host":"*.example.com"`, `"host":"http://example.com/"`, `"path":"a"`,
		`"path":"../a","level":"read"`, `"path":"/etc/passwd","level":"read"`, `"level":"read"`,
	} {
		refuses(bad, protocol.BadRequest)
	}

	grants(`"path":"locked","level":"write"`, "once", "approve")
	works("echo changed > locked", true)
	works("echo again > locked", false)
	if got := m.read("locked"); got != "changed\n" {
		t.Errorf("the folder has %q", got)
	}
	grants(`"path":"locked","level":"write"`, "once", "approve")
	first, second := one(write), one(write)
	if !first.OK || second.OK {
		t.Errorf("a grant for one use gives %q, then %q", first.Error, second.Error)
	}

	// A directory shows no secret in it, and the owner's later rule wins.
	grants(`"path":"data","level":"write"`, "run", "approve", "--run")
	works("echo > data/a && ! cat data/.env", true)
	contains(t, m.run(m.towline, "set", "--rule", "view:data"), "unset rule write:/data")
	works("cat data/a", false)

	grants(`"port":`+port, "run", "approve", "--run")
	grants(`"host":"`+host+`"`, "always", "approve", "--always")
	works("curl -sf "+host+" && curl -sf localhost:"+port, true)
	if res := one(`{"type":"access.request","reason":"r","port":` + port + `}`); res.Granted != "already" {
		t.Errorf("asking again gives %q %s", res.Granted, res.Message)
	}

	grants(`"path":"data/a","level":"read"`, "always", "approve", "--always")
	grants(`"path":"data/.env","level":"read"`, "always", "approve", "--always")

	up.stop(syscall.SIGINT)
	m.up(append(options, "--rule", "none:/data/.env")...)
	works("cat data/a && ! cat data/.env", true)
	works("curl -sf "+host+" && ! curl -sf localhost:"+port, true)
	contains(t, m.run(m.towline, "status"), host+"  (granted always)")
	revoked := strings.Fields(m.run(m.towline, "revoke"))
	m.env = append(m.env, "TOWLINE_PAIRING="+revoked[len(revoked)-1])
	works("curl -sf "+host+" || cat data/a", false)

	m.run(m.towline, "set", "--access-requests=false")
	refuses(`"host":"example.com"`, protocol.Denied)
	if notice := works("echo > locked; curl -sf "+host, false).Notice; strings.Contains(notice, "request_access") {
		t.Errorf("a tool that is off is advised: %s", notice)
	}
}

func TestAccessIsGrantedInTheTerminal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	desktop := t.TempDir()
	// Were it written here, a parallel test's fork could hold it open: "text file busy".
	m.run("sh", "-c", `echo "$1" > "$0" && chmod +x "$0"`, desktop+"/notify-send", "#!/bin/sh\necho \"$@\" > \"$0.said\"")
	m.env = append(m.env, "PATH="+desktop+":"+os.Getenv("PATH"))
	s := m.inTerminal("up")
	s.await("Ctrl-C stops sharing")
	m.env = append(m.env, "TOWLINE_PAIRING="+m.shown("pairing"))
	cmd := m.cmd(m.towline, "call")
	cmd.Stdin = strings.NewReader(`{"type":"access.request","reason":"to debug","path":".env","level":"read"}`)
	must(t, cmd.Start())
	s.await("r for this run")
	testenv.Eventually(t, "the desktop is notified", func() bool {
		said, _ := os.ReadFile(desktop + "/notify-send.said")
		return strings.Contains(string(said), "asks for access in project read .env")
	})
	s.press("r\r")
	must(t, cmd.Wait())
	contains(t, m.run(m.towline, "exec", "--", "cat", ".env"), "CANARY")
}

func TestChoresOnAStoppedSessionSayWhatMatters(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.run("git", "init", "--quiet")
	m.save("notes", "mine")
	m.run(m.towline, "exec", "--local", ".", "sh", "-c", "echo theirs > notes; echo theirs > .git/description")
	contains(t, m.fails("forget"), "(towline undo): .git, notes\n")

	m.run("env", "KEY=made-up-value", m.towline, "set", "--secret", "KEY@a.test")
	if said := m.run(m.towline, "set", "--commit", "review"); strings.Contains(said, "KEY") {
		t.Errorf("a secret that is still set is reported:\n%s", said)
	}
}
