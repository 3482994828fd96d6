//go:build linux

package runtime

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/helper"
)

// Leftover is what a command left running when it ended, as with &.
type Leftover struct {
	// Mark is the command's, as in [Command.OnStart]. Marks start over in a sandbox that replaces a dead one.
	Mark uint64
	// Programs are the first few names of its processes. The agent chooses them.
	Programs []string

	sandbox *Sandbox
	box     *instance
	shell   int
}

// Leftovers lists the live processes that are no part of a running command, a shell or a [Process].
func (s *Sandbox) Leftovers() []Leftover {
	box := s.current.Load()
	found, _ := box.helper.Leftovers() // a dead sandbox has none
	var all []Leftover
	for _, l := range found {
		all = append(all, Leftover{Mark: uint64(l.Tag), Programs: l.Programs, sandbox: s, box: box, shell: l.Shell})
	}
	return all
}

// Signal sends a signal, named as for [Process.Signal], to all of its processes.
func (l Leftover) Signal(name string) error {
	signal, err := l.sandbox.signalNamed(name)
	if err != nil {
		return err
	}
	return l.sandbox.unlessGone(l.box.helper.Kill(signal, l.shell, helper.Tag(l.Mark)))
}

// signalNamed returns a signal that may be sent now.
func (s *Sandbox) signalNamed(name string) (unix.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, fmt.Errorf("%w: %.40q is not a signal; try TERM, INT, HUP or KILL", ErrInvalid, name)
	}
	if signal == unix.SIGCONT && s.paused() {
		return 0, fmt.Errorf("%w: it is paused", ErrBusy)
	}
	return signal, nil
}
