//go:build linux

package processes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// shellName stands for a shell where a process has its command.
const shellName = "(an open shell)"

func (f *Family) registerShells(handlers family.Handlers) {
	handlers[protocol.OpShellOpen] = family.Handler{Run: f.sandbox.With(f.openShell), Describe: describeShell}
	handlers[protocol.OpShellClose] = family.Handler{Run: f.closeShell, WithoutFolder: true}
}

func (f *Family) openShell(ctx context.Context, c *family.Call, box *runtime.Sandbox) error {
	opened, err := box.OpenShell(ctx, c.Cwd, c.Env)
	if err != nil {
		return err
	}
	c.Result.Shell = f.shells.add(&shell{Shell: opened, opened: time.Now()})
	return nil
}

func (f *Family) closeShell(_ context.Context, c *family.Call) error {
	shell, err := f.shells.find(c.Shell)
	if err != nil {
		return err
	}
	return f.endShell(c.Shell, shell)
}

func (f *Family) endShell(handle string, shell *shell) error {
	f.shells.forget(handle)
	return shell.Close()
}

// shell is a stateful shell.
type shell struct {
	*runtime.Shell
	opened time.Time
}

// shells maps handles to stateful shells. Those that have ended go when the next is added.
type shells struct {
	mu   sync.Mutex
	open map[string]*shell
}

func (s *shells) add(added *shell) (handle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[string]*shell{}
	}
	maps.DeleteFunc(s.open, func(_ string, other *shell) bool { return ended(other) })
	handle = family.NewHandle("sh")
	s.open[handle] = added
	return handle
}

func (s *shells) find(handle string) (*shell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shell := s.open[handle]
	if shell == nil || ended(shell) {
		return nil, protocol.Errorf(protocol.NotFound,
			"the shell %q has ended, was closed when idle, or never existed; open another with shell.open", handle)
	}
	return shell, nil
}

func (s *shells) list() (described []protocol.Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for handle, shell := range s.open {
		if !ended(shell) {
			process := protocol.Process{Proc: handle, Cmd: shellName, Started: shell.opened, Running: true}
			described = append(described, process)
		}
	}
	slices.SortFunc(described, func(a, b protocol.Process) int { return a.Started.Compare(b.Started) })
	return described
}

func (s *shells) forget(handle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, handle)
}

// forgetAll follows the end of every shell.
func (s *shells) forgetAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.open)
}

func ended(shell *shell) bool {
	select {
	case <-shell.Done():
		return true
	default:
		return false
	}
}
