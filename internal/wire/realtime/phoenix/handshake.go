package phoenix

import (
	"fmt"
	"net"
)

// HandshakeConn bounds a server's answer to an upgrade, whose headers the WebSocket library would read without limit.
type HandshakeConn struct {
	net.Conn
	// Limit is in bytes. Set it to zero once the socket is open.
	Limit int
	read  int
}

func (c *HandshakeConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read += n
	if c.Limit > 0 && c.read > c.Limit {
		return 0, fmt.Errorf("the answer to the upgrade is longer than %d KiB", c.Limit>>10)
	}
	return n, err
}
