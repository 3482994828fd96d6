//go:build !unix

package wire

import "net"

// nonblockingWriter returns nil: here every write goes through the queue.
func nonblockingWriter(net.Conn) func([]byte) int { return nil }
