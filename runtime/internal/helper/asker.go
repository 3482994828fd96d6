//go:build linux

package helper

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Asker finds the process that holds a UDP port of the sandbox, as one does while it looks up a name.
// pidfd becomes readable when the process has ended, and the caller closes it.
func (c *Client) Asker(port int) (pid, pidfd int, err error) {
	r, err := c.ask(request{Op: opAsker, FromPort: port}, 1)
	if err != nil {
		return 0, -1, err
	}
	return r.Pid, r.fds[0], nil
}

func asker(port int) (reply, error) {
	const local, inode = 1, 9
	holders := socketHolders()
	for _, path := range []string{"/proc/net/udp", "/proc/net/udp6"} {
		table, _ := os.ReadFile(path) // the second is absent without IPv6
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) <= inode || !strings.HasSuffix(fields[local], portSuffix(port)) {
				continue
			}
			pid := holders[fields[inode]]
			if pid == 0 {
				continue
			}
			pidfd, err := unix.PidfdOpen(pid, 0)
			if err != nil {
				return reply{}, err
			}
			return reply{Pid: pid, fds: []int{pidfd}}, nil
		}
	}
	return reply{}, errors.New("no process of the sandbox is seen to hold that port")
}
