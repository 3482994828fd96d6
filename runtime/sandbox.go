//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/towline-dev/towline/runtime/internal/bwrap"
	"github.com/towline-dev/towline/runtime/internal/guard"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// Init must be the first call in main, and in TestMain. It returns at once, except
// in the copies of the program that Start runs to build and serve a sandbox.
func Init() {
	bwrap.Init()
	helper.Init()
}

// Sandbox runs commands. It is safe for concurrent use. If it dies, calls in flight
// fail with ErrDied, and the next one builds a new sandbox over the same files.
type Sandbox struct {
	config  Config
	guard   guard.Guard
	dirs    stateDirs
	host    host
	network network
	// access is stored under life.
	access atomic.Pointer[access]
	// updating lets one Update run at a time. It is taken before life.
	updating sync.Mutex

	// open ends when Close is called.
	open  context.Context
	close context.CancelFunc
	// running has an element for each running command.
	running  chan struct{}
	restarts atomic.Int64
	shells   atomic.Int64
	// tasks are the goroutines that Close waits for.
	tasks sync.WaitGroup

	// life orders launches, starts, pauses, KillAll and Close. It is taken before mu, and
	// before the lock of a Process.
	life    sync.Mutex
	current atomic.Pointer[instance]
	// resumed is nil unless the sandbox is paused, and is closed by Resume.
	resumed chan struct{}

	// mu guards processes, and keeps tasks from being added once Close has begun.
	mu        sync.Mutex
	processes []*Process
}

// Start builds a sandbox. ctx bounds only that; Close ends it.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{config: config, guard: config.OnPanic, running: make(chan struct{}, config.MaxRunning)}
	s.dirs, err = makeStateDirs(config.StateDir)
	if err != nil {
		return nil, err
	}
	s.network, err = s.openNetwork(ctx)
	if err != nil {
		return nil, err
	}
	box, err := s.firstLaunch(ctx)
	if err != nil {
		s.network.close()
		return nil, err
	}
	s.current.Store(box)
	s.open, s.close = context.WithCancel(context.Background())
	return s, nil
}

func (s *Sandbox) firstLaunch(ctx context.Context) (*instance, error) {
	granted, err := s.grant(s.config, s.network.settings(), false)
	if err != nil {
		return nil, err
	}
	s.access.Store(granted)
	return s.launch(ctx)
}

// Close kills every process in the sandbox and removes its mount. It releases the
// output of background processes, but not what NewOutput returned.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.current.Load().helper.Close() // frees a call that holds the lock
	s.life.Lock()
	s.current.Load().close()
	s.life.Unlock()
	s.network.close()
	s.tasks.Wait()
	for _, p := range s.Processes() {
		p.output.Release()
	}
	return nil
}

// background runs work that Close waits for, and which must end with the sandbox. A
// panic in it makes the sandbox die.
func (s *Sandbox) background(work func()) {
	task := func() {
		s.guard.Do(work, func() { s.current.Load().helper.Close() })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		go task()
		return
	}
	s.tasks.Go(task)
}

// NewOutput returns an Output for one command, which the caller must release. With
// follow, the command waits whenever it is 8 MiB ahead of the furthest cursor given
// to Read, so that a reader misses nothing.
func (s *Sandbox) NewOutput(follow bool) *Output {
	return newOutput(s.dirs.output, commandRing, follow)
}

// Dir returns the workspace's path in the sandbox, where commands start. It is the
// folder's own path, or /workspace if the folder is hosted or lies beneath that.
func (s *Sandbox) Dir() string { return s.config.dir() }

// Restarts counts the sandboxes that were built to replace a dead one. Each started
// without the shells and processes of the last.
func (s *Sandbox) Restarts() int { return int(s.restarts.Load()) }

// Active reports whether any process is alive in the sandbox, or is due to restart.
func (s *Sandbox) Active() bool {
	for _, p := range s.Processes() {
		if p.Status().Running {
			return true
		}
	}
	// A helper that is starting a command waits for the mount's server, which may be
	// the caller. It is then as good as active.
	answer := make(chan bool, 1)
	box := s.current.Load()
	go box.guarded(func() { answer <- box.helper.Active() })
	select {
	case active := <-answer:
		return active
	case <-time.After(5 * time.Second):
		return true
	}
}

// Pause stops every process in the sandbox. Calls that would start or reach one
// wait for Resume, and their contexts keep running.
func (s *Sandbox) Pause() error {
	s.life.Lock()
	defer s.life.Unlock()
	if s.resumed == nil {
		s.resumed = make(chan struct{})
	}
	return s.unlessGone(s.current.Load().helper.Pause())
}

// Resume undoes Pause.
func (s *Sandbox) Resume() error {
	s.life.Lock()
	defer s.life.Unlock()
	if s.resumed != nil {
		close(s.resumed)
		s.resumed = nil
	}
	return s.unlessGone(s.current.Load().helper.Resume())
}

// KillAll kills every process in the sandbox, however it was started, and returns once
// all are gone. Running commands end with SIGKILL, shells end, and background processes
// do not restart. The sandbox stays usable, and paused if it was.
//
// A call that has not yet started its command, such as one that waits for Resume, is not
// affected: cancel its context first. Do not hold a lock that the mount's server needs,
// since a process cannot end while it waits for the server's answer.
func (s *Sandbox) KillAll() error {
	processes, err := s.killAll()
	if err != nil {
		return err
	}
	for _, p := range processes {
		<-p.done
	}
	return nil
}

// killAll returns the background processes that it ended.
func (s *Sandbox) killAll() ([]*Process, error) {
	s.life.Lock()
	defer s.life.Unlock()
	processes := s.Processes()
	for _, p := range processes {
		p.stopRestarting()
	}
	box := s.current.Load()
	err := box.helper.KillAll()
	if errors.Is(err, helper.ErrGone) {
		<-box.stopped // the kernel is ending them with the sandbox
	}
	return processes, s.unlessGone(err)
}

// unlessGone drops an error that only says that there were no processes to act on.
func (s *Sandbox) unlessGone(err error) error {
	if s.open.Err() != nil {
		return ErrClosed
	}
	if errors.Is(err, helper.ErrGone) {
		return nil
	}
	return err
}

// enter calls start with a live sandbox that is not paused, and cannot be until
// start returns. If the sandbox turns out to have died first, it tries a new one.
func (s *Sandbox) enter(ctx context.Context, start func(*instance) error) error {
	retried := false
	for {
		resumed, err := s.tryEnter(ctx, start)
		switch {
		case resumed != nil:
			select {
			case <-resumed:
			case <-ctx.Done():
			case <-s.open.Done():
			}
		case errors.Is(err, helper.ErrNotStarted) && !retried:
			retried = true
		default:
			return s.explain(err)
		}
	}
}

// tryEnter calls start, unless the sandbox is paused. It then returns the channel that Resume closes.
func (s *Sandbox) tryEnter(ctx context.Context, start func(*instance) error) (resumed chan struct{}, err error) {
	s.life.Lock()
	defer s.life.Unlock()
	switch {
	case s.open.Err() != nil:
		return nil, ErrClosed
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.resumed != nil:
		return s.resumed, nil
	}
	box := s.current.Load()
	if box.dead() {
		<-box.stopped
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stopWatching := context.AfterFunc(s.open, cancel)
		defer stopWatching()
		box, err = s.launch(ctx)
		if err != nil {
			return nil, fmt.Errorf("replace the dead sandbox: %w", err)
		}
		s.current.Store(box)
		s.restarts.Add(1)
	}
	return nil, box.echoer.around(func() error { return start(box) })
}

// explain turns the helper's errors into this package's.
func (s *Sandbox) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.open.Err() != nil:
		return ErrClosed
	case errors.Is(err, helper.ErrGone):
		return ErrDied
	case errors.Is(err, syscall.E2BIG):
		return fmt.Errorf("%w: the environment is too large for the kernel, which takes 128 KiB a variable", ErrInvalid)
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w: it has as many processes as it may; end some", ErrBusy)
	}
	return err
}

// admit counts a command as running, until leave is called.
func (s *Sandbox) admit() (leave func(), err error) {
	select {
	case s.running <- struct{}{}:
		return func() { <-s.running }, nil
	default:
		return nil, fmt.Errorf("%w: %d commands are running, which is the limit", ErrBusy, cap(s.running))
	}
}

func (s *Sandbox) limited() bool { return s.config.Memory > 0 || s.config.Pids > 0 }

func (s *Sandbox) paused() bool {
	s.life.Lock()
	defer s.life.Unlock()
	return s.resumed != nil
}
