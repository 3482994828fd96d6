// Package batch runs the steps of a batch in order, apart from reads that can overlap, and
// keeps their results within one message.
package batch

import (
	"cmp"
	"context"
	"strconv"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/protocol"
)

// Run answers a batch. It passes each step to serve, which must treat it like any request,
// and may be called concurrently.
func Run(ctx context.Context, c *family.Call, serve func(context.Context, *family.Call)) error {
	c.Result.Results = make([]*protocol.Result, len(c.Requests))
	room := resultRoom{left: batchRoom}
	var skipped error
	var served []*family.Call // ahead of their turn, from step i on
	for i := range c.Requests {
		if skipped == nil && len(served) == 0 {
			dispatch.BeforeStep(ctx, c.Requests[i])
			served = serveAhead(ctx, c, i, &room, serve)
		}
		if len(served) > 0 {
			c.Result.Results[i] = settleRead(served[0], &room)
			served = served[1:]
			continue
		}
		step := stepOf(c.Request, i)
		if skipped == nil && ctx.Err() != nil {
			skipped = protocol.Errorf(protocol.Canceled, "this step did not run, because the batch was stopped")
		}
		if skipped != nil {
			c.Result.Results[i] = protocol.Failure(step.ID, skipped)
			continue
		}
		res := runStep(ctx, step, &room, serve)
		c.Result.Results[i] = res
		if !res.OK && c.StopOnError {
			skipped = protocol.Errorf(protocol.Canceled, "this step did not run, because step %d failed", i+1)
		}
	}
	return ctx.Err()
}

// stepOf returns a copy of a step, with what it inherits from its batch.
func stepOf(batch *protocol.Request, index int) *protocol.Request {
	step := *batch.Requests[index]
	step.ID = cmp.Or(step.ID, strconv.Itoa(index+1))
	step.Scope = batch.Scope
	step.Stream, step.OpenStdin = false, false // nobody can follow a step
	if !ops.Of(step.Type).SelectsByTask {
		step.Task = cmp.Or(step.Task, batch.Task)
	}
	return &step
}

func runStep(
	ctx context.Context, step *protocol.Request, room *resultRoom, serve func(context.Context, *family.Call),
) *protocol.Result {
	if room.refuses(step) {
		return protocol.Failure(step.ID, errFull)
	}
	c := &family.Call{Request: step, Fits: room.fits}
	serve(ctx, c)
	if room.take(step, c.Result) {
		return c.Result
	}
	return withoutBulk(step, c.Result)
}

// serveAhead serves a run of reads from the given step on, if they can overlap.
func serveAhead(
	ctx context.Context, c *family.Call, from int, room *resultRoom, serve func(context.Context, *family.Call),
) []*family.Call {
	if c.StopOnError || c.InTurn || room.tight {
		return nil
	}
	count := leadingReads(c.Requests[from:])
	if count < minTogether {
		return nil
	}
	reads := together{batch: c.Request, serve: serve, room: room, next: from, end: from + count}
	return reads.run(ctx)
}

// settleRead gives a read that was served ahead the result that it would have had in its turn.
func settleRead(c *family.Call, room *resultRoom) *protocol.Result {
	refused := c.Result.OK && room.fits(int64(len(c.Result.Content))) != nil
	if !refused && room.take(c.Request, c.Result) {
		return c.Result
	}
	return withoutBulk(c.Request, c.Result)
}

func withoutBulk(step *protocol.Request, res *protocol.Result) *protocol.Result {
	if !step.HasEffects() {
		failure := protocol.Failure(step.ID, errFull)
		failure.Size = res.Size
		return failure
	}
	res.Stdout, res.Stderr, res.Changed = nil, nil, nil
	res.Truncated = true
	res.Notice = "The step ran, but the batch's results fill one message, so its output is left out."
	return res
}
