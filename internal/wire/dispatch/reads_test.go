package dispatch_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/protocol"
)

func TestBatchesShareTheLimitOnReadsAndCommandsDoNotHoldIt(t *testing.T) {
	read, hourLong := &protocol.Request{Type: protocol.OpRead, Path: "f"}, command("sleep", 3600)
	for name, steps := range map[string][]*protocol.Request{
		"one step":         {read},
		"after a command":  {hourLong, read, read},
		"before a command": {read, hourLong},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var loading, tooMany atomic.Int32
				handler := func(ctx context.Context, batch *protocol.Request) *protocol.Result {
					for _, step := range batch.Requests {
						dispatch.BeforeStep(ctx, step)
						if step.Type == protocol.OpExec {
							time.Sleep(time.Hour)
							continue
						}
						if loading.Add(1) > 8 {
							tooMany.Add(1)
						}
						time.Sleep(time.Millisecond)
						loading.Add(-1)
					}
					return &protocol.Result{OK: true}
				}
				d := must(dispatch.Open(t.TempDir(), handler, dispatch.Options{}))
				defer d.Close()
				start := time.Now()
				inParallel(100, 100, func(i int) {
					result := d.Do(t.Context(), &protocol.Request{
						Type: protocol.OpBatch, ID: fmt.Sprint(i), Requests: steps,
					})
					if !result.OK {
						t.Error(result.Message)
					}
				})
				if took := time.Since(start); tooMany.Load() > 0 || took > time.Hour+time.Second {
					t.Errorf("%d reads passed the limit, and the batches took %v", tooMany.Load(), took)
				}
			})
		})
	}
}
