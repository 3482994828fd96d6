package agentlink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// Command is a script to run in the sandbox.
type Command struct {
	// Cmd is a script for bash, or for sh where there is no bash.
	Cmd string
	// Dir is where it starts; empty means the folder.
	Dir string
	// Env adds to the sandbox's environment.
	Env map[string]string
	// Timeout ends the command and all that it started; zero means two minutes.
	Timeout time.Duration

	// Stdin is the input; nil means /dev/null. A short reader with a Len method,
	// such as a [strings.Reader], travels with the command. Any other is streamed,
	// and a Read of it may still be waiting when the command has ended. Streamed
	// input is sent anew by a retry under [WithRequestID].
	Stdin io.Reader
	// Stdout and Stderr get all of the output as it comes, from one goroutine.
	// The command waits for a slow writer, and is canceled if one fails.
	Stdout, Stderr io.Writer
	// Limit bounds each of [Exit.Stdout] and [Exit.Stderr], in bytes. Zero means
	// [protocol.DefaultOutput], or 16 KiB when both streams have a writer, or in
	// plain mode what fits in a broadcast.
	Limit int
}

// streamedLimit keeps a result from repeating much that was already streamed.
const streamedLimit = 16 << 10

// Exit is how a command or process ended.
type Exit struct {
	// Code is the exit status: 128 plus the signal's number after a signal, and
	// -1 when the command did not run to its end.
	Code int
	// Signal names the signal that ended it, such as "SIGKILL", and Exceeded the
	// limit that it ran into: "memory", "pids" or "disk".
	Signal, Exceeded string

	// Stdout and Stderr are a command's exact output, or only its head and tail
	// if Truncated. [Client.Process] with Proc then reaches the rest.
	Stdout, Stderr []byte
	Truncated      bool
	Proc           string
	// StdoutSize and StderrSize count all that a command wrote.
	StdoutSize, StderrSize int64

	// ShellEnded means that the [Shell] is gone, and another must be opened.
	ShellEnded bool
	Outcome
}

func exitOf(res *protocol.Result) Exit {
	if res == nil {
		return Exit{Code: -1}
	}
	exit := Exit{
		Code: -1, Signal: res.Signal, Exceeded: res.Exceeded, Stdout: res.Stdout, Stderr: res.Stderr,
		StdoutSize: max(res.StdoutSize, int64(len(res.Stdout))),
		StderrSize: max(res.StderrSize, int64(len(res.Stderr))),
		Truncated:  res.Truncated, Proc: res.Proc, ShellEnded: res.ShellEnded, Outcome: outcomeOf(res),
	}
	if res.ExitCode != nil {
		exit.Code = *res.ExitCode
	}
	return exit
}

// Exec runs a command to its end. A non-zero exit status is no error. After
// [protocol.Timeout], the Exit still has the output so far.
func (c *Client) Exec(ctx context.Context, cmd Command) (Exit, error) {
	return c.exec(ctx, "", cmd)
}

func (c *Client) exec(ctx context.Context, shell string, cmd Command) (Exit, error) {
	req := &protocol.Request{
		Type: protocol.OpExec, Shell: shell, Cmd: cmd.Cmd, Cwd: cmd.Dir, Env: cmd.Env,
		Timeout: cmd.Timeout.Seconds(), Limit: cmd.Limit, Stream: cmd.Stdout != nil || cmd.Stderr != nil,
	}
	if cmd.Limit == 0 && cmd.Stdout != nil && cmd.Stderr != nil {
		req.Limit = streamedLimit
	} else if cmd.Limit == 0 && c.rangeSize() < protocol.DefaultOutput {
		req.Limit = c.streamSize()
	}
	if sized, ok := cmd.Stdin.(interface{ Len() int }); ok && sized.Len() <= c.rangeSize() {
		var err error
		req.Stdin, err = io.ReadAll(cmd.Stdin)
		if err != nil {
			return exitOf(nil), fmt.Errorf("reading the command's input: %w", err)
		}
	} else {
		req.OpenStdin = cmd.Stdin != nil
	}
	if !req.Stream && !req.OpenStdin {
		res, err := c.Do(ctx, req)
		return exitOf(res), err
	}
	res, err := c.execLive(ctx, c.identify(ctx, req), cmd)
	return exitOf(res), err
}

// execLive runs req beside the requests that carry its input and output.
func (c *Client) execLive(parent context.Context, req *protocol.Request, cmd Command) (*protocol.Result, error) {
	ctx, abort := context.WithCancelCause(parent)
	defer abort(nil)
	running, ended := context.WithCancel(ctx)
	var res *protocol.Result
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer ended()
		res, err = c.Do(ctx, req)
	}()
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if !req.OpenStdin {
			return
		}
		if err := c.feed(running, protocol.Request{Target: req.ID, Scope: req.Scope}, cmd.Stdin); err != nil {
			abort(fmt.Errorf("reading the command's input: %w", err))
		}
	}()

	out := follower{
		client: c, source: protocol.Request{Target: req.ID, Scope: req.Scope}, stdout: cmd.Stdout, stderr: cmd.Stderr,
	}
	for req.Stream && !out.eof && running.Err() == nil {
		// A failed poll is tried again while the command runs, which may be
		// waiting for it. A lasting fault reaches the command's result too.
		_, err := out.follow(running)
		if out.writeErr != nil {
			abort(out.writeErr)
		} else if err != nil {
			select {
			case <-running.Done():
			case <-time.After(time.Second):
			}
		}
	}
	<-done
	<-fed
	if res == nil || out.writeErr != nil {
		if parent.Err() == nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return res, err
	}
	if req.Stream {
		outErr := out.finish(ctx, res)
		if outErr != nil {
			err = errors.Join(err, outErr)
		}
	}
	return res, err
}

// feed streams r to a process's input. Only r's own failure is an error: a
// process is free to stop reading.
func (c *Client) feed(ctx context.Context, to protocol.Request, r io.Reader) error {
	refused := false
	err := c.pump(ctx, r, func(data []byte, eof bool) error {
		req := to
		req.Type = protocol.OpProcWrite
		req.Content = data
		req.EOF = eof
		// The caller's supplied id belongs to the command, and a retry's input
		// may arrive in other pieces, so each write gets an id of its own.
		req.ID = rand.Text()
		_, err := c.Do(ctx, &req)
		refused = err != nil
		return err
	})
	if refused || ctx.Err() != nil {
		return nil
	}
	return err
}

// Shell is a stateful shell, which keeps its directory, variables and functions
// from one command to the next. Its commands share a terminal, so their output
// comes as Stdout alone.
type Shell struct {
	client *Client
	id     string
}

// OpenShell starts a stateful shell. The daemon closes one that is left idle.
func (c *Client) OpenShell(ctx context.Context) (*Shell, error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpShellOpen})
	if err != nil {
		return nil, err
	}
	return c.Shell(res.Shell), nil
}

// Shell returns the shell with the given ID, which another client may have opened.
func (c *Client) Shell(id string) *Shell { return &Shell{c, id} }

// ID names the shell at the daemon.
func (s *Shell) ID() string { return s.id }

// Exec is [Client.Exec] in this shell. A timeout interrupts the command and keeps the shell.
func (s *Shell) Exec(ctx context.Context, cmd Command) (Exit, error) {
	return s.client.exec(ctx, s.id, cmd)
}

// Close ends the shell.
func (s *Shell) Close(ctx context.Context) error {
	_, err := s.client.Do(ctx, &protocol.Request{Type: protocol.OpShellClose, Shell: s.id})
	return err
}
