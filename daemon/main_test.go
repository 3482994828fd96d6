//go:build linux

package daemon_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	daemon.Init()
	code := m.Run()
	testenv.StopDocker()
	os.Exit(code)
}

// rig is a daemon on a temporary folder, driven with the protocol's own JSON.
type rig struct {
	*daemon.Daemon
	t      *testing.T
	config daemon.Config

	mu     sync.Mutex
	events []daemon.Event
}

func start(t *testing.T, config daemon.Config, files map[string]string) *rig {
	t.Helper()
	testenv.Need(t, "bwrap")
	config.Folder, config.StateDir, config.Lazy = t.TempDir(), t.TempDir(), true
	r := &rig{t: t, config: config}
	r.config.OnEvent = func(event daemon.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
	}
	for name, content := range files {
		r.save(name, content)
	}
	r.restart()
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) restart() {
	r.t.Helper()
	if r.Daemon != nil {
		r.Close()
	}
	var err error
	if r.Daemon, err = daemon.Start(r.t.Context(), r.config); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) save(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.config.Folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

const absent = "(absent)"

func (r *rig) wantFile(name, want string) {
	r.t.Helper()
	got, err := os.ReadFile(filepath.Join(r.config.Folder, name))
	if err != nil {
		got = []byte(absent)
	}
	if string(got) != want {
		r.t.Errorf("the owner's %s holds %.200q, want %.200q", name, got, want)
	}
}

func (r *rig) send(ctx context.Context, line string) *protocol.Result {
	var req protocol.Request
	if err := req.UnmarshalJSON([]byte(line)); err != nil {
		return protocol.Failure("", err)
	}
	if req.ID == "" {
		req.ID = rand.Text()
	}
	return r.Do(ctx, &req)
}

func (r *rig) begin(line string) <-chan *protocol.Result {
	done := make(chan *protocol.Result, 1)
	go func() { done <- r.send(r.t.Context(), line) }()
	return done
}

func (r *rig) ok(line string) *protocol.Result {
	r.t.Helper()
	res := r.send(r.t.Context(), line)
	if !res.OK {
		r.t.Fatalf("%.200s: %s: %s", line, res.Error, res.Message)
	}
	return res
}

func (r *rig) fails(code protocol.Code, says, line string) *protocol.Result {
	r.t.Helper()
	res := r.send(r.t.Context(), line)
	if res.Error != code || !strings.Contains(res.Message, says) {
		r.t.Errorf("%.200s: got %q: %s; want %s saying %q", line, res.Error, res.Message, code, says)
	}
	return res
}

// awaitOutput returns the number of the request whose command has written text.
func (r *rig) awaitOutput(text string) (request int64) {
	r.t.Helper()
	testenv.Eventually(r.t, "a command writes "+text, func() bool {
		for _, event := range r.seen(daemon.EventRequest) {
			if view, _ := r.Output(event.Request, 1024); strings.Contains(string(view.Stdout), text) {
				request = event.Request
			}
		}
		return request != 0
	})
	return request
}

func (r *rig) seen(kind daemon.EventKind) []daemon.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e daemon.Event) bool { return e.Kind != kind })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
