//go:build linux

package processes

import (
	"context"
	"maps"
	"sync"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func (f *Family) registerShells(handlers family.Handlers) {
	handlers[protocol.OpShellOpen] = family.Handler{Run: f.sandbox.With(f.openShell), Describe: describeShell}
	handlers[protocol.OpShellClose] = family.Handler{Run: f.closeShell, WithoutFolder: true}
}

func (f *Family) openShell(ctx context.Context, c *family.Call, box *runtime.Sandbox) error {
	shell, err := box.OpenShell(ctx, c.Cwd, c.Env)
	if err != nil {
		return err
	}
	c.Result.Shell = f.shells.add(shell)
	return nil
}

func (f *Family) closeShell(_ context.Context, c *family.Call) error {
	shell, err := f.shells.find(c.Shell)
	if err != nil {
		return err
	}
	f.shells.forget(c.Shell)
	return shell.Close()
}

// shells maps handles to stateful shells. Those that have ended go when the next is added.
type shells struct {
	mu   sync.Mutex
	open map[string]*runtime.Shell
}

func (s *shells) add(shell *runtime.Shell) (handle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[string]*runtime.Shell{}
	}
	maps.DeleteFunc(s.open, func(_ string, other *runtime.Shell) bool { return ended(other) })
	handle = family.NewHandle("sh")
	s.open[handle] = shell
	return handle
}

func (s *shells) find(handle string) (*runtime.Shell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shell := s.open[handle]
	if shell == nil || ended(shell) {
		return nil, protocol.Errorf(protocol.NotFound,
			"the shell %q has ended, was closed when idle, or never existed; open another with shell.open", handle)
	}
	return shell, nil
}

func (s *shells) forget(handle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, handle)
}

func (s *shells) forgetAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.open)
}

func ended(shell *runtime.Shell) bool {
	select {
	case <-shell.Done():
		return true
	default:
		return false
	}
}
