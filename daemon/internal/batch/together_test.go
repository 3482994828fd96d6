package batch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

func reads(count int) *family.Call {
	c := &family.Call{Request: new(protocol.Request), Result: new(protocol.Result)}
	for range count {
		c.Requests = append(c.Requests, &protocol.Request{Type: protocol.OpRead})
	}
	return c
}

func TestOnlyReadsThatCannotAffectEachOtherOverlap(t *testing.T) {
	// Each step takes a second, so the time tells how many ran at once.
	for name, test := range map[string]struct {
		change  func(*family.Call)
		seconds time.Duration
	}{
		"reads":            {func(*family.Call) {}, 10},
		"a write between":  {func(c *family.Call) { c.Requests[9].Type = protocol.OpWrite }, 5 + 1 + 5},
		"a cached read":    {func(c *family.Call) { c.Requests[3].IfNoneMatch = "hash" }, 3 + 1 + 8},
		"stop_on_error":    {func(c *family.Call) { c.StopOnError = true }, 20},
		"a grant for once": {func(c *family.Call) { c.InTurn = true }, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, began := reads(20), time.Now()
			test.change(c)
			err := Run(t.Context(), c, func(_ context.Context, step *family.Call) {
				time.Sleep(time.Second)
				step.Result = &protocol.Result{ID: step.ID, OK: true}
			})
			if took := time.Since(began); err != nil || took != test.seconds*time.Second {
				t.Errorf("%s: took %v (%v), want %d s", name, took, err, test.seconds)
			}
			for i, res := range c.Result.Results {
				if res.ID != fmt.Sprint(i+1) {
					t.Errorf("%s: result %d is that of step %s", name, i+1, res.ID)
				}
			}
		})
	}
}

func TestTheSameReadsFitTogetherAsInTurn(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte(strings.Repeat("a", protocol.MaxContent))
	for range 5 {
		var lengths []int64
		for range 16 {
			lengths = append(lengths, []int64{100, 3 << 20, protocol.MaxContent}[random.IntN(3)])
		}
		outcomes := func(inTurn bool) (codes []protocol.Code) {
			c := reads(len(lengths))
			c.InTurn = inTurn
			for i, step := range c.Requests {
				step.Length = lengths[i]
			}
			synctest.Test(t, func(t *testing.T) {
				_ = Run(t.Context(), c, func(_ context.Context, step *family.Call) {
					time.Sleep(time.Second) // so that two have started before either asks
					step.Result = &protocol.Result{OK: true, Content: text[:step.Length]}
					if err := step.Fits(step.Length); err != nil {
						step.Result = protocol.Failure(step.ID, err)
					}
				})
			})
			for _, res := range c.Result.Results {
				codes = append(codes, res.Error)
			}
			return codes
		}
		if got, want := outcomes(false), outcomes(true); !slices.Equal(got, want) {
			t.Errorf("reads of %v: got %q, want %q", lengths, got, want)
		}
	}
}

func TestAStoppedBatchStartsNoMoreReads(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	c := reads(20)
	var served atomic.Int32
	err := Run(ctx, c, func(_ context.Context, step *family.Call) {
		stop()
		served.Add(1)
		step.Result = &protocol.Result{OK: true}
	})
	ran := slices.IndexFunc(c.Result.Results, func(res *protocol.Result) bool { return res.Error == protocol.Canceled })
	if err == nil || ran > 2 || ran != int(served.Load()) {
		t.Errorf("%d were served and %d reported (%v)", served.Load(), ran, err)
	}
}

func TestAPanicInEitherReadReachesTheCaller(t *testing.T) {
	for _, faulty := range []string{"1", "2"} {
		var started sync.WaitGroup
		started.Add(2)
		func() {
			defer func() {
				if value := fmt.Sprint(recover()); !strings.Contains(value, "broken") {
					t.Errorf("step %s: recovered %s", faulty, value)
				}
			}()
			_ = Run(t.Context(), reads(minTogether), func(_ context.Context, step *family.Call) {
				if step.ID == "1" || step.ID == "2" {
					started.Done()
					started.Wait()
				}
				if step.ID == faulty {
					panic("broken")
				}
				step.Result = &protocol.Result{OK: true}
			})
		}()
	}
}
