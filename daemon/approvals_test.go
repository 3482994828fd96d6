//go:build linux

package daemon_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func (r *rig) asked() daemon.Approval {
	r.t.Helper()
	testenv.Eventually(r.t, "the owner is asked", func() bool { return len(r.Approvals()) > 0 })
	return r.Approvals()[0]
}

func (r *rig) answered(line string, decision daemon.Decision) (daemon.Approval, *protocol.Result) {
	r.t.Helper()
	done := r.begin(line)
	testenv.Eventually(r.t, "the owner is asked", func() bool { return len(r.Approvals())+len(done) > 0 })
	if len(done) > 0 {
		r.t.Fatalf("%s went unasked: %s", line, (<-done).Message)
	}
	approval := r.Approvals()[0]
	if err := r.Decide(approval.ID, decision); err != nil {
		r.t.Fatal(err)
	}
	return approval, <-done
}

var allow = daemon.Decision{Allow: true}

func TestNothingGetsAroundAnApproval(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveWrites}}, map[string]string{"f": "old"})
	_, shell := r.answered(`{"type":"shell.open"}`, allow)
	_, bash := r.answered(`{"type":"proc.start","cmd":"bash"}`, allow)
	lines := []string{
		`{"type":"shell.exec","cmd":"rm f"}`,
		`{"type":"shell.exec","cmd":"rm f","shell":"` + shell.Shell + `"}`,
		`{"type":"shell.open","env":{"BASH_ENV":"$(rm f)"}}`,
		`{"type":"proc.start","cmd":"rm f"}`,
		`{"type":"proc.write","proc":"` + bash.Proc + `","content":"rm f\n"}`,
		`{"type":"net.dial","port":80}`,
		`{"type":"fs.write","path":"f","content":"new"}`,
		`{"type":"fs.edit","path":"f","old":"old","new":"new"}`,
		`{"type":"fs.remove","path":"f"}`,
		`{"type":"fs.rename","path":"f","to":"g"}`,
		`{"type":"fs.mkdir","path":"d"}`,
		`{"type":"changes.undo"}`,
	}
	// Every other operation with effects is tried too, but for those that only end things, or are themselves a question.
	unasked := []string{
		protocol.OpShellClose, protocol.OpProcSignal, protocol.OpBrowserClose, protocol.OpDesktopStop,
		protocol.OpAccessRequest,
	}
	for _, name := range protocol.Operations() {
		listed := strings.Contains(strings.Join(lines, ""), `"`+name+`"`)
		if ops.Of(name).Effects && !listed && !slices.Contains(unasked, name) {
			lines = append(lines, leastRequest(name))
		}
	}
	for _, line := range lines {
		_, alone := r.answered(line, daemon.Decision{Reason: "not today"})
		_, batch := r.answered(`{"type":"batch","requests":[`+line+`]}`, daemon.Decision{Reason: "not today"})
		for _, res := range []*protocol.Result{alone, batch.Results[0]} {
			if res.Error != protocol.Denied || !strings.Contains(res.Message, "not today") {
				t.Errorf("%s: %s: %s", line, res.Error, res.Message)
			}
		}
	}
	equal(t, "reads go unasked", string(r.ok(`{"type":"fs.read","path":"f"}`).Content), "old")
}

// leastRequest returns a request with just the fields that its operation needs.
func leastRequest(name string) string {
	request := map[string]any{"type": name}
	for _, need := range ops.Of(name).Needs {
		field, _, _ := strings.Cut(need, "|")
		request[field] = "f"
		if ops.FieldsOf(new(protocol.Request)).Text(field) == "0" {
			request[field] = 1
		}
		if field == "values" || field == "paths" {
			request[field] = []string{"f"}
		}
	}
	line, _ := json.Marshal(request)
	return string(line)
}

func TestAnOperationThatNobodyClassedIsAskedAbout(t *testing.T) {
	for _, kind := range []daemon.ApprovalKind{daemon.ApproveCommands, daemon.ApproveWrites} {
		r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{kind}}, nil)
		done := make(chan *protocol.Result, 1)
		go func() {
			done <- r.ServeUnclassed(t.Context(), &protocol.Request{Type: "fs.shred", ID: "a", Path: "f", All: true})
		}()
		testenv.Eventually(t, "it waits or ends", func() bool { return len(r.Approvals())+len(done) > 0 })
		if len(done) > 0 {
			t.Fatalf("it went unasked under %s", kind)
		}
		asked := r.asked()
		equal(t, "shown", fmt.Sprint(asked.Details), `[{request {"type":"fs.shred","path":"f","all":true}}]`)
		equal(t, "denying", r.Decide(asked.ID, daemon.Decision{}), nil)
		equal(t, "the result", (<-done).Error, protocol.Denied)
	}
}

// The reader's timeout is long, since it also counts the time before and after the question.
func TestWaitingInputStopsOnlyItsReadersClock(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveCommands}}, nil)
	r.answered(`{"type":"shell.open"}`, allow) // starts the sandbox
	input := r.begin(`{"type":"proc.write","target":"reader","content":"x","eof":true}`)
	reader := r.begin(`{"type":"shell.exec","id":"reader","cmd":"cat","open_stdin":true,"timeout":5}`)
	equal(t, "allowing the reader", r.Decide(r.asked().ID, allow), nil)
	waiting := r.asked()

	other := r.begin(`{"type":"shell.exec","cmd":"sleep 20","timeout":5}`)
	testenv.Eventually(t, "both wait", func() bool { return len(r.Approvals()) == 2 })
	equal(t, "allowing the other", r.Decide(r.Approvals()[1].ID, allow), nil)
	equal(t, "the other", (<-other).Error, protocol.Timeout)

	equal(t, "allowing the input", r.Decide(waiting.ID, allow), nil)
	equal(t, "the input", (<-input).Message, "")
	equal(t, "the reader", string((<-reader).Stdout), "x")
}

func TestAWaitingHostStopsNoOtherClock(t *testing.T) {
	testenv.Need(t, "curl")
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveHosts}}, nil)
	r.ok(`{"type":"proc.start","cmd":"until [ -e /tmp/go ]; do sleep 0.02; done; curl -s https://asked.invalid/"}`)
	r.fails(protocol.Timeout, "", `{"type":"shell.exec","cmd":"touch /tmp/go; sleep 20","timeout":2}`)
	r.ok(execLine("touch /tmp/go")) // on a busy machine, that command may not have got so far
	waiting := r.asked()
	r.fails(protocol.Timeout, "", execLine("sleep 20", `"timeout":0.1`))
	equal(t, "denying", r.Decide(waiting.ID, daemon.Decision{}), nil)
}

func TestAlwaysCoversOnlyWhatWasShown(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveCommands}}, nil)
	const line = `{"type":"shell.exec","cmd":"echo $A","env":{"A":"1"},"stdin":"in"}`
	approval, _ := r.answered(line, daemon.Decision{Allow: true, Always: true})
	equal(t, "shown", fmt.Sprint(approval.Subject, approval.Details), "echo $A[{variable A=1} {input in}]")
	r.ok(`{"type":"fs.write","path":"f","content":"writes go unasked"}`)

	r.config.ApprovalTimeout = 50 * time.Millisecond
	r.restart()
	equal(t, "again", string(r.ok(line).Stdout), "1\n")
	r.fails(protocol.Denied, "did not answer", strings.Replace(line, `"1"`, `"2"`, 1))
	equal(t, "left waiting", len(r.Approvals()), 0)
}

func TestAlwaysTellsLookalikesApart(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveWrites}}, nil)
	for allowed, other := range map[string]string{
		`{"type":"fs.rename","path":"a -> b","to":"c"}`: `{"type":"fs.rename","path":"a","to":"b -> c"}`,
		`{"type":"changes.undo","path":"a"}`:            `{"type":"changes.undo"}`,
		`{"type":"changes.undo","task":"t"}`:            `{"type":"changes.undo","commit":"t"}`,
		`{"type":"fs.write","path":"f","content":"x"}`:  `{"type":"fs.write","path":"f","content":"x","mode":"755"}`,
		`{"type":"proc.start","cmd":"true"}`:            `{"type":"proc.start","cmd":"true","restart":true}`,
	} {
		r.answered(allowed, daemon.Decision{Allow: true, Always: true})
		_, res := r.answered(other, daemon.Decision{})
		equal(t, other, res.Error, protocol.Denied)
	}
	decoy, _ := r.answered(`{"type":"shell.open","path":"ls","stdin":"ls"}`, daemon.Decision{})
	equal(t, "unused fields", fmt.Sprint(decoy.Subject, decoy.Details), "[]")
}

func TestApprovalShowsWhatReadsTheInput(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveCommands}}, nil)
	input := r.begin(`{"type":"proc.write","target":"cat","content":"echo ran","eof":true}`)
	command := r.begin(`{"type":"shell.exec","id":"cat","cmd":"bash","open_stdin":true}`)
	for _, want := range []string{"[]", "[{process bash} {input echo ran}]"} {
		approval := r.asked()
		equal(t, "shown", fmt.Sprint(approval.Details), want)
		equal(t, "deciding", r.Decide(approval.ID, allow), nil)
	}
	equal(t, "the input", (<-input).OK, true)
	equal(t, "the output", string((<-command).Stdout), "ran\n")
}

func TestApprovalHoldsAnUploadToWhatItShowed(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveWrites}}, nil)
	const seen, twin = "plumless", "buckeroo" // they have the same checksum
	upload := func(content string) { r.ok(`{"type":"fs.upload","upload":"u","content":"` + content + `"}`) }
	upload(seen)
	r.fails(protocol.Conflict, "crc32", install("whatever"))

	done := r.begin(install(seen))
	asked := r.asked()
	upload(twin)
	equal(t, "allowing", r.Decide(asked.ID, allow), nil)
	if res := <-done; res.Error != protocol.Conflict || !strings.Contains(res.Message, "after the owner had seen it") {
		t.Errorf("the swapped upload got %q: %s", res.Error, res.Message)
	}
	r.wantFile("f", absent)

	upload(seen)
	approval, _ := r.answered(install(seen), allow)
	equal(t, "shown", fmt.Sprint(approval.Details), "[{content plumless}]")
	r.wantFile("f", seen)
}

func TestApprovalShowsWhereALinkLeads(t *testing.T) {
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveWrites}}, map[string]string{"Makefile": "all:"})
	done := r.begin(`{"type":"fs.write","path":"notes.txt","content":"x"}`)
	before := r.asked()
	linked := r.begin(`{"type":"shell.exec","cmd":"ln -s Makefile draft.txt; ln -s draft.txt notes.txt"}`)
	testenv.Eventually(t, "both wait", func() bool { return len(r.Approvals()) == 2 })
	equal(t, "allowing the links", r.Decide(r.Approvals()[1].ID, allow), nil)
	<-linked
	equal(t, "allowing the write", r.Decide(before.ID, allow), nil)

	again := r.asked()
	equal(t, "shown", fmt.Sprint(again.Details), "[{link notes.txt -> draft.txt} {link draft.txt -> Makefile} {content x}]")
	equal(t, "denying", r.Decide(again.ID, daemon.Decision{}), nil)
	equal(t, "the write", (<-done).Error, protocol.Denied)
	r.wantFile("Makefile", "all:")
}

// The sleep outlasts the timeout on purpose: a slow machine only makes it longer.
func TestWaitingForTheOwnerUsesNoTimeout(t *testing.T) {
	testenv.Need(t, "curl")
	const timeout = 5 * time.Second
	for kind, decision := range map[daemon.ApprovalKind]daemon.Decision{daemon.ApproveCommands: allow, daemon.ApproveHosts: {Reason: "not that one"}} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{kind}}, nil)
			done := r.begin(fmt.Sprintf(`{"type":"shell.exec","cmd":"curl -s https://asked.invalid/; printf ended","timeout":%g}`, timeout.Seconds()))
			approval := r.asked()
			equal(t, "subject", strings.Contains(approval.Subject, "asked.invalid"), true)
			time.Sleep(timeout)
			if err := r.Decide(approval.ID, decision); err != nil {
				t.Fatal(err)
			}
			res := <-done
			equal(t, "result", res.Message+string(res.Stdout), "ended")
			equal(t, "the reason is passed on", strings.Contains(res.Notice, decision.Reason), true)
		})
	}
}

func TestPauseHoldsRequestsAndProcesses(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	running := r.begin(`{"type":"shell.exec","id":"c","cmd":"echo began; read line; echo $line","open_stdin":true}`)
	r.awaitOutput("began")
	ticks := r.startTicking()
	if err := errors.Join(r.Pause(), r.Pause()); err != nil {
		t.Fatal(err)
	}
	equal(t, "events", len(r.seen(daemon.EventPaused)), 1)
	held := r.begin(`{"type":"fs.write","path":"f","content":"x"}`)
	r.ok(`{"type":"hello"}`)
	frozen := ticks()
	select {
	case <-held:
		t.Error("a write ran during the pause")
	case <-time.After(200 * time.Millisecond):
	}
	// One write may have been in the kernel already.
	if more := ticks() - frozen; more > 1 {
		t.Errorf("it ticked %d times during the pause", more)
	}
	equal(t, "status", r.Status().Paused, true)
	if err := r.Resume(); err != nil {
		t.Fatal(err)
	}
	equal(t, "the held write", (<-held).OK, true)
	testenv.Eventually(t, "the process goes on", func() bool { return ticks() > frozen+1 })
	r.ok(`{"type":"proc.write","target":"c","content":"on\n"}`)
	equal(t, "the command", string((<-running).Stdout), "began\non\n")
}

// startTicking starts a process that keeps adding to a file in the sandbox's /tmp,
// and returns a function that measures the file from outside.
func (r *rig) startTicking() (ticks func() int64) {
	r.t.Helper()
	r.ok(`{"type":"proc.start","cmd":"while :; do echo >> /tmp/ticks; sleep 0.005; done"}`)
	ticks = func() int64 {
		info, err := os.Stat(r.session().Path("sandbox/tmp/ticks"))
		if err != nil {
			return 0
		}
		return info.Size()
	}
	testenv.Eventually(r.t, "the process ticks", func() bool { return ticks() > 0 })
	return ticks
}
