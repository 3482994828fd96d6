package link

import "time"

// clock never goes back, and runs on while the machine sleeps, which Go's
// monotonic clock does not do on every system.
type clock struct {
	last    time.Time
	elapsed time.Duration
}

func (c *clock) read(now time.Time) time.Duration {
	if !c.last.IsZero() {
		step := max(now.Sub(c.last), 0)
		// The two readings in a Time jitter, which must not add up.
		if wall := now.Round(0).Sub(c.last.Round(0)); wall > step+time.Second {
			step = wall
		}
		c.elapsed += step
	}
	c.last = now
	return c.elapsed
}
