package agentlink

import (
	"context"
	"io"

	"github.com/towline-dev/towline/protocol"
)

// Background describes a process that outlives requests and disconnects.
type Background struct {
	// Cmd, Dir and Env are as in [Command].
	Cmd string
	Dir string
	Env map[string]string
	// PTY gives it a terminal of Rows by Cols.
	PTY        bool
	Rows, Cols int
	// Restart starts it again whenever it fails.
	Restart bool
}

// Process is a background process. It is safe for concurrent use.
type Process struct {
	client *Client
	id     string
}

// Start starts a background process. The context governs only the starting.
func (c *Client) Start(ctx context.Context, b Background) (*Process, error) {
	res, err := c.Do(ctx, &protocol.Request{
		Type: protocol.OpProcStart, Cmd: b.Cmd, Cwd: b.Dir, Env: b.Env, PTY: b.PTY, Rows: b.Rows, Cols: b.Cols,
		Restart: b.Restart,
	})
	if err != nil {
		return nil, err
	}
	return c.Process(res.Proc), nil
}

// Process returns the process with the given ID, which another client may have started.
func (c *Client) Process(id string) *Process { return &Process{c, id} }

// Processes lists the background processes, running and ended.
func (c *Client) Processes(ctx context.Context) ([]protocol.Process, error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpProcList})
	if err != nil {
		return nil, err
	}
	return res.Procs, nil
}

// ID names the process at the daemon.
func (p *Process) ID() string { return p.id }

// Wait copies the process's output, from its start, to the writers that are not
// nil, until it ends. If the context ends first, the process runs on.
// [Exit.Truncated] means that the daemon no longer had some of the output.
func (p *Process) Wait(ctx context.Context, stdout, stderr io.Writer) (Exit, error) {
	out := follower{client: p.client, source: protocol.Request{Proc: p.id}, stdout: stdout, stderr: stderr}
	last, err := out.follow(ctx)
	exit := exitOf(last)
	exit.Stdout = nil
	exit.Stderr = nil
	exit.Truncated = out.skipped
	return exit, err
}

// Write sends up to [protocol.MaxContent] bytes to the process's input.
func (p *Process) Write(ctx context.Context, data []byte) error {
	return p.do(ctx, protocol.Request{Type: protocol.OpProcWrite, Content: data})
}

// Feed sends all of r to the process's input and then closes that, so an empty
// reader only closes it. Feed stops early, with no error, when the process
// takes no more. A Read of r may still be waiting when it returns.
func (p *Process) Feed(ctx context.Context, r io.Reader) error {
	if err := p.client.feed(ctx, protocol.Request{Proc: p.id}, r); err != nil {
		return err
	}
	return ctx.Err()
}

// Signal sends a signal by name, such as "TERM", "INT" or "KILL".
func (p *Process) Signal(ctx context.Context, name string) error {
	return p.do(ctx, protocol.Request{Type: protocol.OpProcSignal, Signal: name})
}

// Resize sets the size of the process's terminal.
func (p *Process) Resize(ctx context.Context, rows, cols int) error {
	return p.do(ctx, protocol.Request{Type: protocol.OpProcResize, Rows: rows, Cols: cols})
}

func (p *Process) do(ctx context.Context, req protocol.Request) error {
	req.Proc = p.id
	_, err := p.client.Do(ctx, &req)
	return err
}
