//go:build linux

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestTheTerminalAndTheLogTellTheTruth(t *testing.T) {
	m := newMachine(t)
	var screen server
	up := m.cmd(m.towline, "up", "--approve", "commands")
	up.Stdout = &screen
	must(t, up.Start())
	t.Cleanup(func() {
		_ = up.Process.Kill()
		_ = up.Wait()
	})
	await := func(text string, times int) {
		t.Helper()
		testenv.Eventually(t, "the terminal shows "+text, func() bool {
			return strings.Count(screen.output(), text) >= times
		})
	}
	asked := 0
	answer := func(verb string) {
		t.Helper()
		asked++
		await("waits for you", asked)
		id := strings.Fields(m.run(m.towline, "approve"))[1]
		m.run(m.towline, verb, strings.TrimSuffix(id, ":"))
	}
	await("Ctrl-C stops", 1)
	m.run(m.towline, "revoke")
	await("export TOWLINE_PAIRING="+m.shown("pairing"), 1)
	m.env = append(m.env, "TOWLINE_PAIRING="+m.shown("pairing"))

	denied := m.inBackground("make", "deploy")
	answer("deny")
	denied()

	m.run(m.towline, "pause")
	// A job is named when it is first found, so the command waits until it has become sleep.
	m.inBackground("sh", "-c", "sleep 601 & until grep -q sleep /proc/$!/comm; do :; done")
	await("paused until towline resume", 1)
	answer("approve")
	m.run(m.towline, "resume")
	await("left running: sleep", 1)

	m.inBackground("sleep", "602")
	answer("approve")
	must(t, up.Process.Signal(syscall.SIGKILL))
	_ = up.Wait()
	m.up().stop(syscall.SIGINT)

	log := m.run(m.towline, "log")
	contains(t, log, "sleep 602  interrupted", "interrupted in the background: sh -c", "towline stopped")
	if strings.Contains(screen.output()+log, "proc.read") {
		t.Errorf("a poll is shown:\n%s\n%s", screen.output(), log)
	}
}
