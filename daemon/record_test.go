//go:build linux

package daemon_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestWhatACrashCutShortIsLoggedOnce(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.ok(`{"type":"shell.exec","cmd":"echo done"}`)
	r.ok(`{"type":"proc.start","cmd":"sleep 601"}`)
	r.begin(`{"type":"shell.exec","cmd":"echo begun; sleep 602"}`)
	r.awaitOutput("begun")
	file := r.session().Path(audit.Dir) + "/000001.jsonl"
	atCrash, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	r.Close()
	const quickEndThenTornLine = `{"event":"ended","proc":"p"}
{"event":"result","op":"proc.start","proc":"p"}
{"event":"res`
	if err := os.WriteFile(file, append(atCrash, quickEndThenTornLine...), 0o600); err != nil {
		t.Fatal(err)
	}
	r.restart()
	r.restart()

	var interrupted []string
	for _, event := range r.History(100) {
		if event.Error == protocol.Interrupted {
			interrupted = append(interrupted, fmt.Sprint(event.Kind, " ", event.Subject))
		}
	}
	equal(t, "interrupted", strings.Join(interrupted, "|"), "ended sleep 601|result echo begun; sleep 602")
	equal(t, "the last of the history", r.History(1)[0].Kind, daemon.EventStarted)
}

func TestARequestsTimeLeavesOutTheOwners(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveWrites}}, nil)
	began := time.Now()
	done := r.begin(`{"type":"fs.mkdir","path":"a"}`)
	testenv.Eventually(t, "it waits", func() bool { return len(r.Waiting()) == 1 })
	asked := time.Now()
	if err := r.Pause(); err != nil {
		t.Fatal(err)
	}
	if err := r.Decide(r.Approvals()[0].ID, daemon.Decision{Allow: true}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "it is only paused", func() bool { return len(r.Waiting()) == 0 })
	held := time.Since(asked).Seconds()
	if err := r.Resume(); err != nil {
		t.Fatal(err)
	}
	<-done
	result := r.seen(daemon.EventResult)[0]
	if result.WaitedSeconds < held || result.Seconds+result.WaitedSeconds > time.Since(began).Seconds() {
		t.Errorf("held for %g s, it reports %g s and a wait of %g s", held, result.Seconds, result.WaitedSeconds)
	}
}

func TestAJobIsListedUntilItEnds(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	shell := r.ok(`{"type":"shell.open"}`).Shell
	for _, request := range []string{
		`{"type":"shell.exec","cmd":"sleep 600 &"}`,
		`{"type":"shell.exec","cmd":"(setsid sleep 600 &)"}`,
		`{"type":"shell.exec","cmd":"sleep 600 &","shell":"` + shell + `"}`,
		`{"type":"proc.start","cmd":"sleep 600 &"}`,
	} {
		r.ok(request)
		var jobs []protocol.Process
		listed := func(want int) func() bool {
			return func() bool {
				jobs = nil
				for _, process := range r.ok(`{"type":"proc.list"}`).Procs {
					if process.Left == "sleep" {
						jobs = append(jobs, process)
					}
				}
				return len(jobs) == want
			}
		}
		testenv.Eventually(t, "a job is left by "+request, listed(1))
		if jobs[0].Cmd == "" || !strings.Contains(request, jobs[0].Cmd) {
			t.Errorf("%s left %+v", request, jobs[0])
		}
		r.ok(`{"type":"proc.signal","signal":"KILL","proc":"` + jobs[0].Proc + `"}`)
		testenv.Eventually(t, "it has gone", listed(0))
	}
	r.ok(`{"type":"shell.exec","cmd":"true","shell":"` + shell + `"}`)

	r.begin(`{"type":"shell.exec","cmd":"sleep 600 & echo begun; wait"}`)
	r.awaitOutput("begun")
	equal(t, "processes beside a command that has not ended", len(r.ok(`{"type":"proc.list"}`).Procs), 1)
}
