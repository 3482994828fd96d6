//go:build linux

package e2e

import (
	"io"
	"testing"

	"github.com/creack/pty"
)

func TestReviewUsesColourAndThePagerOnlyOnATerminal(t *testing.T) {
	m := newMachine(t)
	m.run(m.towline, "exec", "--local", ".", "--", "sh", "-c", "echo hello > a")
	onTerminal := func() string {
		cmd := m.cmd(m.towline, "review")
		terminal, err := pty.Start(cmd)
		must(t, err)
		defer terminal.Close()
		shown, _ := io.ReadAll(terminal) // a terminal ends with EIO
		must(t, cmd.Wait())
		return string(shown)
	}
	m.env = append(m.env, "TERM=xterm", "NO_COLOR=", "PAGER=sed s/^/paged:/")
	contains(t, onTerminal(), "paged:\x1b[32m+hello")
	contains(t, m.run(m.towline, "review"), "\n+hello\n")

	m.env = append(m.env, "PAGER=no-such-pager")
	contains(t, onTerminal(), "\n\x1b[32m+hello")
}
