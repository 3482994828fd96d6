package link

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// job is a request that has arrived whole.
type job struct {
	ctx  context.Context
	call *call
	in   incoming
}

// start serves a request on a goroutine that has served one before if it can,
// since growing a new stack takes longer than reading a small file.
func (p *peer) start(first job) {
	select {
	case p.standby <- first:
		return
	default:
	}
	go p.work(first)
}

// work serves a request, and then stands by for the next unless another goroutine already does.
func (p *peer) work(next job) {
	for {
		p.serve(next.ctx, next.call, next.in)
		anotherStands := p.standing.Swap(true)
		if anotherStands {
			return
		}
		select {
		case next = <-p.standby:
			p.standing.Store(false)
		case <-p.life.Done():
			return
		}
	}
}

func (p *peer) serve(ctx context.Context, call *call, in incoming) {
	result, reserved := p.expandAndAnswer(ctx, call, in)
	out := prepare(result, p.compresses())
	p.server.mu.Lock()
	if p.wantsLocked(call) {
		call.out, call.reserved = out, reserved
	} else {
		p.room.Release(reserved)
	}
	p.server.serving--
	paced := p.pace > 0
	p.server.mu.Unlock()
	// Sending from here saves waking another thread.
	if paced || !p.turn.try() {
		p.wake.raise()
		return
	}
	defer p.turn.end()
	until := p.sendDue(p.life)
	if time.Until(until) <= maxProbe {
		p.wake.raise() // the client set a pace meanwhile, so run must send the rest
	}
}

func (p *peer) compresses() bool {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.terms.compress && !p.isNearby(p.path)
}

// expandAndAnswer is answer, once the server has room for the expanded request. A few bytes can expand to 32 MiB.
func (p *peer) expandAndAnswer(ctx context.Context, call *call, in incoming) (Message, int64) {
	room, weight := p.server.smallRoom, int64(1)
	if size := expandedSize(in.data, in.compressed); size > smallMessage {
		room, weight = p.server.largeRoom, int64(size)
	}
	entered := room.TryAcquire(weight)
	if !entered {
		entered = p.awaitRoom(room, weight, call, len(in.data))
	}
	if !entered {
		return Message{}, 0
	}
	defer room.Release(weight)
	request, err := expand(in.data, in.compressed)
	if err != nil {
		request = nil
	}
	return p.answer(ctx, call, request)
}

// awaitRoom takes weight from room, unless the client gives up the call meanwhile.
func (p *peer) awaitRoom(room *semaphore.Weighted, weight int64, call *call, size int) bool {
	const goroutineSize = 8 << 10
	p.waiting.Add(int64(size + goroutineSize))
	defer p.waiting.Add(-int64(size + goroutineSize))
	if err := room.Acquire(p.life, weight); err != nil {
		return false
	}
	if !p.wants(call) {
		room.Release(weight)
		return false
	}
	return true
}

// answer returns a call's result, and the room that it has taken. A result's size
// is known only once it is made, so a large one that does not fit is thrown away
// and asked for again in its turn, as it would be on a new connection.
func (p *peer) answer(ctx context.Context, call *call, request []byte) (Message, int64) {
	handler := p.server.config.Handler
	result := handler(ctx, request, call.stamp)
	size := int64(result.Len())
	if size <= smallMessage {
		return result, 0
	}
	if p.room.TryAcquire(size) {
		return result, size
	}
	if err := p.room.Acquire(p.life, size); err != nil {
		return Message{}, 0
	}
	if !p.wants(call) {
		return Message{}, size
	}
	return handler(ctx, request, Stamp{call.stamp.Mark, true}), size
}

func (p *peer) wants(call *call) bool {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.wantsLocked(call)
}

func (p *peer) wantsLocked(call *call) bool {
	if p.dropped {
		return false
	}
	i, found := p.find(call.number)
	return found && p.calls[i] == call
}
