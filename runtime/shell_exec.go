//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

const (
	// interruptGrace is how long an interrupted command has to end before it is killed.
	interruptGrace = 250 * time.Millisecond
	// interruptPatience is how long a shell may then stay silent before it is killed too.
	interruptPatience = 5 * time.Second
	// noSuchDir is the code of the report for a Dir that the shell cannot enter.
	noSuchDir = -1
	ctrlD     = 'D' & 0x1f
)

var shellName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Exec runs a command in the shell. Its Dir and Env hold for that command alone. If
// ctx ends first, the command is interrupted and what it started is killed; the shell
// stays, unless it does not answer. A command that ends the shell sets
// Exit.ShellEnded, and later ones fail with ErrEnded.
func (sh *Shell) Exec(ctx context.Context, cmd Command) (Exit, error) {
	return sh.sandbox.runCommand(ctx, cmd, func(cmd Command) (*Exit, error) {
		if err := validateShellEnv(cmd.Env); err != nil {
			return nil, err
		}
		select {
		case sh.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		defer func() {
			if !closed(sh.done) {
				sh.idle.Reset(sh.idleAfter)
			}
			<-sh.turn
		}()
		var stage *helper.Stage
		var catchUp string
		err := sh.sandbox.enter(ctx, func(*instance) (err error) {
			stage, err = sh.stage()
			if err != nil {
				return err
			}
			sh.box.latestTag = stage.Tag
			catchUp = sh.catchUp()
			sh.box.watchHostWaits(stage.Tag, cmd)
			if cmd.OnStart != nil {
				started := cmd.OnStart()
				started(uint64(stage.Tag))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		defer sh.box.hostWaiters.Delete(stage.Tag)
		if catchUp != "" {
			sh.send(catchUp)
		}
		return sh.run(ctx, cmd, stage)
	})
}

var errShellEnded = fmt.Errorf("the shell is %w; open another", ErrEnded)

// stage prepares for the next command.
func (sh *Shell) stage() (*helper.Stage, error) {
	if closed(sh.done) {
		return nil, errShellEnded
	}
	stage, err := sh.box.helper.Stage(sh.job)
	if err == nil {
		return stage, nil
	}
	if closed(sh.done) || errors.Is(err, helper.ErrGone) || errors.Is(err, unix.ESRCH) {
		return nil, errShellEnded
	}
	return nil, err
}

// catchUp returns the lines that give the shell what Update has changed in the environment since its last command.
func (sh *Shell) catchUp() string {
	before, now := sh.env, sh.box.env.command
	sh.env = now
	var lines strings.Builder
	change := func(entries, unchanged []string, line func(name, value string) string) {
		for _, entry := range entries {
			name, value, _ := strings.Cut(entry, "=")
			_, isOwn := sh.own[name]
			if !isOwn && shellName().MatchString(name) && !slices.Contains(unchanged, entry) {
				lines.WriteString(`\command ` + line(name, value) + "\n")
			}
		}
	}
	change(before, now, func(name, _ string) string { return "unset -v " + name })
	change(now, before, func(name, value string) string { return "export " + name + "=" + shellescape.Quote(value) })
	return lines.String()
}

func validateShellEnv(env map[string]string) error {
	for name := range env {
		if !shellName().MatchString(name) {
			return fmt.Errorf("%w: a shell cannot set a variable named %.80q", ErrInvalid, name)
		}
	}
	return nil
}

func (sh *Shell) run(ctx context.Context, cmd Command, stage *helper.Stage) (*Exit, error) {
	sh.mu.Lock()
	sh.tags = append(sh.tags, stage.Tag)
	sh.mu.Unlock()
	observe := sh.sandbox.observe(sh.box)
	// An editor turns to stderr for keys when stdin is no terminal. Ctrl-D ends that wait.
	_, _ = unix.Write(stage.Stderr.FD, []byte{ctrlD})
	capture := sh.box.capture(cmd.Output, stage.Stdout.FD, stage.Stderr.FD)
	feeding, stopFeeding := context.WithCancel(ctx)
	if cmd.Stdin != nil {
		go sh.box.guarded(func() { feedFIFO(feeding, stage.Stdin.FD, cmd.Stdin) })
	} else {
		helper.CloseAll(stage.Stdin.FD)
		stage.Stdin.Path = os.DevNull
	}

	exit, err := sh.source(ctx, cmd, stage)

	stopFeeding()
	helper.CloseAll(stage.Slaves...)
	capture.end()
	sh.box.helper.Unstage(stage)
	if exit != nil {
		observe(exit)
	}
	return exit, err
}

// source has the shell run the command, and waits for the outcome.
func (sh *Shell) source(ctx context.Context, cmd Command, stage *helper.Stage) (*Exit, error) {
	script := os.NewFile(uintptr(stage.Script.FD), "script")
	_, err := script.WriteString(cmd.Script)
	script.Close()
	if err != nil {
		return nil, fmt.Errorf("put the script in the sandbox's /dev/shm: %w", err)
	}
	sh.send(controlLines(cmd, stage))
	code, ok := sh.await(ctx, stage.Tag)
	if !ok && !closed(sh.done) {
		sh.interrupt(stage.Tag)
		code, err = 128+int(unix.SIGINT), ctx.Err()
	}
	switch {
	case !ok && closed(sh.done):
		exit := exitOf(sh.status)
		exit.ShellEnded = true
		if sh.box.dead() {
			err = sh.sandbox.died(sh.box)
		}
		return exit, err
	case code == noSuchDir:
		return nil, fmt.Errorf("cannot start in %s: %w", cmd.Dir, fs.ErrNotExist)
	}
	if cmd.Dir != "" {
		sh.send(`\command cd -- "$_towline_dir"; \command unset _towline_dir` + "\n")
	}
	return &Exit{Code: code}, err
}

// controlLines runs the staged script and reports its status. The report has a line
// to itself, since an error or interrupt abandons the rest of a line.
func controlLines(cmd Command, stage *helper.Stage) string {
	var source strings.Builder
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		fmt.Fprintf(&source, "%s=%s ", name, shellescape.Quote(cmd.Env[name]))
	}
	// >| is for a shell that was told noclobber.
	fmt.Fprintf(&source, `\command . %s <%s >|%s 2>|%s`,
		shellescape.Quote(stage.Script.Path), shellescape.Quote(stage.Stdin.Path),
		shellescape.Quote(stage.Stdout.Path), shellescape.Quote(stage.Stderr.Path))
	line := source.String()
	if dir := cmd.Dir; dir != "" {
		if !path.IsAbs(dir) {
			dir = "./" + dir // so that it is neither "-" nor looked up in CDPATH
		}
		line = fmt.Sprintf(`_towline_dir=$PWD; if \command cd %s; then %s; else \command printf '\n%s\n' %d %d; fi`,
			shellescape.Quote(dir), line, reportFormat, stage.Tag, noSuchDir)
	}
	return line + "\n" + reportLine(stage.Tag)
}

// interrupt acts like Ctrl-C, then kills what the command started. It returns with
// the shell ready for another command, or dead.
func (sh *Shell) interrupt(tag helper.Tag) {
	// Signals fail only if the shell or the sandbox has ended, which await sees.
	client := sh.box.helper
	_ = client.Signal(sh.job, unix.SIGURG, false)
	_ = client.Signal(sh.job, unix.SIGINT, false)
	_ = client.Kill(unix.SIGINT, sh.job.Pid, tag)
	defer sh.ifPaused(unix.SIGSTOP)
	for round := range interruptPatience / interruptGrace {
		if round > 0 {
			_ = client.Kill(unix.SIGKILL, sh.job.Pid, tag)
		}
		sh.ifPaused(unix.SIGCONT)
		// The signal may have cost the shell the line that it was reading, so ask for a
		// new report. Its number differs from every command's and every other round's, so
		// once it comes, no older report can follow.
		probe := tag<<8 | helper.Tag(round) | 1<<62
		sh.send("\n" + reportLine(probe))
		ctx, cancel := context.WithTimeout(context.Background(), interruptGrace)
		_, ok := sh.await(ctx, probe)
		cancel()
		if ok || closed(sh.done) {
			_ = client.Kill(unix.SIGKILL, sh.job.Pid, tag)
			return
		}
	}
	sh.kill()
	_ = client.Kill(unix.SIGKILL, 0, tag)
}

// ifPaused signals the shell if the sandbox is paused: it must run to take an interrupt.
func (sh *Shell) ifPaused(signal unix.Signal) {
	sh.sandbox.life.Lock()
	defer sh.sandbox.life.Unlock()
	if sh.sandbox.resumed != nil {
		_ = sh.box.helper.Signal(sh.job, signal, false) // fails only if it has ended
	}
}

// feedFIFO copies input to the FIFO behind an O_PATH descriptor, which it closes.
// Opening waits for the shell, or the input could be over before it listens.
func feedFIFO(ctx context.Context, fifo int, input io.Reader) {
	defer unix.Close(fifo)
	var info unix.Stat_t
	err := unix.Fstat(fifo, &info)
	if err != nil || info.Mode&unix.S_IFMT != unix.S_IFIFO {
		return
	}
	for ctx.Err() == nil {
		pipe, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", fifo), os.O_WRONLY|unix.O_NONBLOCK, 0)
		if err == nil {
			context.AfterFunc(ctx, func() { pipe.Close() })
			feed(pipe, input)
			return
		}
		time.Sleep(time.Millisecond)
	}
}
