//go:build linux

package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A failed process restarts after a delay that doubles, and starts over once a
// run has lasted as long as the longest delay.
const (
	firstRestartDelay = 100 * time.Millisecond
	lastRestartDelay  = 30 * time.Second
)

// ProcessConfig describes a background process.
type ProcessConfig struct {
	// Script, Dir and Env are as in [Command].
	Script string
	Dir    string
	Env    map[string]string
	// PTY gives it a terminal of Rows by Cols (24 by 80 if zero) in place of pipes.
	// All its output is then Stdout, and pagers and editors are left on.
	PTY        bool
	Rows, Cols int
	// Restart starts it again whenever it fails, until it is sent INT, TERM or KILL.
	Restart bool
	// OnStart is as in [Command], and is called for each run.
	OnStart func() (started func(mark uint64))
	// OnExit, if set, is called after each run that fails and is to be restarted, and when the
	// process has ended for good. Its Status tells which. stopped means that it had been told to end.
	OnExit func(process *Process, exit Exit, stopped bool)
	// OnHostWait is as in [Command].
	OnHostWait func() (done func())
	// TrustsProxy says that it trusts the authority from [Sandbox.Proxy], even if there is no secret yet.
	TrustsProxy bool
	// Socket, if set, becomes its descriptor 3. The caller closes its own copy once Spawn has returned,
	// so it goes with neither Restart nor PTY, nor with a script of over 100 KiB.
	Socket *os.File
}

// ProcessStatus describes a background process at one moment.
type ProcessStatus struct {
	Script  string
	Started time.Time
	PTY     bool
	// Running stays true while it waits to restart.
	Running  bool
	Restarts int
	// Restarting means that it waits to restart.
	Restarting bool
	// Exit is nil while it is running.
	Exit *Exit
}

// Process is a background process. It is safe for concurrent use.
type Process struct {
	sandbox *Sandbox
	id      string
	started time.Time
	output  *Output
	done    chan struct{}
	// mayRestart ends with stopRestarting, or with the sandbox.
	mayRestart     context.Context
	stopRestarting context.CancelFunc
	// writing has an element while a Write is under way.
	writing     chan struct{}
	newRefusals func() []string

	mu       sync.Mutex
	config   ProcessConfig
	run      *run
	restarts int
	// failed means that run has failed, and is to be followed by another.
	failed bool
}

// Spawn starts a background process, which outlives ctx. Ended ones are kept with
// their output, and the oldest is forgotten when there would be over MaxProcesses.
func (s *Sandbox) Spawn(ctx context.Context, config ProcessConfig) (*Process, error) {
	config.Rows, config.Cols = cmp.Or(config.Rows, 24), cmp.Or(config.Cols, 80)
	if err := validate(config.Script, config.Dir, config.Env); err != nil {
		return nil, err
	}
	if err := validateSize(config.Rows, config.Cols); err != nil {
		return nil, err
	}
	if config.Socket != nil && (config.Restart || config.PTY || len(config.Script) > maxArgument) {
		return nil, fmt.Errorf("%w: a socket goes only with a short script that runs once, on pipes", ErrInvalid)
	}
	config.Env, _ = s.prepareTools(ctx, config.Script, config.Env)
	p := &Process{
		sandbox: s,
		id:      "proc_" + strings.ToLower(rand.Text()[:10]),
		started: time.Now(),
		config:  config,
		output:  newOutput(s.dirs.output, processRing, false),
		done:    make(chan struct{}),
		writing: make(chan struct{}, 1),

		newRefusals: s.network.follow(),
	}
	p.mayRestart, p.stopRestarting = context.WithCancel(s.open)
	// Only one call is inside enter at a time, so the room cannot be taken meanwhile.
	err := s.enter(ctx, func(box *instance) error {
		if err := s.makeRoom(); err != nil {
			return err
		}
		if err := p.startIn(box); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.processes = append(s.processes, p)
		return nil
	})
	if err != nil {
		p.stopRestarting()
		return nil, err
	}
	s.background(p.supervise)
	return p, nil
}

func validateSize(rows, cols int) error {
	if min(rows, cols) < 1 || max(rows, cols) > math.MaxUint16 {
		return fmt.Errorf("%w: a terminal cannot be %d by %d; each must be from 1 to %d",
			ErrInvalid, rows, cols, math.MaxUint16)
	}
	return nil
}

func (s *Sandbox) makeRoom() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.processes) < MaxProcesses {
		return nil
	}
	oldest := slices.IndexFunc(s.processes, func(p *Process) bool { return closed(p.done) })
	if oldest < 0 {
		return fmt.Errorf("%w: %d background processes are running, which is the limit", ErrBusy, MaxProcesses)
	}
	s.processes[oldest].output.Release()
	s.processes = slices.Delete(s.processes, oldest, oldest+1)
	return nil
}

// Processes lists the background processes, oldest first.
func (s *Sandbox) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processes)
}

// Process returns the background process with an ID, or nil.
func (s *Sandbox) Process(id string) *Process {
	for _, p := range s.Processes() {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (p *Process) startIn(box *instance) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mayRestart.Err() != nil {
		return ErrEnded
	}
	r, err := p.sandbox.start(box, p.config, true, p.output)
	if err != nil {
		return err
	}
	box.watchHostWaits(r.job.Tag, Command{OnHostWait: p.config.OnHostWait})
	if p.config.TrustsProxy {
		box.trusting.Store(r.job.Tag, true)
	}
	if p.run != nil {
		p.restarts++
	}
	p.run = r
	p.failed = false
	return nil
}

// supervise waits for each run, and starts the next.
func (p *Process) supervise() {
	exit := exitOf(syscall.WaitStatus(unix.SIGKILL)) // stands only after a panic
	defer func() {
		defer close(p.done)
		defer p.stopRestarting()
		p.output.finish(exit)
		p.reportExit(*exit)
	}()
	delay := firstRestartDelay
	for {
		r, config := p.current()
		began := time.Now()
		exit, _ = r.wait(context.Background()) // a dead sandbox shows as SIGKILL
		r.box.hostWaiters.Delete(r.job.Tag)
		r.box.trusting.Delete(r.job.Tag)
		if exit.Code == 0 || !config.Restart {
			return
		}
		if time.Since(began) >= lastRestartDelay {
			delay = firstRestartDelay
		}
		restarted := p.restart(r, *exit, delay)
		if !restarted {
			return
		}
		delay = min(2*delay, lastRestartDelay)
	}
}

func (p *Process) restart(failed *run, exit Exit, delay time.Duration) bool {
	// What the failed run left behind may hold the port that the next one needs.
	_ = failed.box.helper.Kill(unix.SIGKILL, 0, failed.job.Tag)
	if p.mayRestart.Err() != nil {
		return false
	}
	p.mu.Lock()
	p.failed = true
	p.mu.Unlock()
	p.reportExit(exit)
	select {
	case <-time.After(delay):
	case <-p.mayRestart.Done():
		return false
	}
	err := p.sandbox.enter(p.mayRestart, p.startIn)
	if err != nil && p.mayRestart.Err() == nil {
		p.output.write(stderr, fmt.Appendf(nil, "towline: not restarted: %v\n", err))
	}
	return err == nil
}

func (p *Process) reportExit(exit Exit) {
	_, config := p.current()
	if config.OnExit != nil {
		config.OnExit(p, exit, p.mayRestart.Err() != nil)
	}
}

func (p *Process) current() (*run, ProcessConfig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run, p.config
}

// ID names the process. It is random, so it names no other after a restart.
func (p *Process) ID() string { return p.id }

// Output returns what the process wrote, over all its runs. The sandbox releases it.
func (p *Process) Output() *Output { return p.output }

// NewRefusals is as [Exit.Refusals], for the time since the process started or this was last called.
func (p *Process) NewRefusals() []string { return p.newRefusals() }

// Done is closed when the process has ended for good.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status describes the process now.
func (p *Process) Status() ProcessStatus {
	exit := p.output.Exit()
	p.mu.Lock()
	defer p.mu.Unlock()
	return ProcessStatus{
		Script:   p.config.Script,
		Started:  p.started,
		PTY:      p.config.PTY,
		Running:  exit == nil,
		Restarts: p.restarts,
		Exit:     exit,

		Restarting: p.failed && exit == nil,
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
