//go:build unix

package wire

import (
	"net"
	"syscall"
)

// nonblockingWriter returns a function that writes what the kernel takes at
// once, or nil if conn cannot do that. A failure counts as nothing written, so
// the ordinary write that follows reports it.
func nonblockingWriter(conn net.Conn) func([]byte) int {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	return func(p []byte) (n int) {
		_ = raw.Write(func(fd uintptr) bool {
			n, _ = syscall.Write(int(fd), p)
			return true
		})
		return max(n, 0)
	}
}
