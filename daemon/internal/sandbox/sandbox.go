//go:build linux

// Package sandbox holds a session's sandbox for the families that use it, and
// starts it when the first of them needs it.
package sandbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Lazy is a sandbox that may not have started yet. It is safe for concurrent use.
type Lazy struct {
	// Gate says whether it must start frozen.
	Gate *clock.Gate
	// Warn gets what the owner should know of a sandbox that has started.
	Warn func(note string)
	// Replaced hears that a sandbox was closed, to make room for one with other settings.
	Replaced func()

	// starting guards the next two fields, and changes to the two after them.
	starting sync.Mutex
	wanted   runtime.Config
	// failed means that no sandbox could be started with wanted.
	failed  bool
	current atomic.Pointer[runtime.Sandbox]
	built   atomic.Pointer[built]

	// using guards users, and is taken after starting.
	using sync.Mutex
	users int
	// restartsTold counts the replacements that the agent has heard of.
	restartsTold atomic.Int64
}

// Current returns the sandbox, or nil if it has not started.
func (l *Lazy) Current() *runtime.Sandbox { return l.current.Load() }

// Active reports whether any process is alive in the sandbox.
func (l *Lazy) Active() bool {
	box := l.Current()
	return box != nil && box.Active()
}

// IfStarted calls do with the sandbox, if there is one. It waits for one that is starting.
func (l *Lazy) IfStarted(do func(*runtime.Sandbox) error) error {
	l.starting.Lock()
	defer l.starting.Unlock()
	box := l.Current()
	if box == nil {
		return nil
	}
	return do(box)
}

// KillAll ends every process in the sandbox, however it was started.
func (l *Lazy) KillAll() error {
	err := l.IfStarted((*runtime.Sandbox).KillAll)
	if errors.Is(err, runtime.ErrClosed) {
		return nil
	}
	return err
}

// Close ends the sandbox.
func (l *Lazy) Close() error { return l.IfStarted((*runtime.Sandbox).Close) }

// Start returns the sandbox, starting it if need be.
func (l *Lazy) Start(ctx context.Context) (*runtime.Sandbox, error) {
	if box := l.Current(); box != nil {
		return box, nil
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	if box := l.Current(); box != nil {
		return box, nil
	}
	return l.startLocked(ctx, l.wanted)
}

func (l *Lazy) startLocked(ctx context.Context, config runtime.Config) (*runtime.Sandbox, error) {
	box, err := runtime.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	l.built.Store(&built{config: config})
	l.current.Store(box)
	for _, note := range box.Notes() {
		l.Warn(note)
	}
	// A pause that came before this found nothing to freeze.
	if l.Gate.Paused() {
		return box, box.Pause()
	}
	return box, nil
}

// A Run is a handler that needs the sandbox.
type Run func(context.Context, *family.Call, *runtime.Sandbox) error

// With returns a handler that starts the sandbox for run. It tells the agent,
// once, if the sandbox has died and been replaced.
func (l *Lazy) With(run Run) func(context.Context, *family.Call) error {
	return func(ctx context.Context, c *family.Call) error {
		done := l.use()
		defer done()
		box, err := l.Start(ctx)
		if err != nil && ctx.Err() == nil {
			return protocol.Errorf(protocol.Unavailable,
				"the sandbox cannot start, so nothing ran; the owner must fix this: %v", err)
		}
		if err != nil {
			return err
		}
		err = run(ctx, c, box)
		restarts := int64(box.Restarts())
		told := l.restartsTold.Swap(restarts)
		if told < restarts {
			c.Notice("The sandbox died and was replaced: its shells and background processes are gone, " +
				"and its files are as they were.")
		}
		return err
	}
}
