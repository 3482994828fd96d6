//go:build linux

package e2e

import "testing"

func TestReviewUsesThePagerOnlyOnATerminal(t *testing.T) {
	m := newMachine(t)
	m.run(m.towline, "exec", "--local", ".", "--", "sh", "-c", "echo hello > a")
	m.env = append(m.env, "PAGER=sed s/^/paged:/")
	m.inTerminal("review").await("paged:+hello")
	contains(t, m.run(m.towline, "review"), "\n+hello\n")

	m.env = append(m.env, "PAGER=no-such-pager")
	m.inTerminal("review").await("\n+hello")
}
