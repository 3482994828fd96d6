//go:build linux

package runtime

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// maxArgument is the longest script that goes in an argument; the kernel takes 128 KiB.
const maxArgument = 100 << 10

// Exec runs a command and returns when it exits, whatever it left running. A non-zero
// exit is no error. If ctx ends first, the command and all that it started are
// killed, and the error is ctx's.
func (s *Sandbox) Exec(ctx context.Context, cmd Command) (Exit, error) {
	return s.runCommand(ctx, cmd, func(cmd Command) (*Exit, error) {
		var r *run
		err := s.enter(ctx, func(box *instance) (err error) {
			config := ProcessConfig{Script: cmd.Script, Dir: cmd.Dir, Env: cmd.Env, OnStart: cmd.OnStart}
			r, err = s.start(box, config, cmd.Stdin != nil, cmd.Output)
			if err != nil {
				return err
			}
			box.watchHostWaits(r.job.Tag, cmd)
			return nil
		})
		if err != nil {
			return nil, err
		}
		defer r.box.hostWaiters.Delete(r.job.Tag)
		if r.input != nil {
			go r.box.guarded(func() { feed(r.input, cmd.Stdin) })
		}
		return r.wait(ctx)
	})
}

func feed(input *os.File, from io.Reader) {
	_, _ = io.Copy(input, from) // a command need not read it all
	input.Close()
}

// runCommand does what is common to commands in and outside a shell. run returns
// no Exit if the command did not start.
func (s *Sandbox) runCommand(ctx context.Context, cmd Command, run func(Command) (*Exit, error)) (Exit, error) {
	var exit *Exit
	defer func() { cmd.Output.finish(exit) }()
	if err := validate(cmd.Script, cmd.Dir, cmd.Env); err != nil {
		return Exit{}, err
	}
	env, explainTools := s.prepareTools(ctx, cmd.Script, cmd.Env)
	cmd.Env = env
	leave, err := s.admit()
	if err != nil {
		return Exit{}, err
	}
	defer leave()
	exit, err = run(cmd)
	if exit == nil {
		return Exit{}, err
	}
	explainTools(exit, cmd.Output)
	return *exit, err
}

func validate(script, dir string, env map[string]string) error {
	switch {
	case len(script) > maxScript:
		return fmt.Errorf("%w: the script has %d bytes, and the limit is %d", ErrInvalid, len(script), maxScript)
	case strings.Contains(script, "\x00"):
		return fmt.Errorf("%w: the script has a NUL byte, which no shell can run", ErrInvalid)
	case len(dir) >= unix.PathMax || strings.Contains(dir, "\x00"):
		return fmt.Errorf("%w: the directory %.80q is too long or has a NUL byte", ErrInvalid, dir)
	}
	size := 0
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("%w: the variable %.80q needs a name without = and no NUL bytes", ErrInvalid, name)
		}
		size += len(name) + len(value)
	}
	if size > maxScript {
		return fmt.Errorf("%w: the environment has %d bytes, and the limit is %d", ErrInvalid, size, maxScript)
	}
	return nil
}

// A run is a script that was started in a shell of its own.
type run struct {
	sandbox *Sandbox
	box     *instance
	job     *helper.Job
	// input is nil if the script reads /dev/null.
	input   *os.File
	capture *capture
	observe func(*Exit)
}

// start starts a script. With a PTY it has input whether or not withInput is set.
func (s *Sandbox) start(box *instance, c ProcessConfig, withInput bool, output *Output) (*run, error) {
	r := &run{sandbox: s, box: box, observe: s.observe(box)}
	program := s.program(box, c, "-c", c.Script)
	var ends streamEnds
	defer func() { helper.CloseAll(ends.theirs...) }()
	var err error
	if !c.PTY {
		err = ends.addPipes(withInput)
	}
	if err == nil && c.Socket != nil {
		err = ends.addCopy(c.Socket)
	}
	if err == nil && len(c.Script) > maxArgument {
		program.Args[2] = `eval "$(cat <&3)" 3<&-`
		err = ends.addScript(c.Script)
	}
	if err == nil {
		r.job, err = startMarked(box, program, ends.theirs, c.OnStart)
	}
	if err == nil && c.PTY {
		err = ends.addTerminal(r.job.Terminal)
	}
	if err != nil {
		helper.CloseAll(ends.ours...)
		return nil, err
	}
	box.latestTag = r.job.Tag
	if withInput || c.PTY {
		r.input = pollable(ends.ours[0])
		ends.ours = ends.ours[1:]
	}
	r.capture = box.capture(output, ends.ours...)
	return r, nil
}

// startMarked starts a program, and tells onStart, which may be nil, of its tag.
func startMarked(box *instance, program helper.Program, fds []int, onStart func() func(uint64)) (*helper.Job, error) {
	if onStart == nil {
		return box.helper.Start(program, fds...)
	}
	var tag helper.Tag
	started := onStart()
	defer func() { started(uint64(tag)) }()
	job, err := box.helper.Start(program, fds...)
	if err == nil {
		tag = job.Tag
	}
	return job, err
}

// program describes the sandbox's shell, run with args.
func (s *Sandbox) program(box *instance, c ProcessConfig, args ...string) helper.Program {
	p := helper.Program{Args: append([]string{box.shell}, args...), Dir: c.Dir, Env: box.env.with(c.Env, c.PTY)}
	if !path.IsAbs(p.Dir) {
		p.Dir = s.Dir() + "/" + p.Dir
	}
	if c.PTY {
		p.Rows, p.Cols = uint16(c.Rows), uint16(c.Cols)
	}
	return p
}

// wait returns when the script has exited and its output is complete.
func (r *run) wait(ctx context.Context) (exit *Exit, err error) {
	var status syscall.WaitStatus
	var reported bool
	select {
	case status, reported = <-r.job.Exited:
	case <-ctx.Done():
		err = ctx.Err()
		_ = r.box.helper.Kill(unix.SIGKILL, 0, r.job.Tag) // fails only if the sandbox died
		// The script may have changed its tag, and the wait below must still end.
		_ = r.box.helper.Signal(r.job, unix.SIGKILL, true)
		status, reported = <-r.job.Exited
	}
	if !reported {
		status = syscall.WaitStatus(unix.SIGKILL)
		err = r.sandbox.died(r.box)
	}
	if r.input != nil {
		r.input.Close()
	}
	r.capture.end()
	exit = exitOf(status)
	r.observe(exit)
	return exit, err
}

// died waits until no process of a dead sandbox can write any more, and says why.
func (s *Sandbox) died(box *instance) error {
	<-box.stopped
	return s.explain(helper.ErrGone)
}

func exitOf(status syscall.WaitStatus) *Exit {
	if status.Signaled() {
		name := cmp.Or(unix.SignalName(status.Signal()), fmt.Sprintf("SIG%d", status.Signal()))
		return &Exit{Code: 128 + int(status.Signal()), Signal: name}
	}
	return &Exit{Code: status.ExitStatus()}
}

// observe returns a function that adds to an Exit what the sandbox ran into since.
// Limits are the whole sandbox's, so they are blamed only for a command that failed.
func (s *Sandbox) observe(box *instance) func(*Exit) {
	noteRefusals := s.network.watch()
	var before cgroup.Hits
	if s.limited() {
		before = box.machine.LimitHits()
	}
	return func(exit *Exit) {
		noteRefusals(exit)
		if !s.limited() || exit.Code == 0 || box.dead() {
			return
		}
		now := box.machine.LimitHits()
		switch {
		case now.Memory > before.Memory:
			exit.Exceeded = "memory"
		case now.Pids > before.Pids:
			exit.Exceeded = "pids"
		}
	}
}

// streamEnds collects descriptors in the order stdin, stdout, stderr: the script's
// own, and the ends that this process keeps.
type streamEnds struct{ theirs, ours []int }

func (e *streamEnds) addPipes(withInput bool) error {
	const read, write = 0, 1
	scriptEnds := []int{read, write, write}
	if !withInput {
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		e.theirs = append(e.theirs, null)
		scriptEnds = scriptEnds[1:]
	}
	for _, end := range scriptEnds {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return fmt.Errorf("make a pipe: %w", err)
		}
		e.theirs = append(e.theirs, pipe[end])
		e.ours = append(e.ours, pipe[1-end])
	}
	return nil
}

// addTerminal keeps a terminal twice, so that input and output close separately.
func (e *streamEnds) addTerminal(master int) error {
	e.ours = append(e.ours, master)
	second, err := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		e.ours = append(e.ours, second)
	}
	return err
}

func (e *streamEnds) addCopy(file *os.File) error {
	return control(file, func(fd int) error {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			e.theirs = append(e.theirs, copied)
		}
		return err
	})
}

// addScript passes a script as a file in memory.
func (e *streamEnds) addScript(script string) error {
	fd, err := unix.MemfdCreate("script", unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("hold a long script: %w", err)
	}
	e.theirs = append(e.theirs, fd)
	n, err := unix.Pwrite(fd, []byte(script), 0)
	if n < len(script) {
		return fmt.Errorf("hold a long script: %w", cmp.Or(err, io.ErrShortWrite))
	}
	return nil
}
