//go:build linux

package owner

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/state/session"
)

// Process returns the id of the process whose daemon runs a session. It asks the kernel, so it works on a
// daemon that is stuck, or of any release. The id is 0 if that process is in a PID namespace out of sight.
func Process(s session.Session) (pid int, running bool) {
	conn, err := s.Dial(socketName)
	if err != nil {
		return 0, false
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, true
	}
	_ = raw.Control(func(descriptor uintptr) { // it fails only once the connection is closed
		if peer, err := unix.GetsockoptUcred(int(descriptor), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid, true
}
