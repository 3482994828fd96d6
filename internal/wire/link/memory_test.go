package link

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestAPieceClaimsMemoryInProportionToItself(t *testing.T) {
	messages := make([]incoming, 100)
	spent := testenv.Allocated(func() {
		for i := range messages {
			messages[i].add(piece{size: maxMessage, data: []byte{1}})
		}
	})
	if spent > 1<<20 {
		t.Errorf("100 pieces of one byte took %d bytes", spent)
	}
}

func TestAMessageExpandsNoFurtherThanItSays(t *testing.T) {
	first := encoder().EncodeAll(make([]byte, 2000), nil)
	both := encoder().EncodeAll(make([]byte, 1<<20), first)
	if out, err := expand(both, true); err == nil {
		t.Errorf("a message that named 2,000 bytes gave %d", len(out))
	}
}

func TestCompressedRequestsWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		const size, fitting, calls = 1 << 20, 3, 12
		var held atomic.Int32
		finish := make(chan struct{})
		s := r.serverWith(func(_ context.Context, request []byte, _ Stamp) Message {
			if len(request) != size {
				return Message{Head: []byte("re:"), Body: request}
			}
			held.Add(1)
			<-finish
			return Message{Head: []byte("done")}
		})
		// The test holds most of the room itself, which spares it from filling all of it.
		s.largeRoom.TryAcquire(maxServing - fitting*size)
		c := r.client(plan{}, true)
		var all sync.WaitGroup
		for range calls {
			all.Go(func() {
				if _, _, err := c.Call(r.Context(), Message{Body: make([]byte, size)}); err != nil {
					r.Error(err)
				}
			})
		}
		time.Sleep(time.Minute)
		r.echo(c, []byte("small"))
		if held.Load() != fitting {
			r.Errorf("%d requests were expanded, with room for %d", held.Load(), fitting)
		}
		close(finish)
		all.Wait()
	})
}

func TestFramesThatAreNeverAcknowledgedAreNotAllRemembered(t *testing.T) {
	f := flow{window: firstWindow}
	for nonce := range uint64(10 * maxUnacknowledged) {
		f.sent(nonce+1, 1, time.Time{})
	}
	remembered := len(f.frames)
	f.acknowledged(10*maxUnacknowledged, 0, time.Now())
	if remembered > maxUnacknowledged || f.inFlight != 0 {
		t.Errorf("%d frames were remembered, and %d bytes are still in flight", remembered, f.inFlight)
	}
}
