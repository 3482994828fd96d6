//go:build linux

package processes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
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
	defer shell.setAsideSuspended()
	return shell.Close()
}

// shell is a stateful shell, and the work of its last command if that was stopped. The
// work lands with the shell's next command, or is set aside when the shell ends.
type shell struct {
	*runtime.Shell
	opened time.Time

	mu        sync.Mutex
	suspended *fsguard.Command
	// watching starts the one goroutine that waits for the shell's end.
	watching sync.Once
}

func (sh *shell) suspend(changes *fsguard.Command) fsguard.Outcome {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.resumeLocked(changes)
	outcome := changes.Suspend()
	sh.suspended = changes
	sh.watching.Do(func() {
		go func() {
			<-sh.Done()
			sh.setAsideSuspended()
		}()
	})
	return outcome
}

// resume gives any suspended work to a command that has run in the shell.
func (sh *shell) resume(changes *fsguard.Command) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.resumeLocked(changes)
}

func (sh *shell) resumeLocked(changes *fsguard.Command) {
	if sh.suspended != nil {
		changes.Resume(sh.suspended)
		sh.suspended = nil
	}
}

// setAsideSuspended follows the shell's end.
func (sh *shell) setAsideSuspended() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.suspended != nil {
		_, _ = sh.suspended.SetAside(stoppedReason) // the workspace tells the owner
		sh.suspended = nil
	}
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
	for _, shell := range s.open {
		shell.setAsideSuspended()
	}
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
