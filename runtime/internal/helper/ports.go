//go:build linux

package helper

import (
	"slices"
	"strconv"
	"strings"
)

// Ports lists, in order, the TCP ports on which the sandbox's processes listen.
func (c *Client) Ports() ([]int, error) {
	r, err := c.ask(request{Op: opPorts}, 0)
	return r.Ports, err
}

// listeningPorts leaves out the sockets of the host and of the proxy, which no process of the sandbox holds.
func listeningPorts() []int {
	holders := socketHolders()
	var ports []int
	for _, socket := range tcpSockets() {
		_, digits, _ := strings.Cut(socket.local, ":")
		port, err := strconv.ParseUint(digits, 16, 16)
		if err == nil && socket.listening && holders[socket.inode] != 0 {
			ports = append(ports, int(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
