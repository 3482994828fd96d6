//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// localAgent is a running `call --local`.
type localAgent struct {
	t       *testing.T
	cmd     *exec.Cmd
	in      io.WriteCloser
	results *bufio.Reader
	stderr  server
}

func (m *machine) localAgent(options ...string) *localAgent {
	m.t.Helper()
	a := &localAgent{t: m.t, cmd: m.cmd(m.towline, append([]string{"call", "--local", "."}, options...)...)}
	a.cmd.Stderr = &a.stderr
	a.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	a.in, _ = a.cmd.StdinPipe()
	out, _ := a.cmd.StdoutPipe()
	a.results = bufio.NewReader(out)
	must(m.t, a.cmd.Start())
	m.t.Cleanup(func() { _ = a.leave() })
	return a
}

func (a *localAgent) leave() error {
	a.in.Close()
	return a.cmd.Wait()
}

func (a *localAgent) send(req protocol.Request) (result protocol.Result) {
	a.t.Helper()
	must(a.t, json.NewEncoder(a.in).Encode(req))
	line, err := a.results.ReadBytes('\n')
	if err != nil {
		a.t.Fatalf("no result: %v\n%s", err, a.stderr.output())
	}
	must(a.t, result.UnmarshalJSON(line))
	return result
}

// run returns a command's output, or else the failure's message.
func (a *localAgent) run(script string) string {
	a.t.Helper()
	result := a.send(protocol.Request{Type: protocol.OpExec, Cmd: script})
	return string(result.Stdout) + result.Message
}

// runUntil allows for a request that is sent just as the session ends, and for a process that is still starting.
func (a *localAgent) runUntil(script, want string) {
	a.t.Helper()
	testenv.Eventually(a.t, script+" gives "+want, func() bool { return strings.Contains(a.run(script), want) })
}

func (m *machine) fails(args ...string) string {
	m.t.Helper()
	out, err := m.cmd(m.towline, args...).CombinedOutput()
	if err == nil {
		m.t.Fatalf("%v did not fail:\n%s", args, out)
	}
	return string(out)
}

func TestLocalAgentsShareASessionThatLastsAsLongAsAnyOfThem(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	// These two race to start it.
	first, second := m.localAgent(), m.localAgent()
	first.run("true")
	second.run("true")
	third := m.localAgent()
	started := third.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "exec sleep 987"})
	must(t, started.Err())

	for _, starter := range []*localAgent{first, second} {
		must(t, syscall.Kill(-starter.cmd.Process.Pid, syscall.SIGKILL))
		_ = starter.leave()
	}
	third.runUntil("cat /proc/[0-9]*/cmdline", "sleep\x00987")
	contains(t, m.run(m.towline, "ls"), "running")
	must(t, third.leave())
	contains(t, m.run(m.towline, "ls"), "stopped")
}

func TestALocalAgentBesideUp(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	must(t, os.WriteFile(filepath.Join(m.folder, "private"), nil, 0o644))
	up := func(options ...string) *server {
		return m.serve(m.cmd(m.towline, append([]string{"up", "--rule", "none:private"}, options...)...))
	}
	daemon := up("--env", "GIVEN=by-up")
	agent := m.localAgent()
	contains(t, agent.run("echo $GIVEN"), "by-up")
	testenv.Eventually(t, "it is warned", func() bool { return strings.Contains(agent.stderr.output(), "--env GIVEN") })
	contains(t, agent.send(protocol.Request{Type: protocol.OpUnpair}).Message, "no pairing")

	// What it asks for itself is never given up.
	for _, asked := range []string{"--preset=read-only", "--rule=none:*.md", "--write=web", "--commit=review"} {
		contains(t, m.fails("exec", "--local", ".", asked, "touch", "looser"), "looser than this command asks")
	}
	m.run(m.towline, "exec", "--local", ".", "--rule", "none:private", "true")

	// The owner's shell needs no pairing, and from inside the sandbox neither socket can be found.
	state := filepath.Join(filepath.Dir(m.folder), "state")
	const search = ` -name '*.sock' 2>/dev/null | wc -l`
	contains(t, m.run("sh", "-c", "find "+state+search), "2")
	shell := m.cmd(m.towline, "shell")
	shell.Stdin = strings.NewReader("echo $GIVEN $(find " + state + " ~" + search + ")\n")
	out, err := shell.CombinedOutput()
	must(t, err)
	contains(t, string(out), "by-up 0")

	// What the owner did is for the agent to hear, not for the owner's shell.
	agent.run("touch undone")
	m.run(m.towline, "undo")
	m.run(m.towline, "shell")
	contains(t, agent.send(protocol.Request{Type: protocol.OpExec, Cmd: "true"}).Notice, "undone")

	// It outlives up, and gains no file by that.
	daemon.stop(syscall.SIGINT)
	agent.runUntil("echo [$GIVEN] $(ls)", "[]\n")
	if got := agent.run("ls"); got != "" {
		t.Errorf("it sees %q", got)
	}

	// After stop it starts nothing, and joins the next daemon.
	m.run(m.towline, "stop")
	agent.runUntil("true", "is not being shared")
	contains(t, m.fails("forward", "3000"), "is not being shared")
	up("--env", "GIVEN=again")
	contains(t, agent.run("echo $GIVEN"), "again")

	m.run(m.towline, "revoke")
	agent.runUntil("true", "did not run: the owner revoked")
}

func TestUpTakesOverALocalSessionOnceItIsIdle(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	agent := m.localAgent()
	started := agent.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "sleep 987"})
	contains(t, m.fails("up"), `running "sleep 987" in the background`, "towline stop")
	agent.runUntil("cat /proc/[0-9]*/cmdline", "sleep\x00987")

	agent.send(protocol.Request{Type: protocol.OpProcSignal, Proc: started.Proc})
	testenv.Eventually(t, "it has ended", func() bool {
		return !agent.send(protocol.Request{Type: protocol.OpProcList}).Procs[0].Running
	})
	daemon := m.serve(m.cmd(m.towline, "up", "--env", "GIVEN=by-up"))
	agent.runUntil("echo $GIVEN", "by-up")
	contains(t, m.fails("up"), "already")

	daemon.stop(syscall.SIGINT)
	agent.runUntil("echo [$GIVEN]", "[]\n")
}

func TestALocalAgentDoesNotOutliveItsApprovals(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	daemon := m.serve(m.cmd(m.towline, "up", "--approve", "commands"))
	agent := m.localAgent()
	joined := agent.send(protocol.Request{Type: protocol.OpHello})
	must(t, joined.Err())
	daemon.stop(syscall.SIGINT)
	agent.runUntil("touch unapproved", "is not being shared")
}

func TestAMintedPairingShowsItsLabelAndServesOneFolder(t *testing.T) {
	t.Parallel()
	first, second := newMachine(t), newMachine(t)
	relay := first.serve(first.cmd(first.towline, "relay", "--listen", "127.0.0.1:0"))
	minted := first.run(first.towline, "pair", "--url", relay.URL, "--key", relay.Key, "--label", "Acme\u202e Coder")
	up := func(m *machine) *exec.Cmd {
		cmd := m.cmd(m.towline, "up", "--pair")
		cmd.Stdin = strings.NewReader(minted)
		return cmd
	}
	first.serve(up(first))
	contains(t, first.run(first.towline, "status"), `calls itself "Acme\u{202e} Coder" (its own claim`)

	// On a busy machine the first may answer only after the second has started.
	refused, err := startServer(up(second))
	const told = "another folder is already shared with this pairing"
	if err != nil {
		contains(t, err.Error(), told)
	} else {
		defer refused.stop(syscall.SIGINT)
		testenv.Eventually(t, "the second is told", func() bool { return strings.Contains(refused.output(), told) })
	}
	second.env = append(second.env, "TOWLINE_PAIRING="+minted)
	contains(t, second.run(second.towline, "exec", "pwd"), first.folder)
}
