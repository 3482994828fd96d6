//go:build linux

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/towline-dev/towline/runtime/internal/helper"
)

// An instance is one life of a sandbox, from its launch until its helper is gone.
type instance struct {
	machine machine
	helper  *helper.Client
	shell   string
	env     environment
	// ownPorts are the sandbox's ports that lead out of it.
	ownPorts []int

	// alive ends when the helper is gone.
	alive context.Context
	// stopped is closed once nothing is left of the sandbox. cause is set by then.
	stopped chan struct{}
	cause   error
}

// launch builds a sandbox, and returns once it can run commands.
func (s *Sandbox) launch(ctx context.Context) (*instance, error) {
	mounts, err := s.layout()
	if err != nil {
		return nil, err
	}
	stopServing := func() {}
	p := &plan{Config: s.config, mountpoint: s.dirs.mountpoint, shm: s.dirs.shm, mounts: mounts}
	p.serve = func(device int) error {
		stop, err := s.config.ServeMount(device)
		if err != nil {
			return fmt.Errorf("serve the workspace: %w", err)
		}
		stopServing = stop
		return nil
	}
	if p.Pids > 0 {
		p.Pids += helper.Threads + 1 // and bubblewrap
	}
	m, err := s.backend(ctx, p)
	if err != nil {
		stopServing()
		return nil, err
	}

	alive, end := context.WithCancel(context.Background())
	box := &instance{machine: m, helper: helper.NewClient(m.conn()), alive: alive, stopped: make(chan struct{})}
	go func() {
		<-box.helper.Done()
		end()
		box.cause = m.stop()
		stopServing()
		close(box.stopped)
	}()

	defer context.AfterFunc(ctx, box.helper.Close)()
	if err := s.furnish(box); err != nil {
		box.close()
		if errors.Is(err, helper.ErrGone) {
			return nil, cmp.Or(ctx.Err(), box.cause, err)
		}
		return nil, err
	}
	return box, nil
}

// furnish learns what the sandbox offers, and opens the ways out of it.
func (s *Sandbox) furnish(box *instance) (err error) {
	var inherited []string
	if box.shell, inherited, err = box.helper.Hello(s.limited()); err != nil {
		return err
	}
	proxyEnv, err := s.network.connect(box)
	box.env = s.host.environment(box.shell, inherited, proxyEnv)
	return err
}

func (box *instance) close() {
	box.helper.Close()
	<-box.stopped
}

func (box *instance) dead() bool { return closed(box.helper.Done()) }

// using runs work and closes resource afterwards, or as soon as the sandbox dies.
func (box *instance) using(resource io.Closer, work func()) {
	defer resource.Close()
	defer context.AfterFunc(box.alive, func() { resource.Close() })()
	work()
}
