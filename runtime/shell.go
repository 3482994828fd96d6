//go:build linux

package runtime

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/helper"
)

// Shell is a shell that keeps its directory, variables, functions and options from
// one command to the next. It is safe for concurrent use: commands take turns.
//
// The shell is interactive, so that errors and interrupts do not end it, but its own
// streams are a control socket. Each command is sourced from a file, with two new
// terminals as stdout and stderr. So no prompt, echo or marker can reach its output,
// and nothing in its text can reach the control lines.
type Shell struct {
	sandbox *Sandbox
	box     *instance
	job     *helper.Job
	control *os.File
	// env is the sandbox's environment as the shell last had it, and own the variables that it was opened with.
	env []string
	own map[string]string
	// reports carries the shell's status lines.
	reports chan report
	// turn has an element while a command runs.
	turn chan struct{}
	// idle fires idleAfter the last command.
	idle      *time.Timer
	idleAfter time.Duration
	// done is closed when the shell has exited. status is set by then.
	done   chan struct{}
	status syscall.WaitStatus

	mu sync.Mutex
	// tags mark the processes of the shell and of each of its commands.
	tags []helper.Tag
}

// A report is the shell's answer to a numbered control line.
type report struct {
	number helper.Tag
	code   int
}

// OpenShell starts a shell; dir and env are as in [Command]. It ends when it has been
// idle for 30 minutes, though what it left running goes on.
func (s *Sandbox) OpenShell(ctx context.Context, dir string, env map[string]string) (*Shell, error) {
	if err := validate("", dir, env); err != nil {
		return nil, err
	}
	s.prepareTools(ctx, "", nil)
	count := s.shells.Add(1)
	if count > MaxShells {
		s.shells.Add(-1)
		return nil, fmt.Errorf("%w: %d shells are open, which is the limit; close one", ErrBusy, MaxShells)
	}
	sh := &Shell{
		sandbox:   s,
		idleAfter: shellIdle,
		reports:   make(chan report),
		turn:      make(chan struct{}, 1),
		done:      make(chan struct{}),
	}
	err := s.enter(ctx, func(box *instance) error { return sh.start(box, ProcessConfig{Dir: dir, Env: env}) })
	if err != nil {
		s.shells.Add(-1)
		return nil, err
	}
	sh.idle = time.AfterFunc(sh.idleAfter, func() { sh.box.guarded(sh.closeIdle) })
	s.background(sh.readReports)
	s.background(sh.awaitExit)
	sh.send(shellPrelude + reportLine(sh.job.Tag))
	_, ok := sh.await(ctx, sh.job.Tag)
	if !ok {
		sh.Close()
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the shell exited at once with code %d", exitOf(sh.status).Code))
	}
	return sh, nil
}

func (sh *Shell) start(box *instance, c ProcessConfig) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	defer helper.CloseAll(pair[1], null)
	args := []string{"-i", "+m"}
	if path.Base(box.shell) == "bash" {
		args = append([]string{"--norc", "--noediting", "+H", "+o", "history"}, args...)
	}
	if err == nil {
		sh.job, err = box.helper.Start(sh.sandbox.program(box, c, args...), pair[1], pair[1], null)
	}
	if err != nil {
		helper.CloseAll(pair[0])
		return err
	}
	sh.box = box
	sh.env, sh.own = box.env.command, c.Env
	box.latestTag = sh.job.Tag
	sh.control = pollable(pair[0])
	sh.tags = []helper.Tag{sh.job.Tag}
	return nil
}

func (sh *Shell) awaitExit() {
	defer close(sh.done)
	status, reported := <-sh.job.Exited
	sh.status = status
	if !reported {
		sh.status = syscall.WaitStatus(unix.SIGKILL)
	}
	sh.idle.Stop()
	sh.control.Close()
	sh.sandbox.shells.Add(-1)
}

// readReports skips whatever else the shell says, as a PROMPT_COMMAND might.
func (sh *Shell) readReports() {
	lines := bufio.NewReader(sh.control)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		var r report
		if _, err := fmt.Sscanf(string(line), reportFormat, &r.number, &r.code); err != nil {
			continue
		}
		select {
		case sh.reports <- r:
		case <-sh.done:
			return
		}
	}
}

// send gives the shell short lines, which fit the socket. Should it have exited,
// await says so.
func (sh *Shell) send(lines string) {
	_ = sh.control.SetWriteDeadline(time.Now().Add(interruptPatience))
	if _, err := sh.control.WriteString(lines); err != nil {
		sh.kill()
	}
}

// await waits for a report. It fails if ctx or the shell ends first.
func (sh *Shell) await(ctx context.Context, number helper.Tag) (code int, ok bool) {
	for {
		select {
		case r := <-sh.reports:
			if r.number == number {
				return r.code, true
			}
		case <-sh.done:
			return 0, false
		case <-ctx.Done():
			return 0, false
		}
	}
}

// Done is closed when the shell has ended.
func (sh *Shell) Done() <-chan struct{} { return sh.done }

// Close kills the shell and all that it started.
func (sh *Shell) Close() error {
	sh.kill()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	_ = sh.box.helper.Kill(unix.SIGKILL, 0, sh.tags...) // fails only if the sandbox died
	return nil
}

// kill ends the shell alone.
func (sh *Shell) kill() {
	_ = sh.box.helper.Signal(sh.job, unix.SIGKILL, false) // fails only if it has ended
	<-sh.done
}

func (sh *Shell) closeIdle() {
	select {
	case sh.turn <- struct{}{}:
		defer func() { <-sh.turn }()
		if sh.sandbox.paused() {
			sh.idle.Reset(sh.idleAfter)
			return
		}
		sh.kill()
	default: // the command resets the timer
	}
}

const reportFormat = "towline %d %d"

// reportLine makes the shell report the last status. A backslash defeats aliases,
// and `command` defeats functions.
func reportLine(number helper.Tag) string {
	return fmt.Sprintf(`\command printf '\n%s\n' %d "$?"`+"\n", reportFormat, number)
}

// shellPrelude lets SIGURG abandon a command. A shell goes on with a script when its
// child survives SIGINT, but not when it gets the signal between children, as in a trap.
// It also keeps pagers that are called by name from waiting for a key on the terminal.
const shellPrelude = `unset HISTFILE; trap '\command kill -INT $$' URG
less() { command less "$@" | cat; }; more() { command more "$@" | cat; }
`
