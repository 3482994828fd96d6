//go:build linux

package tools_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/protocol"
)

func TestRequestAccessReturnsTheOwnersAnswer(t *testing.T) {
	t.Parallel()
	asked := make(chan int64, 1)
	config := daemon.Config{Folder: t.TempDir(), StateDir: t.TempDir(), Lazy: true, AccessRequests: true}
	config.OnEvent = func(event daemon.Event) {
		if event.Kind == daemon.EventApproval {
			asked <- event.Approval
		}
	}
	if err := os.WriteFile(config.Folder+"/.env", []byte("KEY=1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := local.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	answer := func(decision daemon.Decision) {
		if err := s.Daemon.Decide(<-asked, decision); err != nil {
			t.Error(err)
		}
	}
	says := func(tool, input, want string) {
		t.Helper()
		got := tools.Set{Client: s.Client}.Call(t.Context(), tools.Call{Name: tool, Input: []byte(input)})
		if !strings.Contains(got.Text, want) {
			t.Fatalf("%s says %q, want %q", tool, got.Text, want)
		}
	}

	go answer(daemon.Decision{Allow: true})
	says("request_access", `{"path": ".env", "level": "read", "reason": "to debug"}`, "Allowed once")
	says("read_file", `{"path": ".env"}`, "KEY=1")
	says("read_file", `{"path": ".env"}`, "does not exist")

	// Reads of this size would overlap, if a batch let them.
	if err := os.Truncate(config.Folder+"/.env", 1<<20); err != nil {
		t.Fatal(err)
	}
	go answer(daemon.Decision{Allow: true})
	says("request_access", `{"path": ".env", "level": "read", "reason": "to debug again"}`, "Allowed once")
	results, err := s.Batch(t.Context(), slices.Repeat([]*protocol.Request{{Type: protocol.OpRead, Path: ".env"}}, 8)...)
	if err != nil {
		t.Fatal(err)
	}
	for i, res := range results {
		if res.OK != (i == 0) {
			t.Errorf("under a grant for once, read %d of a batch gives %v", i+1, res.Err())
		}
	}

	wanted := agentlink.Access{Host: "example.com", Reason: "for its API"}
	go answer(daemon.Decision{Allow: true, Run: true})
	if granted, err := s.RequestAccess(t.Context(), wanted); granted != "run" {
		t.Errorf("a host is granted %q: %v", granted, err)
	}
	wanted.Host = "example.org"
	go answer(daemon.Decision{})
	if _, err := s.RequestAccess(t.Context(), wanted); !errors.Is(err, protocol.Denied) {
		t.Errorf("a denial gives %v", err)
	}
}
