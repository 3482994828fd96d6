//go:build linux

package browser_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

func TestActionsAnswerToTheOwner(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap", "chromium")
	ctx := localtest.Patient(t)
	var events sync.Map
	box, err := local.Start(ctx, daemon.Config{
		Folder: t.TempDir(), StateDir: t.TempDir(), Approve: []daemon.ApprovalKind{daemon.ApproveCommands},
		OnEvent: func(event daemon.Event) { events.Store(fmt.Sprintf("%+v", event), true) },
	})
	must(t, err)
	defer box.Close()
	browser, owner := box.Browser(), box.Daemon

	// decided has the owner answer the question that an action raises.
	decided := func(decision daemon.Decision, act func() error) (daemon.Approval, error) {
		t.Helper()
		done := make(chan error, 1)
		go func() { done <- act() }()
		testenv.Eventually(t, "a question", func() bool { return len(owner.Approvals()) > 0 })
		question := owner.Approvals()[0]
		must(t, owner.Decide(question.ID, decision))
		return question, <-done
	}
	const page = `data:text/html,<input aria-label=Word><button onclick="textContent += '!'">Buy</button>`
	navigate := func() error {
		_, err := browser.Navigate(ctx, page)
		return err
	}
	_, err = decided(daemon.Decision{}, navigate)
	if !errors.Is(err, protocol.Denied) || len(owner.Status().Processes) > 0 {
		t.Fatalf("a denied action gave %v, and the processes %v", err, owner.Status().Processes)
	}
	_, err = decided(daemon.Decision{Allow: true}, navigate)
	must(t, err)

	_, err = decided(daemon.Decision{Allow: true}, func() error {
		_, err := browser.Type(ctx, "e1", "hunter2")
		return err
	})
	must(t, err)
	click := func(ctx context.Context) error {
		_, err := browser.Click(ctx, "e2")
		return err
	}
	once := agentlink.WithRequestID(ctx, "run", "click")
	question, err := decided(daemon.Decision{Allow: true, Always: true}, func() error { return click(once) })
	must(t, err)
	if !slices.Contains(question.Details, daemon.Detail{Name: "element", Value: `button "Buy" [ref=e2]`}) {
		t.Errorf("the owner was asked %+v", question)
	}
	must(t, click(once))

	must(t, owner.Pause())
	done := make(chan error, 1)
	go func() { done <- click(ctx) }()
	testenv.Eventually(t, "a waiting request", func() bool { return owner.Status().Requests == 5 })
	if len(done) > 0 {
		t.Error("an action ended during a pause")
	}
	must(t, owner.Resume())
	must(t, <-done)
	state, err := browser.Snapshot(ctx)
	must(t, err)
	if !strings.Contains(state.Snapshot, `"Buy!!"`) {
		t.Errorf("after two clicks and a repeat, the page is:\n%s", state.Snapshot)
	}

	_, _, err = browser.Screenshot(ctx, protocol.Action{Ref: "e1"}) // whose line has what was typed
	must(t, err)
	picture, _, err := browser.Screenshot(ctx, protocol.Action{})
	must(t, err)
	if kept := owner.Screenshot(owner.Status().Requests); len(kept) == 0 || !slices.Equal(kept, picture) {
		t.Errorf("the timeline has %d bytes of a screenshot of %d", len(kept), len(picture))
	}
	log := ""
	for event := range events.Range {
		log += event.(string) + "\n"
	}
	if !strings.Contains(log, `Subject:button "Buy" [ref=e2] `) || strings.Contains(log, "hunter2") {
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
	if _, err := browser.Snapshot(ctx); !errors.Is(err, protocol.NotFound) {
		t.Errorf("after a revoke, a snapshot gave %v", err)
	}
	for _, process := range owner.Status().Processes {
		if process.Running {
			t.Errorf("%s outlived the pairing", process.Cmd)
		}
	}
}
