package link

import (
	"context"
	"sync"
	"testing"
	"time"
)

func TestLargeResultsWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		// The test holds the room itself, which spares it from filling all of it.
		const size, fitting, calls = 1 << 20, 4, 12
		zeros := make([]byte, size)
		s := NewServer(ServerConfig{Identity: testIdentity, Mark: func() Mark { return Mark{1, 1} },
			Handler: func(_ context.Context, request []byte, _ Stamp) Message {
				if string(request) != "large" {
					return Message{Head: []byte("re:"), Body: request}
				}
				r.served.Add(1)
				return Message{Body: zeros}
			}})
		r.Cleanup(s.Close)
		r.join(&antenna{binary: true}, s)
		c := r.client(plan{}, true)
		r.echo(c, []byte("connect"))
		var p *peer
		s.mu.Lock()
		for _, p = range s.peers {
		}
		s.mu.Unlock()
		if !p.room.TryAcquire(maxResults) {
			r.Fatal("a small result took room")
		}

		var all sync.WaitGroup
		for i := range calls {
			all.Go(func() {
				patience := time.Hour
				if i%2 == 0 {
					patience = time.Second
				}
				ctx, cancel := context.WithTimeout(r.Context(), patience)
				defer cancel()
				if result, _, err := c.Call(ctx, Message{Head: []byte("large")}); (len(result) == size) != (i%2 == 1) {
					r.Errorf("call %d got %d bytes and %v", i, len(result), err)
				}
			})
		}
		time.Sleep(time.Minute)
		r.echo(c, []byte("small"))
		p.room.Release(fitting * size)
		all.Wait()
		r.echo(c, []byte("acknowledge"))
		if served := r.served.Load(); served != calls+calls/2 {
			r.Errorf("%d results were made; only those still wanted should be made again", served)
		}
		if !p.room.TryAcquire(fitting * size) {
			r.Error("some of the room was never given back")
		}
	})
}
