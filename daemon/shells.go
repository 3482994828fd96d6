//go:build linux

package daemon

import (
	"context"
	"sync"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// shells maps handles to the stateful shells that are open.
type shells struct{ open sync.Map }

func (s *shells) find(handle string) (*runtime.Shell, error) {
	if shell, ok := s.open.Load(handle); ok {
		return shell.(*runtime.Shell), nil
	}
	return nil, protocol.Errorf(protocol.NotFound, "the shell %q has ended, was closed when idle, or never existed; open another with shell.open", handle)
}

func (s *shells) closeAll() {
	for _, shell := range s.open.Range {
		shell.(*runtime.Shell).Close()
	}
}

func (d *Daemon) openShell(ctx context.Context, c *call) error {
	sandbox, err := d.sandboxFor(ctx)
	if err != nil {
		return err
	}
	defer d.noticeRestart(c, sandbox)
	shell, err := sandbox.OpenShell(ctx, c.Cwd, c.Env)
	if err != nil {
		return err
	}
	handle := newHandle("sh")
	d.shells.open.Store(handle, shell)
	d.background.Go(func() {
		<-shell.Done()
		d.shells.open.Delete(handle)
	})
	c.result.Shell = handle
	return nil
}

func (d *Daemon) closeShell(_ context.Context, c *call) error {
	shell, err := d.shells.find(c.Shell)
	if err != nil {
		return err
	}
	d.shells.open.Delete(c.Shell)
	return shell.Close()
}
