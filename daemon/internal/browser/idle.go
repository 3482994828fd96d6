//go:build linux

package browser

import (
	"context"
	"fmt"
	"time"
)

// idleLife is how long a browser outlasts its latest action. It holds hundreds of megabytes, and
// keeps a sandbox from counting as quiet. Tests shorten it.
var idleLife = 30 * time.Minute

// restartIdleTimer is called at the end of a turn, and ends the browser if no other follows in time.
// A pause does not count. The family keeps the ended browser, so that the next action learns why.
func (f *Family) restartIdleTimer(b *browser) {
	if b.idleTimer != nil {
		b.idleTimer.Close()
	}
	// The owner may be using one that has a window.
	if b.hasWindow {
		return
	}
	idle := fmt.Errorf("nothing used it for %g minutes", idleLife.Minutes())
	ctx, timer := f.config.Gate.WithTimeout(b.alive, idleLife, idle)
	b.idleTimer = timer
	context.AfterFunc(ctx, func() {
		timer.Close()
		if context.Cause(ctx) != idle {
			return
		}
		f.turn <- struct{}{}
		defer func() { <-f.turn }()
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.browser == b && b.idleTimer == timer {
			b.fail(idle)
			b.stop()
		}
	})
}
