package batch

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// minTogether is the fewest reads that repay the waking of a second thread.
const minTogether = 8

// leadingReads counts the reads at the start of steps. One with if_none_match ends them,
// since it loads its file without asking for room.
func leadingReads(steps []*protocol.Request) int {
	for i, step := range steps {
		if step.Type != protocol.OpRead || step.IfNoneMatch != "" {
			return i
		}
	}
	return len(steps)
}

// together is a run of reads that are served two at a time. No read can change another's
// outcome except by taking its room, so no more of them start once room might run short.
type together struct {
	batch *protocol.Request
	serve func(context.Context, *family.Call)

	// mu guards the rest, and the room.
	mu        sync.Mutex
	room      *resultRoom
	next, end int
	// spare is the room that would be left if every byte so far took the longest escape.
	spare int64
	calls []*family.Call
}

// run returns the calls that it has served, in order. Their results have yet to take their room.
func (t *together) run(ctx context.Context) []*family.Call {
	t.spare = int64(t.room.left - t.room.reserved)
	// Only the request's own goroutine keeps a panic from ending the daemon.
	var fault any
	var helper sync.WaitGroup
	helper.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				fault = fmt.Sprintf("%v\n%s", value, debug.Stack())
			}
		}()
		t.work(ctx)
	})
	defer helper.Wait()
	t.work(ctx)
	helper.Wait()
	if fault != nil {
		panic(fault)
	}
	t.room.tight = t.spare < 0
	return t.calls
}

func (t *together) work(ctx context.Context) {
	for c := t.claim(ctx); c != nil; c = t.claim(ctx) {
		t.serve(ctx, c)
	}
}

// claim returns the next read, or nil if no more should start.
func (t *together) claim(ctx context.Context) *family.Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next == t.end || t.spare < 0 || ctx.Err() != nil {
		return nil
	}
	c := &family.Call{Request: stepOf(t.batch, t.next), Fits: t.fits}
	t.calls = append(t.calls, c)
	t.next++
	return c
}

// fits refuses only what is too large even without the other reads of the run.
func (t *together) fits(size int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spare -= longestEscape*size + otherFields
	return t.room.fits(size)
}
