//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// refuses runs towline with input, and checks that it fails and says why.
func (m *machine) refuses(why, input string, args ...string) {
	m.t.Helper()
	cmd := m.cmd("timeout", append([]string{"120", m.towline}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err == nil {
		m.t.Errorf("%v worked", args)
	}
	contains(m.t, string(out), why)
}

func TestStreamedCommandOutlivesAKilledRelay(t *testing.T) {
	m := newMachine(t)
	relay := m.serve(m.cmd(m.towline, "relay"))
	m.up("--url", relay.URL, "--key", relay.Key)
	cmd := m.cmd(m.towline, "exec", "--", "sh", "-c", "echo x >> runs; echo before; until test -e go; do sleep .05; done; echo after")
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // it has ended unless the test failed
	stdout := bufio.NewReader(pipe)
	first, _ := stdout.ReadString('\n')

	relay.keepPort(t)
	relay.stop(syscall.SIGKILL)
	if again := m.serve(m.cmd(m.towline, "relay", "--listen", strings.TrimPrefix(relay.URL, "http://"))); again.Key != relay.Key {
		t.Fatal("the relay's key changed")
	}
	m.run(m.towline, "exec", "--wait", "--", "touch", "go")
	rest, _ := io.ReadAll(stdout)
	if err := cmd.Wait(); err != nil || first+string(rest) != "before\nafter\n" || m.read("runs") != "x\n" {
		t.Errorf("%v, with output %q and runs %q", err, first+string(rest), m.read("runs"))
	}
}

func TestScopedIDRunsOnceAcrossRestarts(t *testing.T) {
	for _, mode := range []string{"--plain=false", "--plain"} {
		m := newMachine(t)
		m.env = append(m.env, "TOWLINE_SCOPE=nightly")
		const request = `{"type":"shell.exec","id":"req_1","cmd":"echo x >> runs; wc -l < runs"}`
		first := m.up(mode)
		m.call(request)
		first.keepPort(t)
		first.stop(syscall.SIGKILL)
		if second := m.up(mode); second.Pairing != first.Pairing {
			t.Errorf("%s: the pairing changed", mode)
		}
		results := m.call(request, `{"type":"shell.exec","id":"req_1","cmd":"true"}`)
		if string(results[0].Stdout) != "1\n" || results[1].Error != protocol.Conflict || m.read("runs") != "x\n" {
			t.Errorf("%s: got %+v", mode, results)
		}
	}
}

func TestUpRefusesAPairingThatContradictsItsOptions(t *testing.T) {
	m := newMachine(t)
	plain := m.up("--plain")
	plain.stop(syscall.SIGINT)
	sealed, err := agentlink.Mint(agentlink.PairingConfig{URL: plain.URL, Key: plain.Key})
	must(t, err)
	m.refuses("give --plain", plain.Pairing, "up", "--pair")
	m.refuses("leave out --plain", sealed, "up", "--pair", "--plain")
	m.refuses("its own server", sealed, "up", "--pair", "--session", "other")
	m.refuses("needs an access token", "", "up", "--private")
}

// project stands in for a Supabase project under a private authority: Auth with
// refresh tokens that work once, and a relay. Only its proxy knows its name.
type project struct {
	url, key, caFile, proxy, token string
	rotations                      atomic.Int32
}

func (m *machine) newProject() *project {
	const host = "project.example.com" // httptest's certificate is good for it
	relay := m.serve(m.cmd(m.towline, "relay"))
	target, err := url.Parse(relay.URL)
	must(m.t, err)
	p := &project{url: "https://" + host, key: relay.Key, caFile: filepath.Join(m.t.TempDir(), "ca.pem")}
	claims := jwt.MapClaims{"role": "authenticated", "exp": time.Now().Add(time.Hour).Unix()}
	p.token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("made up"))
	must(m.t, err)

	routes := http.NewServeMux()
	routes.Handle("/realtime/", httputil.NewSingleHostReverseProxy(target))
	routes.HandleFunc("POST /auth/v1/token", func(w http.ResponseWriter, r *http.Request) {
		var asked map[string]string
		if json.NewDecoder(r.Body).Decode(&asked) != nil || asked["refresh_token"] != fmt.Sprint("refresh", p.rotations.Load()) {
			http.Error(w, `{"msg":"Already Used"}`, http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"refresh%d","expires_in":3600}`, p.token, p.rotations.Add(1))
	})
	server := httptest.NewTLSServer(routes)
	m.t.Cleanup(server.Close)
	must(m.t, os.WriteFile(p.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != host+":443" {
			http.Error(w, "no such host", http.StatusBadGateway)
			return
		}
		far, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	m.t.Cleanup(proxy.Close)
	p.proxy = proxy.URL
	return p
}

func TestPrivateChannelThroughAProxyUnderACustomCA(t *testing.T) {
	m := newMachine(t)
	p, login := m.newProject(), filepath.Join(t.TempDir(), "login")
	must(t, os.WriteFile(login, []byte("refresh0\r\n"), 0o644))
	m.env = append(m.env, "HTTPS_PROXY="+p.proxy, "https_proxy="+p.proxy, "NO_PROXY=", "no_proxy=",
		"SUPABASE_URL="+p.url, "SUPABASE_KEY="+p.key, "ACCESS_TOKEN="+p.token)
	const printToken = "echo $ACCESS_TOKEN"

	for _, source := range [][]string{{"--refresh-token-file", login}, {"--refresh-token-file", login}, {"--token-command", printToken}} {
		daemon := m.up(append(source, "--private", "--ca-file", p.caFile)...)
		contains(t, m.run(m.towline, "exec", "--ca-file", p.caFile, "--token-command", printToken, "--", "echo", "reached"), "reached")
		if daemon.stop(syscall.SIGINT); strings.Contains(daemon.output(), p.token) {
			t.Error("the log holds the token")
		}
	}
	saved, err := os.ReadFile(login)
	must(t, err)
	if contains(t, string(saved), "refresh1"); p.rotations.Load() != 1 {
		t.Errorf("%d rotations; a restart should need none", p.rotations.Load())
	}

	m.refuses("CA file", "", "exec", "--token-command", printToken, "--", "true")
	m.refuses("access token", "", "exec", "--ca-file", p.caFile, "--", "true")
	must(t, os.WriteFile(login, []byte("refresh0"), 0o600))
	m.refuses("sign in again", "", "up", "--private", "--ca-file", p.caFile, "--refresh-token-file", login)
	m.refuses("inside the shared folder", "", "up", "--private", "--refresh-token-file", ".env")
}
