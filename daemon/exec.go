//go:build linux

package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func (d *Daemon) exec(ctx context.Context, c *call) error {
	sandbox, err := d.sandboxFor(ctx)
	if err != nil {
		return err
	}
	defer d.noticeRestart(c, sandbox)
	run := sandbox.Exec
	if c.Shell != "" {
		shell, err := d.shells.find(c.Shell)
		if err != nil {
			c.result.ShellEnded = true
			return err
		}
		run = shell.Exec
	}

	command := runtime.Command{Script: c.Cmd, Dir: c.Cwd, Env: c.Env, Output: sandbox.NewOutput(c.Stream)}
	live := &liveCommand{handle: newHandle("cmd"), request: c.number, scope: c.Scope, id: c.ID, output: command.Output}
	if c.OpenStdin {
		var rest *io.PipeReader
		rest, live.input = io.Pipe()
		defer rest.Close()
		command.Stdin = io.MultiReader(bytes.NewReader(c.Stdin), rest)
	} else if c.Stdin != nil {
		command.Stdin = bytes.NewReader(c.Stdin)
	}
	d.commands.add(live)
	c.command = live

	timeout := cmp.Or(c.Timeout, protocol.DefaultTimeout)
	ctx, stop := d.gate.withTimeout(ctx, seconds(timeout), protocol.Errorf(protocol.Timeout,
		"the command was stopped after %g seconds; give a longer timeout, or run it in the background with proc.start", timeout))
	defer stop()
	changes := d.workspace.Begin(c.label())
	exit, err := run(ctx, command)
	if err != nil && ctx.Err() != nil {
		if err = context.Cause(ctx); command.Output.Exit() == nil {
			c.notice("The command never started: it was still waiting for its turn.")
		}
	}
	c.setOutput(live)
	c.result.ShellEnded = exit.ShellEnded || errors.Is(err, runtime.ErrEnded)
	if err == nil {
		c.setExit(exit)
	} else {
		c.noticeRefusals(exit) // a client that retries a refused host runs into its timeout
	}
	return cmp.Or(err, c.settle(changes, exit, err))
}

// settle commits the changes of a command that ended by itself, and of no other.
func (c *call) settle(changes *fsguard.Command, exit runtime.Exit, runErr error) error {
	_, stopped := errors.AsType[*protocol.Error](runErr)
	stopped = stopped || errors.Is(runErr, context.Canceled) || errors.Is(runErr, context.DeadlineExceeded) || errors.Is(runErr, runtime.ErrDied)
	switch {
	case runErr != nil && !stopped:
		changes.Keep() // it never started, so whatever changed is another's
		return nil
	case runErr == nil && (exit.Exceeded == "" || exit.Signal == ""):
		if err := c.record(changes.Commit()); err != nil {
			// The command did run, and its output and exit code matter most.
			c.result.Changes = protocol.Kept
			c.notice(fmt.Sprintf("The command ran, but its commit failed: %v.", err))
		}
		return nil
	case c.Shell != "":
		return c.record(changes.Keep(), nil)
	}
	return c.record(changes.SetAside("the command did not run to its end"))
}

func (c *call) setOutput(live *liveCommand) {
	view := live.output.View(cmp.Or(c.Limit, protocol.DefaultOutput))
	c.result.Stdout, c.result.Stderr = orEmpty(view.Stdout), orEmpty(view.Stderr)
	if view.Truncated {
		c.result.Truncated, c.result.Proc = true, live.handle
		c.result.StdoutSize, c.result.StderrSize = view.StdoutSize, view.StderrSize
	}
}

func (c *call) setExit(exit runtime.Exit) {
	c.result.ExitCode, c.result.Signal, c.result.Exceeded = &exit.Code, exit.Signal, exit.Exceeded
	c.noticeRefusals(exit)
}

func (c *call) noticeRefusals(exit runtime.Exit) {
	for _, refusal := range exit.Refusals {
		c.notice(refusal)
	}
}
