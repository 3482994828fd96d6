//go:build linux

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/guard"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// An instance is one life of a sandbox, from its launch until its helper is gone.
type instance struct {
	machine backend.Machine
	helper  *helper.Client
	guard   guard.Guard
	echoer  *echoer
	shell   string
	// imageEnv holds the variables of Docker's image, and proxyAddress is on the sandbox's loopback.
	imageEnv     []string
	proxyAddress string

	// Sandbox.life guards these three.
	env environment
	// ownPorts holds the listeners that lead out of the sandbox, by port.
	ownPorts map[int]net.Listener
	// latestTag marks the command that started last.
	latestTag helper.Tag

	// lastUntrusting is what latestTag was when the first secret came.
	lastUntrusting atomic.Uint64
	// trusting has the helper.Tag of each running process with ProcessConfig.TrustsProxy.
	trusting sync.Map
	// hostWaiters maps the helper.Tag of each running command to its Command.OnHostWait.
	hostWaiters sync.Map

	// alive ends when the helper is gone.
	alive context.Context
	// stopped is closed once nothing is left of the sandbox. cause is set by then.
	stopped chan struct{}
	cause   error
}

// launch builds a sandbox, and returns once it can run commands.
func (s *Sandbox) launch(ctx context.Context) (*instance, error) {
	stopServing := func() {}
	serve := func(device int) error {
		stop, err := s.config.ServeMount(device)
		if err != nil {
			return fmt.Errorf("serve the workspace: %w", err)
		}
		stopServing = stop
		return nil
	}
	machine, err := s.config.backend().Launch(ctx, s.config.settings(), func() (*backend.Plan, error) {
		return s.backendPlan(serve)
	})
	if err != nil {
		stopServing()
		return nil, err
	}

	alive, end := context.WithCancel(context.Background())
	box := &instance{
		machine: machine,
		helper:  helper.NewClient(machine.Conn(), s.guard),
		guard:   s.guard,
		alive:   alive,
		stopped: make(chan struct{}),
	}
	var warming sync.WaitGroup
	warming.Go(func() { box.guarded(func() { s.warm(box) }) })
	go func() {
		defer close(box.stopped)
		<-box.helper.Done()
		end()
		box.cause = s.guard.Run(machine.Stop)
		warming.Wait()
		s.guard.Do(stopServing, func() {}) // the sandbox has ended, so nothing is left to abandon
	}()

	stopWatching := context.AfterFunc(ctx, box.helper.Close)
	defer stopWatching()
	if err := s.furnish(box); err != nil {
		box.close()
		if errors.Is(err, helper.ErrGone) {
			return nil, cmp.Or(ctx.Err(), box.cause, err)
		}
		return nil, err
	}
	s.startEchoes(box)
	return box, nil
}

// furnish learns what the sandbox offers, and opens the ways out of it.
func (s *Sandbox) furnish(box *instance) (err error) {
	box.shell, box.imageEnv, err = box.helper.Hello(s.limited())
	if err != nil {
		return err
	}
	if err := s.network.connect(box); err != nil {
		return err
	}
	box.env = s.environment(box)
	return nil
}

func (box *instance) close() {
	box.helper.Close()
	<-box.stopped
}

func (box *instance) dead() bool { return closed(box.helper.Done()) }

// using runs work and closes resource afterwards, or as soon as the sandbox dies.
func (box *instance) using(resource io.Closer, work func()) {
	defer resource.Close()
	stopWatching := context.AfterFunc(box.alive, func() { resource.Close() })
	defer stopWatching()
	box.guarded(work)
}

// guarded runs a goroutine's work. A panic ends the sandbox, which frees every call that
// waits for the work, and the next call builds a new one.
func (box *instance) guarded(work func()) { box.guard.Do(work, box.helper.Close) }
