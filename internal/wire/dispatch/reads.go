package dispatch

import (
	"context"

	"github.com/towline-dev/towline/protocol"
)

// maxReading bounds the requests that are loading files into memory at once.
// Reads are quick and may be large, so the rest wait.
const maxReading = 8

// readSlot is one request's claim on the limit. Only the request's own goroutine uses it.
type readSlot struct {
	slots chan struct{}
	held  bool
}

type readSlotKey struct{}

// BeforeStep applies the limit on reads to a batch. A [Handler] calls it before each step, and then checks ctx.
// It waits for a slot if the step reads a file, and otherwise gives the slot back, so that a batch that goes on
// to run a command holds up nobody's reads.
func BeforeStep(ctx context.Context, step *protocol.Request) {
	slot, found := ctx.Value(readSlotKey{}).(*readSlot)
	if found {
		slot.prepare(ctx, step)
	}
}

// prepare takes or frees the slot, as req needs. A batch needs what its first step does.
func (s *readSlot) prepare(ctx context.Context, req *protocol.Request) {
	if len(req.Requests) > 0 && req.Type == protocol.OpBatch {
		req = req.Requests[0]
	}
	if req.Type != protocol.OpRead {
		s.release()
		return
	}
	if s.held {
		return
	}
	select {
	case s.slots <- struct{}{}:
		s.held = true
	case <-ctx.Done():
	}
}

func (s *readSlot) release() {
	if s.held {
		<-s.slots
		s.held = false
	}
}
