//go:build linux

package processes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

const stoppedReason = "the command did not run to its end"

func (f *Family) registerExec(handlers family.Handlers) {
	handlers[protocol.OpExec] = family.Handler{Run: f.sandbox.With(f.exec), Describe: describeExec}
}

func (f *Family) exec(ctx context.Context, c *family.Call, box *runtime.Sandbox) error {
	run := box.Exec
	if c.Shell != "" {
		shell, err := f.shells.find(c.Shell)
		if err != nil {
			c.Result.ShellEnded = true
			return err
		}
		run = shell.Exec
	}

	timeout := cmp.Or(c.Timeout, protocol.DefaultTimeout)
	timedOut := protocol.Errorf(protocol.Timeout, "the command was stopped after %g seconds; "+
		"give a longer timeout, or run it in the background with proc.start", timeout)
	ctx, timer := f.config.Gate.WithTimeout(ctx, family.Seconds(timeout), timedOut)
	defer timer.Close()

	live := &liveCommand{
		handle: family.NewHandle("cmd"), request: c.Number, scope: c.Scope, id: c.ID,
		script: c.Cmd, timer: timer, output: box.NewOutput(c.Stream),
	}
	command := runtime.Command{Script: c.Cmd, Dir: c.Cwd, Env: c.Env, Output: live.output, OnHostWait: timer.Hold}
	if c.OpenStdin {
		var rest *io.PipeReader
		rest, live.input = io.Pipe()
		defer rest.Close()
		command.Stdin = io.MultiReader(bytes.NewReader(c.Stdin), rest)
	} else if c.Stdin != nil {
		command.Stdin = bytes.NewReader(c.Stdin)
	}
	f.commands.add(live)
	c.Cleanup = func() { f.commands.finish(live, c.Stream || c.Result.Truncated) }

	changes := f.workspace.Begin(c.Label())
	onStart, ended := f.jobs.follow(box, originOf(c), changes.Starting)
	command.OnStart = onStart
	exit, err := run(ctx, command)
	ended()
	// A revoke kills the command from outside, which the sandbox may see before the context's end.
	killed := exit.Signal == "SIGKILL"
	if ctx.Err() != nil && (err != nil || killed) {
		err = context.Cause(ctx)
		if live.output.Exit() == nil {
			c.Notice("The command never started: it was still waiting for its turn.")
		}
	}
	setOutput(c, live)
	c.Result.ShellEnded = exit.ShellEnded || errors.Is(err, runtime.ErrEnded)
	if err != nil {
		noticeRefusals(c, exit) // a client that retries a refused host runs into its timeout
		settleFailed(c, changes, err)
		return err
	}
	setExit(c, exit)
	if exit.Exceeded != "" && exit.Signal != "" {
		settleStopped(c, changes)
		return nil
	}
	return commit(c, changes)
}

// commit lands the changes of a command that ended by itself.
func commit(c *family.Call, changes *fsguard.Command) error {
	err := c.Record(changes.Commit())
	if err == nil {
		return nil
	}
	c.Result.Changes = protocol.Kept
	if errors.Is(err, fsguard.ErrFolderGone) {
		return fmt.Errorf("the command ran, but nothing was committed: %w", err)
	}
	// The command did run, and its output and exit code matter most.
	c.Notice(fmt.Sprintf("The command ran, but its commit failed: %v.", err))
	return nil
}

func settleFailed(c *family.Call, changes *fsguard.Command, runErr error) {
	if wasStopped(runErr) {
		settleStopped(c, changes)
		return
	}
	changes.Keep() // it never started, so it has no changes
}

func wasStopped(runErr error) bool {
	_, byDaemon := errors.AsType[*protocol.Error](runErr)
	return byDaemon || errors.Is(runErr, runtime.ErrDied) ||
		errors.Is(runErr, context.Canceled) || errors.Is(runErr, context.DeadlineExceeded)
}

// settleStopped keeps the half-done work of a stopped command out of the folder.
func settleStopped(c *family.Call, changes *fsguard.Command) {
	err := c.Record(changes.SetAside(stoppedReason))
	if err != nil {
		c.Notice(fmt.Sprintf("The command was stopped, and its changes are not in the folder: %v.", err))
	}
	if c.Shell != "" && !c.Result.ShellEnded && c.Result.Changes == protocol.SetAside {
		c.Notice("The shell is still open. If it is in a directory that this command made, cd to an absolute path.")
	}
}

func setOutput(c *family.Call, live *liveCommand) {
	view := live.output.View(cmp.Or(c.Limit, protocol.DefaultOutput))
	c.Result.Stdout = family.OrEmpty(view.Stdout)
	c.Result.Stderr = family.OrEmpty(view.Stderr)
	if view.Truncated {
		c.Result.Truncated = true
		c.Result.Proc = live.handle
		c.Result.StdoutSize = view.StdoutSize
		c.Result.StderrSize = view.StderrSize
	}
}

func setExit(c *family.Call, exit runtime.Exit) {
	c.Result.ExitCode = &exit.Code
	c.Result.Signal = exit.Signal
	c.Result.Exceeded = exit.Exceeded
	noticeRefusals(c, exit)
}

func noticeRefusals(c *family.Call, exit runtime.Exit) {
	for _, refusal := range exit.Refusals {
		c.Notice(refusal)
	}
}

// Output returns the output of the command that the numbered request runs, or nil.
func (f *Family) Output(request int64) *runtime.Output {
	command, _ := f.commands.find(func(c *liveCommand) bool { return c.request == request })
	if command == nil {
		return nil
	}
	return command.output
}
