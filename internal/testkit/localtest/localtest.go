//go:build linux

// Package localtest starts a real sandbox on a temporary folder, for tests of
// the agent's side. The test binary's TestMain must call daemon.Init first.
package localtest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// Files maps relative paths to contents.
type Files map[string]string

// Sandbox is a daemon on Folder, and its client within this process.
type Sandbox struct {
	*agentlink.Client
	Folder string
	// Pairing and Relay are set by StartPaired and StartPlain.
	Pairing string
	Relay   *faultyrelay.Relay

	t     testing.TB
	local *local.Sandbox
}

// Start shares a new folder that holds files, until the test ends.
func Start(t testing.TB, files Files, configure ...func(*daemon.Config)) *Sandbox {
	t.Helper()
	testenv.Need(t, "bwrap")
	s, err := start(t.TempDir(), files, configure...)
	if err != nil {
		t.Fatal(err)
	}
	s.t = t
	t.Cleanup(func() {
		if err := s.stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// StartPaired is Start with a relay of its own, through which Pairing reaches the daemon.
func StartPaired(t testing.TB, files Files) *Sandbox {
	t.Helper()
	s := Start(t, files)
	if err := s.pair(relay.Config{}); err != nil {
		t.Fatal(err)
	}
	return s
}

// StartPlain is StartPaired in plain mode, within the limits of Supabase's free plan.
func StartPlain(t testing.TB, files Files) *Sandbox {
	t.Helper()
	s := Start(t, files)
	if err := s.pair(relay.Config{Quota: relay.Free}, Plain); err != nil {
		t.Fatal(err)
	}
	return s
}

// Example is StartPaired for an example, which has no test to fail.
func Example(files Files, modes ...Mode) (s *Sandbox, stop func()) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	root, err := os.MkdirTemp("", "towline-example")
	must(err)
	s, err = start(root, files)
	must(err)
	must(s.pair(relay.Config{}, modes...))
	return s, func() { must(errors.Join(s.stop(), os.RemoveAll(root))) }
}

func start(root string, files Files, configure ...func(*daemon.Config)) (*Sandbox, error) {
	config := daemon.Config{Folder: filepath.Join(root, "folder"), StateDir: filepath.Join(root, "state"), Lazy: true}
	for _, change := range configure {
		change(&config)
	}
	if err := errors.Join(os.Mkdir(config.Folder, 0o755), save(config.Folder, files)); err != nil {
		return nil, err
	}
	sandbox, err := local.Start(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &Sandbox{Client: sandbox.Client, Folder: config.Folder, local: sandbox}, nil
}

// Mode changes how a daemon is paired.
type Mode func(*pairing.Pairing)

// Plain is `towline up --plain`.
func Plain(p *pairing.Pairing) { p.Plain = true }

// Private is `towline up --private`.
func Private(p *pairing.Pairing) { p.Private = true }

// Token returns an access token that the relay accepts.
func Token(context.Context) (string, error) {
	claims := jwt.MapClaims{"role": "authenticated", "exp": time.Now().Add(time.Hour).Unix()}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("unchecked"))
}

func (s *Sandbox) pair(server relay.Config, modes ...Mode) (err error) {
	server.Listen = "127.0.0.1:0"
	s.Relay, err = faultyrelay.Start(server)
	if err != nil {
		return err
	}
	p, err := pairing.Mint(s.Relay.URL(), s.Relay.Key(), "")
	if err != nil {
		return err
	}
	for _, mode := range modes {
		mode(&p)
	}
	s.Pairing = p.Encode()
	link := daemon.Link{Pairing: s.Pairing}
	if p.Private {
		link.Token = Token
	}
	return s.local.Daemon.Listen(context.Background(), link)
}

// BehindTLS puts a server with a self-signed certificate before the relay, and
// returns it with the pairing that leads through it.
func (s *Sandbox) BehindTLS() (*httptest.Server, string) {
	// Both are our own, and so parse.
	behind, _ := url.Parse(s.Relay.URL())
	p, _ := pairing.Parse(s.Pairing)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind))
	p.URL = front.URL
	return front, p.Encode()
}

func (s *Sandbox) stop() error {
	if s.Relay != nil {
		defer s.Relay.Close()
	}
	return s.local.Close()
}

// Save writes files as the owner.
func (s *Sandbox) Save(files Files) {
	s.t.Helper()
	if err := save(s.Folder, files); err != nil {
		s.t.Fatal(err)
	}
}

func save(folder string, files Files) error {
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Absent is what Host returns for a file that does not exist.
const Absent = "(absent)"

// Host reads a file as the owner.
func (s *Sandbox) Host(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.Folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		return Absent
	} else if err != nil {
		s.t.Fatal(err)
	}
	return string(content)
}

// EchoPort is the sandbox's port on which StartEcho listens.
const EchoPort = 7007

const echoServer = `python3 -c '
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
socketserver.ThreadingTCPServer(("127.0.0.1", %d), Echo).serve_forever()'`

// StartEcho starts a server in the sandbox that repeats its input, and waits until it listens.
func (s *Sandbox) StartEcho() {
	s.t.Helper()
	testenv.Need(s.t, "python3")
	if _, err := s.Start(s.t.Context(), agentlink.Background{Cmd: fmt.Sprintf(echoServer, EchoPort)}); err != nil {
		s.t.Fatal(err)
	}
	testenv.Eventually(s.t, "the echo server listens", func() bool {
		conn, err := s.Dial(s.t.Context(), EchoPort)
		return err == nil && conn.Close() == nil
	})
}

// Patient returns a context for a call that would otherwise hang a failing test.
func Patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}
