//go:build linux

package daemon

import (
	"sync/atomic"
	"time"
)

// idleAfter keeps warming out of the gaps in a program's run of requests. A model's are far longer.
const idleAfter = 50 * time.Millisecond

// activity follows the requests that are not routine. A poll can run for as long as a session.
type activity struct {
	running atomic.Int64
	// ended is when the last one ended, as a time since the daemon started.
	ended atomic.Int64
}

func (d *Daemon) beginActivity() { d.activity.running.Add(1) }

func (d *Daemon) endActivity() {
	d.activity.ended.Store(int64(time.Since(d.started)))
	d.activity.running.Add(-1)
}

// idle reports whether the sandbox may warm the mount now.
func (d *Daemon) idle() bool {
	if d.activity.running.Load() > 0 || d.gate.Paused() || d.unpaired.Load() {
		return false
	}
	return time.Since(d.started)-time.Duration(d.activity.ended.Load()) > idleAfter
}
