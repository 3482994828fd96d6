//go:build linux

package session

import (
	"fmt"
	"net"
	"os"
)

// Listen opens a socket in the session's directory, which only the owner can enter and no
// sandbox sees. The caller must hold the session's lock. Closing it leaves the name behind.
func (s Session) Listen(name string) (*net.UnixListener, error) {
	os.Remove(s.Path(name)) // left by the last daemon
	listener, err := viaDirectory(s, name, net.ListenUnix)
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(s.Path(name), 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// Dial connects to a socket that [Session.Listen] opened.
func (s Session) Dial(name string) (*net.UnixConn, error) {
	return viaDirectory(s, name, func(network string, address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, address)
	})
}

// viaDirectory gives use a short name for a socket, whose real path may be
// longer than the 108 bytes that an address holds.
func viaDirectory[T any](s Session, name string, use func(string, *net.UnixAddr) (T, error)) (result T, err error) {
	dir, err := os.Open(s.Path("."))
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use("unix", &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)})
}
