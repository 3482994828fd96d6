package clock

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimeoutStandsStillWhilePaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		cause, began := errors.New("too slow"), time.Now()
		ctx, timer := g.WithTimeout(t.Context(), 10*time.Second, cause)
		defer timer.Close()
		time.Sleep(4 * time.Second)
		g.SetPaused(true)
		restart := timer.Hold()
		time.Sleep(time.Minute)
		g.SetPaused(false)
		time.Sleep(time.Minute)
		restart()
		<-ctx.Done()
		if took := time.Since(began); took != 130*time.Second || context.Cause(ctx) != cause {
			t.Errorf("ended after %v with %v", took, context.Cause(ctx))
		}
	})
}

func TestHoldStopsOneTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		heldCtx, held := g.WithTimeout(t.Context(), time.Second, nil)
		defer held.Close()
		otherCtx, other := g.WithTimeout(t.Context(), time.Second, nil)
		defer other.Close()
		held.Hold()
		time.Sleep(time.Minute)
		if heldCtx.Err() != nil || otherCtx.Err() == nil {
			t.Errorf("the held timer: %v; the other: %v", heldCtx.Err(), otherCtx.Err())
		}
	})
}
