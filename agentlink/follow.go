package agentlink

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/towline-dev/towline/protocol"
)

// follower copies a process's output to two writers. Its cursor makes a lost
// or repeated poll harmless.
type follower struct {
	client *Client
	// source has the Proc, or the Target and Scope, to read from.
	source         protocol.Request
	stdout, stderr io.Writer

	cursor   string
	eof      bool
	skipped  bool // the daemon no longer had some of the output
	writeErr error
}

// streamSize is the most of each of stdout and stderr that one result should carry.
func (c *Client) streamSize() int { return c.rangeSize() / 2 }

// follow polls until the output ends, and returns the last answer.
func (f *follower) follow(ctx context.Context) (*protocol.Result, error) {
	for {
		req := f.source
		req.Type = protocol.OpProcRead
		req.Cursor = f.cursor
		req.Wait = protocol.MaxWait
		req.Length = int64(f.client.streamSize())
		res, err := f.client.Do(ctx, &req)
		if err != nil {
			return nil, err
		}
		f.cursor = res.Cursor
		f.eof = res.EOF
		f.skipped = f.skipped || res.Truncated
		err = f.write(res.Stdout, res.Stderr)
		if err != nil || f.eof {
			return res, err
		}
	}
}

func (f *follower) write(stdout, stderr []byte) error {
	if f.stdout != nil && len(stdout) > 0 {
		_, f.writeErr = f.stdout.Write(stdout)
	}
	if f.stderr != nil && len(stderr) > 0 && f.writeErr == nil {
		_, f.writeErr = f.stderr.Write(stderr)
	}
	return f.writeErr
}

// finish writes what is left of a command's output once its result has come:
// from the result if that has it all, which saves a round trip.
func (f *follower) finish(ctx context.Context, res *protocol.Result) error {
	switch {
	case f.eof:
	case res.Truncated:
		if res.Proc != "" {
			f.source = protocol.Request{Proc: res.Proc}
		}
		if _, err := f.follow(ctx); err != nil {
			return fmt.Errorf("fetching the rest of the output: %w", err)
		}
	default:
		var stdoutAt, stderrAt uint
		_, err := fmt.Sscanf(f.cursor, "%d:%d", &stdoutAt, &stderrAt)
		if err != nil && f.cursor != "" {
			return malformed(protocol.OpProcRead, "cursor")
		}
		if err := f.write(after(res.Stdout, stdoutAt), after(res.Stderr, stderrAt)); err != nil {
			return err
		}
	}
	if f.skipped {
		return errors.New("the command ran, but the daemon no longer had all of its output")
	}
	return nil
}

func after(data []byte, offset uint) []byte { return data[min(offset, uint(len(data))):] }
