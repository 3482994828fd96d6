//go:build linux

package daemon

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimeoutStandsStillWhilePaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		cause, began := errors.New("too slow"), time.Now()
		ctx, stop := g.withTimeout(t.Context(), 10*time.Second, cause)
		defer stop()
		time.Sleep(4 * time.Second)
		g.setPaused(true)
		restart := g.stopClock()
		time.Sleep(time.Minute)
		g.setPaused(false)
		time.Sleep(time.Minute)
		restart()
		<-ctx.Done()
		if took := time.Since(began); took != 130*time.Second || context.Cause(ctx) != cause {
			t.Errorf("ended after %v with %v", took, context.Cause(ctx))
		}
	})
}
