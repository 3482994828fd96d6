//go:build linux

package daemon_test

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
)

// asOwner runs one of the owner's commands, through the daemon if it is running.
func (r *rig) asOwner(verb owner.Verb, paths ...string) {
	r.t.Helper()
	req := owner.Request{Verb: verb, States: []fsguard.State{fsguard.Pending}}
	req.Selection.Paths = paths
	if _, err := owner.Do(r.t.Context(), r.session(), req); err != nil {
		r.t.Fatal(err)
	}
}

const discarded = "The owner discarded your changes to these paths: "

func TestTheAgentLearnsOnceWhatTheOwnerDid(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Commit: daemon.CommitReview}, nil)
	const exec = `{"type":"shell.exec","cmd":"true"}`
	r.ok(`{"type":"shell.exec","cmd":"mkdir dist; touch a b c d e dist/{1..300}"}`)

	r.asOwner(owner.Discard, "a")
	r.asOwner(owner.Discard, "b", "dist")
	equal(t, "a notice that clients drop", r.ok(`{"type":"fs.stat","path":"c"}`).Notice, "")
	equal(t, "the next command's notice", r.ok(exec).Notice, discarded+"a, b, 300 paths in dist/.")
	equal(t, "the notice after that", r.ok(exec).Notice, "")

	r.asOwner(owner.Discard, "c")
	missing := r.send(t.Context(), `{"type":"fs.read","path":"c","news":true}`)
	equal(t, "the notice of a failed read that asks", missing.Notice, discarded+"c.")

	r.asOwner(owner.Apply, "d")
	r.asOwner(owner.Undo)
	r.Close()
	r.asOwner(owner.Discard, "e")
	r.restart()
	want := "The owner undid changes to these paths: d. " + discarded + "e."
	equal(t, "the notice after a restart", r.ok(`{"type":"fs.write","path":"f","content":"x"}`).Notice, want)
	r.restart()
	equal(t, "the notice after another", r.ok(exec).Notice, "")
}

func TestAReaderLearnsThatTheOwnerStoppedItsProcess(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	proc := r.ok(`{"type":"proc.start","cmd":"sleep 600","restart":true}`).Proc
	read := r.begin(`{"type":"proc.read","proc":"` + proc + `","wait":300}`)
	if err := r.StopProcess(proc); err != nil {
		t.Fatal(err)
	}
	if res := <-read; !res.EOF || !strings.Contains(res.Notice, "The owner stopped") {
		t.Errorf("the read gave %+v", res)
	}
}

func TestTheAgentLearnsHowAnApplyWentButNotOfTheOwnersOwnCopies(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Commit: daemon.CommitReview}, map[string]string{"b": "old\n"})
	r.ok(`{"type":"shell.exec","cmd":"echo agent > b"}`)
	r.save("b", "owner\n")
	changes, err := r.Workspace().Owner().Changes()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.Overwrite(changes); err != nil {
		t.Fatal(err)
	}
	const exec = `{"type":"shell.exec","cmd":"true"}`
	if notice := r.ok(exec).Notice; !strings.Contains(notice, "This version replaced theirs") {
		t.Errorf("after the apply the agent is told %q", notice)
	}
	copies, err := r.Workspace().Owner().Changes()
	if err != nil || len(copies) == 0 {
		t.Fatalf("the conflict copies are %v: %v", copies, err)
	}
	if err := r.Discard(copies); err != nil {
		t.Fatal(err)
	}
	equal(t, "the notice of a discarded conflict copy", r.ok(exec).Notice, "")
}
