//go:build linux

package daemon_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// execLine returns a shell.exec. More holds further members, in JSON.
func execLine(script string, more ...string) string {
	quoted, _ := json.Marshal(script)
	return "{" + strings.Join(append(more, `"type":"shell.exec"`, `"cmd":`+string(quoted)), ",") + "}"
}

// pausedCommand is a command that has run the first part of its script.
type pausedCommand struct {
	r       *rig
	name    string
	request int64
	result  <-chan *protocol.Result
}

func (r *rig) runUntilPaused(name, first, rest string, more ...string) pausedCommand {
	r.t.Helper()
	script := fmt.Sprintf("{ %s; }; echo paused %s; until [ -e /tmp/%[2]s ]; do sleep 0.05; done; %s", first, name, rest)
	result := r.begin(execLine(script, more...))
	return pausedCommand{r, name, r.awaitOutput("paused " + name), result}
}

func (c pausedCommand) finish() *protocol.Result {
	c.r.ok(execLine("touch /tmp/" + c.name))
	return <-c.result
}

func (c pausedCommand) stop() *protocol.Result {
	must(c.r.t, c.r.Stop(c.request))
	return <-c.result
}

func wantChanges(t *testing.T, res *protocol.Result, want string) {
	t.Helper()
	equal(t, "the changes", fmt.Sprint(res.Changes, " ", res.Changed), want)
}

func (r *rig) awaitFile(name, want string) {
	r.t.Helper()
	testenv.Eventually(r.t, "the folder has "+name, func() bool {
		got, _ := os.ReadFile(filepath.Join(r.config.Folder, name))
		return string(got) == want
	})
}

func (r *rig) wantWaiting(want string) {
	r.t.Helper()
	equal(r.t, "what waits", fmt.Sprint(r.ok(`{"type":"changes.list"}`).Pending), want)
}

func TestAnotherCommandLandsNoHalf(t *testing.T) {
	onBothRuntimes(t, map[string]string{"data": "whole\n"}, func(t *testing.T, r *rig) {
		idle := r.runUntilPaused("idle", "true", "true")
		slow := r.runUntilPaused("slow", "echo half > data", "echo rest >> data")
		wantChanges(t, r.ok(execLine("echo x > other")), "committed [other]")
		wantChanges(t, r.ok(execLine("ls")), " []")
		wantChanges(t, slow.stop(), "set_aside [data]")
		wantChanges(t, idle.finish(), " []")
		r.wantFile("data", "whole\n")
		r.wantFile("other", "x\n")
	})
}

func TestUndoOfATaskTakesOnlyItsOwn(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	a := r.runUntilPaused("a", "echo a > a", "true", `"task":"A"`)
	r.ok(execLine("echo b > b", `"task":"B"`))
	a.finish()
	r.ok(`{"type":"changes.undo","task":"B"}`)
	r.wantFile("a", "a\n")
	r.wantFile("b", absent)
}

func TestEachOfManyParallelCommandsReportsItsOwnChange(t *testing.T) {
	const commands = 150
	r := start(t, daemon.Config{Sandbox: runtime.Config{MaxRunning: commands}}, nil)
	var results []<-chan *protocol.Result
	for i := range commands {
		results = append(results, r.begin(execLine(fmt.Sprintf("mkdir -p out; echo > out/%d", i))))
	}
	for i, result := range results {
		wantChanges(t, <-result, fmt.Sprintf("committed [out/%d]", i))
	}
	r.wantWaiting("[]")
}

func TestBackgroundWorkLandsPathByPathUnderItsOwnName(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	r.ok(`{"type":"proc.start","cmd":"while :; do echo tick; sleep 0.05; done >> dev.log"}`)
	r.ok(`{"type":"proc.start","task":"built","cmd":"echo done > result"}`)
	wantChanges(t, r.ok(execLine("(until [ -e /tmp/go ]; do sleep 0.05; done; echo late > job) &", `"task":"left"`)), " []")
	running := r.runUntilPaused("running", "touch /tmp/go", "true")
	r.awaitFile("result", "done\n")
	r.awaitFile("job", "late\n")
	wantChanges(t, running.finish(), " []")

	for task, file := range map[string]string{"built": "result", "left": "job"} {
		equal(t, "undone", fmt.Sprint(r.ok(`{"type":"changes.undo","task":"`+task+`"}`).Changed), "["+file+"]")
	}
}

func TestAStoppedCommandLandsNothingBesideABackgroundWriter(t *testing.T) {
	for name, stop := range map[string]func(pausedCommand){
		"canceled":      func(c pausedCommand) { c.stop() },
		"daemon closed": func(c pausedCommand) { c.r.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, daemon.Config{}, map[string]string{"README": "whole\n"})
			r.ok(`{"type":"proc.start","cmd":"while :; do echo y >> log; sleep 0.05; done"}`)
			stop(r.runUntilPaused("slow", "echo partial > README; until [ -s log ]; do sleep 0.05; done", "true"))
			r.restart()
			r.ok(execLine("echo > next"))
			r.wantFile("README", "whole\n")
			r.wantWaiting("[{README modified set_aside}]")
		})
	}
}

func TestASaveSurvivesAnotherReader(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"s": "0\n"})
	formatter := r.runUntilPaused("formatter", "x=$(cat s)", `echo "$x formatted" > s`)
	time.Sleep(30 * time.Millisecond) // the tick by which a file's time may lag the command's start
	r.save("s", "0\nOWNER\n")
	equal(t, "what another reads", string(r.ok(execLine("cat s")).Stdout), "0\nOWNER\n")
	equal(t, "conflicts", fmt.Sprint(formatter.finish().Conflicts), "[s]")
}

func TestEachCommandOfAShellIsAnAuthor(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	in := `"shell":"` + r.ok(`{"type":"shell.open"}`).Shell + `"`
	job := "(until [ -e /tmp/go ]; do sleep 0.05; done; echo > job; touch /tmp/done) & echo > one"
	wantChanges(t, r.ok(execLine(job, in)), "committed [one]")
	second := "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.05; done; echo > two"
	wantChanges(t, r.ok(execLine(second, in)), "committed [two]")
	r.awaitFile("job", "\n")
}

func TestWorkThatIsStoppedInAShellIsSetAside(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"f": "whole\n"})
	in := `"shell":"` + r.ok(`{"type":"shell.open"}`).Shell + `"`
	stopped := r.runUntilPaused("first", "name=g; echo half > f", "true", in).stop()
	wantChanges(t, stopped, "set_aside [f]")
	equal(t, "told of the shell", strings.Contains(stopped.Notice, "The shell is still open"), true)
	wantChanges(t, r.ok(execLine("cp f $name", in)), "committed [g]")
	r.wantFile("f", "whole\n")
	r.wantFile("g", "whole\n")
	r.wantWaiting("[{f modified set_aside}]")
}

func TestTwoSessionsAppendToOneFile(t *testing.T) {
	first := start(t, daemon.Config{}, map[string]string{"log": "start\n"})
	second := &rig{t: t, config: first.config}
	second.config.Name, second.config.OnEvent = "second", nil
	second.restart()
	t.Cleanup(func() { must(t, second.Close()) })
	for round := range 100 {
		one := first.begin(execLine(fmt.Sprintf("echo first %d >> log", round)))
		two := second.begin(execLine(fmt.Sprintf("echo second %d >> log", round)))
		for _, result := range []<-chan *protocol.Result{one, two} {
			res := <-result
			if res.Changes != protocol.Committed || len(res.Stderr) > 0 || len(res.Conflicts) > 0 {
				t.Fatalf("round %d: the changes are %q: %s%s%s", round, res.Changes, res.Stderr, res.Message, res.Notice)
			}
		}
	}
	log, err := os.ReadFile(filepath.Join(first.config.Folder, "log"))
	must(t, err)
	equal(t, "lines in the file", strings.Count(string(log), "\n"), 201)
}

func TestOnlyAnAppendIsMergedWithTheOwnersNewLines(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"appended": "0\n", "rewritten": "0\n"})
	agent := r.runUntilPaused("agent", `echo agent | tee -a appended >> new; printf '0\nagent\n' > rewritten`, "true")
	r.save("appended", "0\nowner\n")
	r.save("new", "owner\n")
	r.save("rewritten", "0\nowner\n")
	equal(t, "conflicts", fmt.Sprint(agent.finish().Conflicts), "[rewritten]")
	r.wantFile("appended", "0\nowner\nagent\n")
	r.wantFile("new", "owner\nagent\n")
}
