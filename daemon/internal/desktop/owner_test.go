//go:build linux

package desktop_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func TestTheDesktopAnswersToTheOwner(t *testing.T) {
	t.Parallel()
	needDesktop(t)
	ctx := localtest.Patient(t)
	var events sync.Map
	box, err := local.Start(ctx, daemon.Config{
		Folder: t.TempDir(), StateDir: t.TempDir(), Approve: []daemon.ApprovalKind{daemon.ApproveCommands},
		OnEvent: func(event daemon.Event) { events.Store(fmt.Sprintf("%+v", event), true) },
	})
	must(t, err)
	defer box.Close()
	desktop, owner := box.Desktop(), box.Daemon

	// typed has the owner answer the question that typing raises.
	typed := func(text string, decision daemon.Decision) (daemon.Approval, error) {
		t.Helper()
		done := make(chan error, 1)
		go func() { done <- desktop.Type(agentlink.WithRequestID(ctx, "run", text), text) }()
		testenv.Eventually(t, "a question", func() bool { return len(owner.Approvals()) > 0 })
		question := owner.Approvals()[0]
		must(t, owner.Decide(question.ID, decision))
		return question, <-done
	}
	_, denied := typed("no", daemon.Decision{})
	_, _, unseen := desktop.Screenshot(ctx, protocol.Action{})
	started := owner.Status().Processes
	if !errors.Is(denied, protocol.Denied) || !errors.Is(unseen, protocol.NotFound) || len(started) > 0 {
		t.Fatalf("with no approval: %v, %v, and the processes %v", denied, unseen, started)
	}
	question, err := typed("hunter2", daemon.Decision{Allow: true})
	must(t, err)
	if !slices.Contains(question.Details, daemon.Detail{Name: "text", Value: "hunter2"}) {
		t.Errorf("the owner was asked %+v", question)
	}
	// A repeat gets the first result, or it would wait for an answer.
	must(t, desktop.Type(agentlink.WithRequestID(ctx, "run", "hunter2"), "hunter2"))
	_, err = typed("ls", daemon.Decision{Allow: true, Always: true})
	must(t, err)
	_, err = typed("other text is asked about", daemon.Decision{Allow: true})
	must(t, err)

	must(t, owner.Pause())
	done, before := make(chan error, 1), owner.Status().Requests
	go func() { done <- desktop.Type(ctx, "ls") }()
	testenv.Eventually(t, "a waiting request", func() bool { return owner.Status().Requests > before })
	if len(done) > 0 {
		t.Error("an action ended during a pause")
	}
	must(t, owner.Resume())
	must(t, <-done)

	picture, _, err := desktop.Screenshot(ctx, protocol.Action{})
	must(t, err)
	if kept := owner.Screenshot(owner.Status().Requests); len(kept) == 0 || !slices.Equal(kept, picture) {
		t.Errorf("the timeline has %d bytes of a screenshot of %d", len(kept), len(picture))
	}
	log := ""
	for event := range events.Range {
		log += event.(string) + "\n"
	}
	if !strings.Contains(log, "desktop.type") || strings.Contains(log, "hunter2") {
		t.Errorf("the log is %s", log)
	}

	server, err := relay.Start(relay.Config{})
	must(t, err)
	defer server.Close()
	pairing, err := agentlink.Mint(agentlink.PairingConfig{URL: server.URL(), Key: server.Key()})
	must(t, err)
	must(t, owner.Listen(ctx, daemon.Link{Pairing: pairing}))
	_, err = owner.Revoke()
	must(t, err)
	running := slices.ContainsFunc(owner.Status().Processes, func(p protocol.Process) bool { return p.Running })
	if running || controls.Of(owner).Desktop() != nil {
		t.Error("the desktop outlived the pairing")
	}
}

// On the host's network this test is a stranger to the desktop that it starts, as another user would be.
func TestTheDesktopIsSupervisedAndLocked(t *testing.T) {
	t.Parallel()
	needDesktop(t)
	ctx := localtest.Patient(t)
	box := localtest.Start(t, nil, func(config *daemon.Config) { config.Sandbox.Network = runtime.NetworkHost })
	if _, err := box.Desktop().Start(ctx, 100, 600); !errors.Is(err, protocol.BadRequest) {
		t.Errorf("a tiny desktop gave %v", err)
	}
	started, err := box.Desktop().Start(ctx, 800, 600)
	must(t, err)
	if _, err := box.Desktop().Start(ctx, 1024, 0); !errors.Is(err, protocol.Conflict) {
		t.Errorf("a second size gave %v", err)
	}

	_, path, _ := strings.Cut(started.Viewer, "path=")
	path, err = url.QueryUnescape(path)
	must(t, err)
	for path, admitted := range map[string]bool{path: true, "websockify": false, "websockify?token=other": false} {
		socket, _, err := websocket.DefaultDialer.Dial(fmt.Sprintf("ws://127.0.0.1:%d/%s", started.Port, path), nil)
		if err == nil {
			_, _, err = socket.ReadMessage()
			socket.Close()
		}
		if (err == nil) != admitted {
			t.Errorf("%s gave %v", path, err)
		}
	}

	x, err := net.Dial("unix", "@/tmp/.X11-unix/X"+started.Display[1:])
	must(t, err)
	defer x.Close()
	_, err = x.Write([]byte{'l', 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0}) // X11's greeting, with no cookie
	must(t, err)
	answer := make([]byte, 1)
	_, err = io.ReadFull(x, answer)
	must(t, err)
	if refused := answer[0] == 0; !refused {
		t.Error("the X server wants no cookie")
	}

	// This also shows that a command can use the display, and that its window manager is up.
	exit, err := box.Exec(ctx, agentlink.Command{Cmd: "DISPLAY=" + started.Display + " openbox --exit"})
	must(t, err)
	testenv.Eventually(t, fmt.Sprintf("a restart, after %+v", exit), func() bool {
		processes, err := box.Processes(ctx)
		must(t, err)
		return processes[0].Restarts > 0
	})
	agent{box.Client, t}.calls("desktop_screenshot", nil, `800 by 600.*was restarted`)
}
