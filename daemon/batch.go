//go:build linux

package daemon

import (
	"cmp"
	"context"
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/text/jsonsize"
	"github.com/towline-dev/towline/protocol"
)

// batchRoom is what the steps' results may take of one message. Leaving some out
// beats a result too large to send, which would hide what the other steps did.
const batchRoom = protocol.MaxMessage - 4<<20

func (d *Daemon) batch(ctx context.Context, c *call) error {
	c.result.Results = make([]*protocol.Result, len(c.Requests))
	room := resultRoom{left: batchRoom}
	var skipped error
	for i, given := range c.Requests {
		step := *given
		step.ID, step.Scope = cmp.Or(step.ID, strconv.Itoa(i+1)), c.Scope
		step.Stream, step.OpenStdin = false, false // nobody can follow a step
		if step.Type != protocol.OpChangesUndo && step.Type != protocol.OpChangesDiff {
			step.Task = cmp.Or(step.Task, c.Task)
		}
		if skipped == nil && ctx.Err() != nil {
			skipped = protocol.Errorf(protocol.Canceled, "this step did not run, because the batch was stopped")
		}
		if skipped != nil {
			c.result.Results[i] = protocol.Failure(step.ID, skipped)
			continue
		}
		res := d.handle(ctx, &step)
		if !room.take(&step, res) {
			res = withoutBulk(&step, res)
		}
		c.result.Results[i] = res
		if !res.OK && c.StopOnError {
			skipped = protocol.Errorf(protocol.Canceled, "this step did not run, because step %d failed", i+1)
		}
	}
	return ctx.Err()
}

// resultRoom counts a batch's results against one message. Measuring a read costs a
// quarter as much as making it, so reads count at their worst until room runs short.
type resultRoom struct {
	left       int
	unmeasured []*protocol.Result
	reserved   int
}

func (r *resultRoom) take(step *protocol.Request, res *protocol.Result) bool {
	const longestEscape, otherFields = 6, 512
	worst := longestEscape*(len(res.Content)+len(res.ID)) + otherFields
	if step.Type == protocol.OpRead && res.OK && r.reserved+worst <= r.left {
		r.unmeasured, r.reserved = append(r.unmeasured, res), r.reserved+worst
		return true
	}
	for _, earlier := range r.unmeasured {
		r.left -= encodedSize(earlier)
	}
	r.unmeasured, r.reserved = nil, 0
	size := encodedSize(res)
	if size > r.left {
		return false
	}
	r.left -= size
	return true
}

// encodedSize bounds the result's JSON, without encoding its content.
func encodedSize(res *protocol.Result) int {
	bare := *res
	bare.Content = nil
	data, _ := bare.MarshalJSON() // a result holds nothing that JSON refuses
	const fieldNames = len(`,"content":"","encoding":"base64"`)
	size := len(data) + fieldNames
	if !utf8.Valid(res.Content) {
		return size + base64.StdEncoding.EncodedLen(len(res.Content))
	}
	return size + jsonsize.Text(res.Content)
}

func withoutBulk(step *protocol.Request, res *protocol.Result) *protocol.Result {
	if !step.HasEffects() {
		failure := protocol.Failure(step.ID, protocol.Errorf(protocol.TooLarge, "the batch's results fill one message; send this step by itself"))
		failure.Size = res.Size
		return failure
	}
	res.Stdout, res.Stderr, res.Changed, res.Truncated = nil, nil, nil, true
	res.Notice = "The step ran, but the batch's results fill one message, so its output is left out."
	return res
}
