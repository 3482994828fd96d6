//go:build linux

package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

const goesOn = `The call goes on.*process "(call_\w+)"`

// hasty returns the same model with little time for each call.
func (m *model) hasty() *model {
	hasty := *m
	hasty.set.MaxWait = 400 * time.Millisecond
	return &hasty
}

func process(name string) string { return fmt.Sprintf(`{"process":%q}`, name) }

func TestACommandOutlastsMaxWait(t *testing.T) {
	t.Parallel()
	m := newModel(t, nil)
	const script = `{"cmd":"seq 20000; echo half > made; until [ -e ready ]; do sleep 0.02; done; echo done; exit 3"}`
	name := m.hasty().sees("shell_exec", script, goesOn)
	testenv.Eventually(t, "the end of the output so far", func() bool {
		text := m.call("process_read", fmt.Sprintf(`{"process":%q,"wait":0.01}`, name)).Text
		return strings.Contains(text, "\n20000\n[Still running")
	})
	m.sees("process_list", `{}`, name+` \(running\): shell_exec seq`)
	m.sees("process_write", fmt.Sprintf(`{"process":%q,"input":"x"}`, name), `Error.*takes no input`)
	if m.Host("made") != localtest.Absent {
		t.Error("a running command's changes have landed")
	}
	m.Save(localtest.Files{"ready": ""})
	testenv.Eventually(t, "a reminder", func() bool {
		return strings.Contains(m.call("list_dir", `{}`).Text, `has ended; process_read with process "`+name)
	})
	m.sees("process_read", process(name), `\ndone\n.*\[exit code 3\]\n\[Saved to the owner's folder as commit \S+: made\]$`)
	if m.Host("made") != "half\n" {
		t.Errorf("the folder has %q", m.Host("made"))
	}

	name = m.hasty().sees("shell_exec", `{"cmd":"touch torn; exec sleep 600"}`, goesOn)
	testenv.Eventually(t, "its change", func() bool { return !m.call("read_file", `{"path":"torn"}`).IsError })
	m.sees("process_stop", process(name), `Stopped`)
	testenv.Eventually(t, "the change to be set aside", func() bool {
		return strings.Contains(m.call("changes_list", `{}`).Text, "torn (set aside")
	})
	newModel(t, nil).sees("process_read", process(name), `Error.*no process`)
}

func TestACallWaitsForTheOwnerBeyondMaxWait(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	folder := t.TempDir()
	box, err := local.Start(t.Context(), daemon.Config{
		Folder: folder, StateDir: t.TempDir(), Approve: []daemon.ApprovalKind{daemon.ApproveWrites},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer box.Close()
	m := &model{t: t, set: tools.Set{Client: box.Client}}
	decide := func(allow bool) {
		testenv.Eventually(t, "a question", func() bool { return len(box.Daemon.Approvals()) == 1 })
		if err := box.Daemon.Decide(box.Daemon.Approvals()[0].ID, daemon.Decision{Allow: allow}); err != nil {
			t.Fatal(err)
		}
	}
	name := m.hasty().sees("shell_exec", `{"cmd":"echo x >> once"}`, `waiting for the owner.*`+goesOn)
	decide(true)
	m.sees("process_read", process(name), `exit code 0.*Saved.*once`)
	if content, _ := os.ReadFile(filepath.Join(folder, "once")); string(content) != "x\n" {
		t.Errorf("the command left %q", content)
	}
	name = m.hasty().sees("write_file", `{"path":"no","content":""}`, goesOn)
	decide(false)
	m.sees("process_read", process(name), `^Error \(denied\)`)

	if err := box.Daemon.Pause(); err != nil {
		t.Fatal(err)
	}
	name = m.hasty().sees("read_file", `{"path":"once"}`, goesOn)
	if err := box.Daemon.Resume(); err != nil {
		t.Fatal(err)
	}
	m.sees("process_read", process(name), `1\tx$`)
}

// silentDaemon answers nothing until a request is canceled.
type silentDaemon struct{}

func (silentDaemon) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	<-ctx.Done()
	return protocol.Failure(req.ID, protocol.Errorf(protocol.Canceled, "canceled"))
}

func TestEveryCallAnswersWithinMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := tools.Set{Client: agentlink.NewClient(silentDaemon{}), MaxWait: 50 * time.Second}
		call := func(name, input string) tools.Result {
			began := time.Now()
			result := set.Call(t.Context(), tools.Call{Name: name, Input: json.RawMessage(input)})
			if took := time.Since(began); took >= set.MaxWait {
				t.Errorf("%s took %s", name, took)
			}
			return result
		}
		_, name, _ := strings.Cut(call("shell_exec", `{"cmd":"x"}`).Text, `process "`)
		name, _, _ = strings.Cut(name, `"`)
		if again := call("process_read", `{"wait":300,"process":"`+name+`"}`); !strings.Contains(again.Text, name) {
			t.Errorf("got %+v", again)
		}
		for range 63 {
			if result := call("request_access", `{"port":80,"reason":"x"}`); result.IsError {
				t.Fatalf("got %+v", result)
			}
		}
		if result := call("list_dir", `{}`); !strings.Contains(result.Text, "64 others are still unfinished") {
			t.Errorf("got %+v", result)
		}
		set.Client.Close()
		time.Sleep(25 * time.Hour)
		if result := call("process_read", process(name)); !strings.Contains(result.Text, "no longer kept") {
			t.Errorf("got %+v", result)
		}
	})
}

func TestACallThatTheReleaseJournaledGetsItsFirstOutcome(t *testing.T) {
	t.Parallel()
	m := newModel(t, nil)
	m.set.Conversation = "talk"
	for id, c := range map[string]struct {
		released    protocol.Request
		tool, input string
	}{
		"1": {
			protocol.Request{Type: protocol.OpExec, Cmd: "echo x >> n", Limit: 14_000},
			"shell_exec", `{"cmd":"echo x >> n"}`,
		},
		"2": {protocol.Request{Type: protocol.OpShellOpen}, "shell_open", `{}`},
	} {
		first, err := m.Do(agentlink.WithRequestID(t.Context(), "talk", id), &c.released)
		if err != nil {
			t.Fatal(err)
		}
		again := m.set.Call(t.Context(), tools.Call{ID: id, Name: c.tool, Input: json.RawMessage(c.input)})
		if again.IsError || !strings.Contains(again.Text, first.Commit+first.Shell) {
			t.Errorf("%s gave %s", c.tool, again.Text)
		}
	}
	other := m.set.Call(t.Context(), tools.Call{ID: "1", Name: "shell_exec", Input: json.RawMessage(`{"cmd":"rm n"}`)})
	if !strings.HasPrefix(other.Text, "Error (conflict)") || m.Host("n") != "x\n" {
		t.Errorf("another call under the id gave %q, and the file has %q", other.Text, m.Host("n"))
	}
}
