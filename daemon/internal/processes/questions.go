//go:build linux

package processes

import (
	"context"
	"maps"
	"slices"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/family"
)

// Commands and their input are shown whole, since the end could be the part that matters.

const commandScope = "this exact command"

func describeExec(_ context.Context, c *family.Call, q *approvals.Question) error {
	q.Add("shell", c.Shell) // its state changes what the command means
	addSetting(c, q)
	q.Add("input", string(c.Stdin))
	q.Covers(commandScope)
	return nil
}

func describeShell(_ context.Context, c *family.Call, q *approvals.Question) error {
	addSetting(c, q)
	q.Covers(commandScope)
	return nil
}

func describeStart(_ context.Context, c *family.Call, q *approvals.Question) error {
	addSetting(c, q)
	if c.PTY {
		q.Add("runs", "in a terminal")
	}
	if c.Restart {
		q.Add("restarts", "whenever it fails")
	}
	q.Covers(commandScope)
	return nil
}

func addSetting(c *family.Call, q *approvals.Question) {
	q.Add("directory", c.Cwd)
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		q.Add("variable", name+"="+c.Env[name])
	}
}

func (f *Family) describeInput(ctx context.Context, c *family.Call, q *approvals.Question) error {
	if len(c.Content) == 0 {
		q.Needless = true
		return nil
	}
	if c.Proc != "" {
		process, err := f.Process(c.Proc)
		if err != nil {
			return err
		}
		q.Add("process", process.Status().Script)
	} else {
		command, err := f.awaitReader(ctx, c)
		if err != nil {
			return err
		}
		// The agent may give the request's ID to another command later, but not our handle.
		q.Subject = command.handle
		q.Hold = command.timer.Hold
		q.Add("process", command.script)
	}
	q.Covers("all input to this process")
	q.Add("input", string(c.Content))
	return nil
}
