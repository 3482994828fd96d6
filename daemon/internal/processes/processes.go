//go:build linux

package processes

import (
	"cmp"
	"context"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func (f *Family) registerProcesses(handlers family.Handlers) {
	handlers[protocol.OpProcStart] = family.Handler{Run: f.sandbox.With(f.startProcess), Describe: describeStart}
	handlers[protocol.OpProcWrite] = family.Handler{Run: f.writeProcess, Describe: f.describeInput}
	handlers[protocol.OpProcRead] = family.Handler{Run: f.readProcess, WithoutFolder: true}
	handlers[protocol.OpProcSignal] = family.Handler{Run: f.signalProcess, WithoutFolder: true}
	handlers[protocol.OpProcResize] = family.Handler{Run: f.resizeProcess, WithoutFolder: true}
	handlers[protocol.OpProcList] = family.Handler{Run: f.listProcesses, WithoutFolder: true}
}

func (f *Family) startProcess(ctx context.Context, c *family.Call, box *runtime.Sandbox) error {
	f.workspace.Refresh()
	label, from := c.Label(), originOf(c)
	onStart, ended := f.jobs.follow(box, from, func() func(uint64) { return f.workspace.StartingBackground(label) })
	process, err := box.Spawn(ctx, runtime.ProcessConfig{
		Script: c.Cmd, Dir: c.Cwd, Env: c.Env, PTY: c.PTY, Rows: c.Rows, Cols: c.Cols, Restart: c.Restart,
		OnStart: onStart,
		OnExit: func(process *runtime.Process, exit runtime.Exit, stopped bool) {
			ended()
			f.reportExit(process, from, exit, stopped)
		},
	})
	if err == nil {
		c.Result.Proc = process.ID()
	}
	return err
}

// Process returns the background process with the given handle.
func (f *Family) Process(handle string) (*runtime.Process, error) {
	if box := f.sandbox.Current(); box != nil {
		if process := box.Process(handle); process != nil {
			return process, nil
		}
	}
	return nil, protocol.Errorf(protocol.NotFound,
		"there is no process %q, or its output is no longer kept; proc.list shows those there are", handle)
}

// outputFor returns the output that proc.read asks for, or nil if that is of a
// command that has not arrived when ctx ends.
func (f *Family) outputFor(ctx context.Context, c *family.Call) (*runtime.Output, error) {
	if c.Proc == "" {
		command := f.commands.target(ctx, c.Request)
		if command == nil {
			return nil, nil
		}
		return command.output, nil
	}
	command, _ := f.commands.find(func(l *liveCommand) bool { return l.handle == c.Proc })
	if command != nil {
		return command.output, nil
	}
	if job, found := f.jobs.find(c.Proc); found {
		c.Notice("The output of a job that a command left running is not kept. Redirect it, or use proc.start.")
		return job.output, nil
	}
	process, err := f.Process(c.Proc)
	if err != nil {
		return nil, err
	}
	return process.Output(), nil
}

func (f *Family) readProcess(ctx context.Context, c *family.Call) error {
	cursor, err := runtime.ParseCursor(c.Cursor)
	if err != nil {
		return protocol.Errorf(protocol.BadRequest,
			"%q is not a cursor; pass the one from the last proc.read, or none to start over", c.Cursor)
	}
	waiting, stop := c.Waiting(ctx)
	defer stop()
	output, err := f.outputFor(waiting, c)
	if err != nil {
		return err
	}
	chunk := runtime.Chunk{Next: cursor}
	if output != nil {
		chunk, err = output.Read(waiting, cursor, c.ChunkSize())
		if err != nil {
			return err
		}
	}
	res := c.Result
	res.Stdout, res.Stderr = family.OrEmpty(chunk.Stdout), family.OrEmpty(chunk.Stderr)
	res.Cursor, res.Truncated, res.EOF = chunk.Next.String(), chunk.Dropped, chunk.EOF
	if chunk.EOF {
		if exit := output.Exit(); exit != nil {
			setExit(c, *exit)
		}
	} else if process, err := f.Process(c.Proc); err == nil {
		for _, refusal := range process.NewRefusals() {
			c.Notice(refusal)
		}
	}
	return ctx.Err()
}

func (f *Family) writeProcess(ctx context.Context, c *family.Call) error {
	// The input may be a command for a shell, which must see the owner's latest edits.
	f.workspace.Refresh()
	if c.Proc == "" {
		return f.writeCommand(ctx, c)
	}
	process, err := f.Process(c.Proc)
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

// awaitReader returns the command whose input a proc.write feeds. The input may
// have overtaken it, or the command may itself be waiting for the owner.
func (f *Family) awaitReader(ctx context.Context, c *family.Call) (*liveCommand, error) {
	patience := family.Seconds(protocol.MaxWait) + f.config.ApprovalTimeout()
	waiting, timer := f.config.Gate.WithTimeout(ctx, patience, notReading(c))
	defer timer.Close()
	command := f.commands.target(waiting, c.Request)
	if command == nil {
		return nil, context.Cause(waiting)
	}
	return command, nil
}

func notReading(c *family.Call) error {
	return protocol.Errorf(protocol.NotFound,
		"no command %q is reading its input; it has ended, or was started without open_stdin", c.Target)
}

func (f *Family) writeCommand(ctx context.Context, c *family.Call) error {
	command, err := f.awaitReader(ctx, c)
	if err != nil {
		return err
	}
	if command.input == nil {
		return notReading(c)
	}
	// A write cannot be taken back, so one that is given up ends the input.
	stop := context.AfterFunc(ctx, func() { command.input.Close() })
	defer stop()
	if len(c.Content) > 0 {
		_, err := command.input.Write(c.Content)
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return notReading(c)
		}
	}
	if c.EOF {
		return command.input.Close()
	}
	return nil
}

func (f *Family) signalProcess(_ context.Context, c *family.Call) error {
	signal := cmp.Or(c.Signal, "TERM")
	if job, found := f.jobs.find(c.Proc); found {
		return f.jobs.signal(job, signal)
	}
	process, err := f.Process(c.Proc)
	if err != nil {
		return err
	}
	return process.Signal(signal)
}

func (f *Family) resizeProcess(_ context.Context, c *family.Call) error {
	process, err := f.Process(c.Proc)
	if err != nil {
		return err
	}
	return process.Resize(c.Rows, c.Cols)
}

func (f *Family) listProcesses(_ context.Context, c *family.Call) error {
	if box := f.sandbox.Current(); box != nil {
		f.jobs.look(box)
	}
	c.Result.Procs = f.background()
	return nil
}

// background describes the background processes, and then the jobs that commands have left running.
func (f *Family) background() []protocol.Process {
	described := []protocol.Process{}
	box := f.sandbox.Current()
	if box == nil {
		return described
	}
	for _, process := range box.Processes() {
		status := process.Status()
		p := protocol.Process{
			Proc: process.ID(), Cmd: family.Cut(status.Script, protocol.MaxPath), Started: status.Started,
			PTY: status.PTY, Running: status.Running, Restarts: status.Restarts, Restarting: status.Restarting,
		}
		if status.Exit != nil {
			p.ExitCode, p.Signal = &status.Exit.Code, status.Exit.Signal
		}
		described = append(described, p)
	}
	return append(described, f.jobs.list()...)
}
