//go:build linux

package helper

import "github.com/towline-dev/towline/internal/disk/warm"

// Warm lists directories of the mount at dir. Calls must not overlap.
func (c *Client) Warm(dir string, steps []warm.Step) error {
	_, err := c.ask(request{Op: opWarm, Mount: dir, Warm: steps}, 0)
	return err
}
