//go:build linux

package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Inside is the network of a sandbox. Each method returns a descriptor that the caller closes.
type Inside interface {
	// Socket is socket(2) there. The socket does not block.
	Socket(domain, kind, protocol int) (int, error)
	// ProcNet opens its /proc/net.
	ProcNet() (int, error)
	// Asker returns the process that holds a UDP port, and a pidfd of it.
	Asker(port int) (pid, pidfd int, err error)
}

// Attach serves the programs of a sandbox that ignore the proxy's variables, until ctx ends:
// it answers their lookups, and records the connections that lead nowhere. An error says
// which of the two is missing. The sandbox is no less closed without them.
// Commands can bind no port below lowestPort.
func (p *Proxy) Attach(ctx context.Context, inside Inside, lowestPort uint16) error {
	r := &resolver{proxy: p, inside: inside, attached: ctx, lowestPort: lowestPort, last: standIns.Addr()}
	resolving := r.start(ctx)
	if resolving != nil {
		resolving = fmt.Errorf("programs that ignore HTTP_PROXY can look up no host (%w)", resolving)
	}
	watching := p.watchFailures(ctx, r)
	if watching != nil {
		watching = fmt.Errorf("a result cannot name the port of a failed connection (%w)", watching)
	}
	return errors.Join(resolving, watching)
}

// bindInside returns a socket that is bound inside the sandbox. Commands may not bind a port below
// 1024 under bubblewrap, but the daemon may, since its user made the sandbox's user namespace.
func bindInside(inside Inside, domain, kind, protocol int, address unix.Sockaddr) (*os.File, error) {
	fd, err := inside.Socket(domain, kind, protocol)
	if err != nil {
		return nil, err
	}
	if kind == unix.SOCK_STREAM {
		// Otherwise a connection that has ended would hold the port for another minute.
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, address)
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func listenInside(inside Inside, addr netip.Addr, port uint16) (net.Listener, error) {
	address := &unix.SockaddrInet4{Addr: addr.As4(), Port: int(port)}
	file, err := bindInside(inside, unix.AF_INET, unix.SOCK_STREAM, 0, address)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

// whileAttached runs work, which must return once stop is called. That happens when ctx or the Proxy ends.
func (p *Proxy) whileAttached(ctx context.Context, work, stop func()) {
	if !p.begin() {
		stop()
		return
	}
	go func() {
		defer p.running.Done()
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		defer context.AfterFunc(p.ctx, stop)()
		p.guard.Do(work, func() {})
	}()
}
