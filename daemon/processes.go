//go:build linux

package daemon

import (
	"cmp"
	"context"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// defaultChunk is what proc.read and net.read return unless asked for another
// amount. Escaped, it still fits one broadcast of the free plan.
const defaultChunk = 32 << 10

func (c *call) chunkSize() int {
	return int(min(cmp.Or(c.Length, defaultChunk), protocol.MaxOutput))
}

func (d *Daemon) startProcess(ctx context.Context, c *call) error {
	sandbox, err := d.sandboxFor(ctx)
	if err != nil {
		return err
	}
	defer d.noticeRestart(c, sandbox)
	d.workspace.Refresh()
	process, err := sandbox.Spawn(ctx, runtime.ProcessConfig{
		Script: c.Cmd, Dir: c.Cwd, Env: c.Env, PTY: c.PTY, Rows: c.Rows, Cols: c.Cols, Restart: c.Restart,
	})
	if err == nil {
		c.result.Proc = process.ID()
	}
	return err
}

func (d *Daemon) process(handle string) (*runtime.Process, error) {
	if sandbox := d.sandbox.current.Load(); sandbox != nil {
		if process := sandbox.Process(handle); process != nil {
			return process, nil
		}
	}
	return nil, protocol.Errorf(protocol.NotFound, "there is no process %q, or its output is no longer kept; proc.list shows those there are", handle)
}

func (d *Daemon) processes() []*runtime.Process {
	if sandbox := d.sandbox.current.Load(); sandbox != nil {
		return sandbox.Processes()
	}
	return nil
}

// outputFor returns the output that proc.read asks for, or nil if that is of a
// command that has not arrived when ctx ends.
func (d *Daemon) outputFor(ctx context.Context, c *call) (*runtime.Output, error) {
	var command *liveCommand
	if c.Proc == "" {
		if command = d.commands.target(ctx, c.Request); command == nil {
			return nil, nil
		}
	} else if command, _ = d.commands.find(func(l *liveCommand) bool { return l.handle == c.Proc }); command == nil {
		process, err := d.process(c.Proc)
		if err != nil {
			return nil, err
		}
		return process.Output(), nil
	}
	return command.output, nil
}

func (d *Daemon) readProcess(ctx context.Context, c *call) error {
	cursor, err := runtime.ParseCursor(c.Cursor)
	if err != nil {
		return protocol.Errorf(protocol.BadRequest, "%q is not a cursor; pass the one from the last proc.read, or none to start over", c.Cursor)
	}
	waiting, stop := c.waiting(ctx)
	defer stop()
	output, err := d.outputFor(waiting, c)
	if err != nil {
		return err
	}
	chunk := runtime.Chunk{Next: cursor}
	if output != nil {
		if chunk, err = output.Read(waiting, cursor, c.chunkSize()); err != nil {
			return err
		}
	}
	res := c.result
	res.Stdout, res.Stderr = orEmpty(chunk.Stdout), orEmpty(chunk.Stderr)
	res.Cursor, res.Truncated, res.EOF = chunk.Next.String(), chunk.Dropped, chunk.EOF
	if chunk.EOF {
		if exit := output.Exit(); exit != nil {
			c.setExit(*exit)
		}
	}
	return ctx.Err()
}

func (d *Daemon) writeProcess(ctx context.Context, c *call) error {
	// The input may be a command for a shell, which must see the owner's latest edits.
	d.workspace.Refresh()
	if c.Proc == "" {
		return d.writeCommand(ctx, c)
	}
	process, err := d.process(c.Proc)
	if err != nil {
		return err
	}
	if len(c.Content) > 0 {
		err = process.Write(ctx, c.Content)
	}
	if err == nil && c.EOF {
		err = process.CloseStdin()
	}
	return err
}

func (d *Daemon) writeCommand(ctx context.Context, c *call) error {
	missing := protocol.Errorf(protocol.NotFound, "no command %q is reading its input; it has ended, or was started without open_stdin", c.Target)
	waiting, stop := d.gate.withTimeout(ctx, seconds(protocol.MaxWait)+d.approvals.timeout, missing)
	defer stop()
	command := d.commands.target(waiting, c.Request)
	if command == nil || command.input == nil {
		return cmp.Or(ctx.Err(), error(missing))
	}
	// A write cannot be taken back, so one that is given up ends the input.
	defer context.AfterFunc(ctx, func() { command.input.Close() })()
	if len(c.Content) > 0 {
		if _, err := command.input.Write(c.Content); err != nil {
			return cmp.Or(ctx.Err(), error(missing))
		}
	}
	if c.EOF {
		return command.input.Close()
	}
	return nil
}

func (d *Daemon) signalProcess(_ context.Context, c *call) error {
	process, err := d.process(c.Proc)
	if err != nil {
		return err
	}
	return process.Signal(cmp.Or(c.Signal, "TERM"))
}

func (d *Daemon) resizeProcess(_ context.Context, c *call) error {
	process, err := d.process(c.Proc)
	if err != nil {
		return err
	}
	return process.Resize(c.Rows, c.Cols)
}

func (d *Daemon) listProcesses(_ context.Context, c *call) error {
	c.result.Procs = d.describeProcesses()
	return nil
}

func (d *Daemon) describeProcesses() []protocol.Process {
	described := []protocol.Process{}
	for _, process := range d.processes() {
		status := process.Status()
		p := protocol.Process{
			Proc: process.ID(), Cmd: cut(status.Script, protocol.MaxPath), Started: status.Started,
			PTY: status.PTY, Running: status.Running, Restarts: status.Restarts,
		}
		if status.Exit != nil {
			p.ExitCode, p.Signal = &status.Exit.Code, status.Exit.Signal
		}
		described = append(described, p)
	}
	return described
}
