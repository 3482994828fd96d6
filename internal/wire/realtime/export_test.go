package realtime

import (
	"testing"
	"time"
)

// SetWallClock stands in for a machine that sleeps, until the test ends.
func SetWallClock(t *testing.T, clock func() time.Time) {
	real := wallClock
	wallClock = clock
	t.Cleanup(func() { wallClock = real })
}

// Sockets returns how many sockets the client holds or is trying to open.
func (c *Client) Sockets() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.lines)
}
