//go:build !linux

package phoenix

import "net"

// directIO returns nil: here every write goes through the queue.
func directIO(net.Conn) (read, write func([]byte) int) { return nil, nil }
