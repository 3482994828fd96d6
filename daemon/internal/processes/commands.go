//go:build linux

package processes

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// keptOutputs is how many finished commands keep their output for proc.read.
const keptOutputs = 32

// liveCommand is a shell.exec that other requests can read from and write to.
type liveCommand struct {
	handle    string
	request   int64
	scope, id string
	script    string
	timer     *clock.Timer
	output    *runtime.Output
	// input is nil unless the command has open_stdin.
	input *io.PipeWriter
}

// commands holds the running commands, and the last few that left output to fetch.
type commands struct {
	mu            sync.Mutex
	running, kept []*liveCommand
	// arrival is closed by the next add, if anyone waits for it.
	arrival chan struct{}
}

func (t *commands) add(command *liveCommand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = append(t.running, command)
	if t.arrival != nil {
		close(t.arrival)
		t.arrival = nil
	}
}

// finish releases a command's output, or keeps it in place of the oldest.
func (t *commands) finish(command *liveCommand, keep bool) {
	dropped := t.retire(command, keep)
	if dropped != nil {
		dropped.output.Release()
	}
}

func (t *commands) retire(command *liveCommand, keep bool) (dropped *liveCommand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = slices.DeleteFunc(t.running, func(c *liveCommand) bool { return c == command })
	if !keep {
		return command
	}
	t.kept = append(t.kept, command)
	if len(t.kept) > keptOutputs {
		dropped = t.kept[0]
		t.kept = slices.Delete(t.kept, 0, 1)
	}
	return dropped
}

// find returns a command that matches, or else a channel to wait on for more.
func (t *commands) find(matches func(*liveCommand) bool) (*liveCommand, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, list := range [][]*liveCommand{t.running, t.kept} {
		if i := slices.IndexFunc(list, matches); i >= 0 {
			return list[i], nil
		}
	}
	if t.arrival == nil {
		t.arrival = make(chan struct{})
	}
	return nil, t.arrival
}

// target returns the command that a request names as its target, or nil once
// ctx ends. It waits, since messages overtake each other.
func (t *commands) target(ctx context.Context, req *protocol.Request) *liveCommand {
	for {
		command, arrival := t.find(func(c *liveCommand) bool { return c.id == req.Target && c.scope == req.Scope })
		if command != nil {
			return command
		}
		select {
		case <-arrival:
		case <-ctx.Done():
			return nil
		}
	}
}

func (t *commands) releaseKept() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, command := range t.kept {
		command.output.Release()
	}
	t.kept = nil
}
