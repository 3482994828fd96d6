//go:build linux

package helper

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/echo"
)

// Echo plays a step in the mount at dir. Calls must not overlap.
func (c *Client) Echo(dir string, step echo.Step) error {
	_, err := c.ask(request{Op: opEcho, Mount: dir, Echo: step}, 0)
	return err
}

// HasChildren is a cheap form of [Client.Active], which also counts a process that has just ended.
func (c *Client) HasChildren() bool {
	r, err := c.ask(request{Op: opHasChildren}, 0)
	return err == nil && r.Active
}

// playEchoes keeps its thread for the helper's whole life. Nothing else then runs on
// it, and its ID, by which the mount's server knows it, passes to no other.
func (s *server) playEchoes() {
	runtime.LockOSThread()
	var player echo.Player
	for req := range s.echoes {
		s.reply(req.ID, reply{}, player.Play(req.Mount, req.Echo))
	}
}

// hasChildren covers every process, since the helper inherits those whose parents end.
func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != unix.ECHILD
}
