//go:build linux

package helper

import "golang.org/x/sys/unix"

// SocketKind holds the arguments of socket(2).
type SocketKind struct{ Domain, Type, Protocol int }

// Socket returns a new, unbound socket of the sandbox's network. The caller binds it,
// since the helper has no right to ports below 1024, and closes it.
func (c *Client) Socket(domain, kind, protocol int) (fd int, err error) {
	r, err := c.ask(request{Op: opSocket, Socket: SocketKind{domain, kind, protocol}}, 1)
	if err != nil {
		return -1, err
	}
	return r.fds[0], nil
}

// ProcNet returns the sandbox's /proc/net, which the caller closes.
func (c *Client) ProcNet() (fd int, err error) {
	r, err := c.ask(request{Op: opProcNet}, 1)
	if err != nil {
		return -1, err
	}
	return r.fds[0], nil
}

func newSocket(kind SocketKind) ([]int, error) {
	fd, err := unix.Socket(kind.Domain, kind.Type|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, kind.Protocol)
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}

func openProcNet() ([]int, error) {
	fd, err := unix.Open("/proc/self/net", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}
