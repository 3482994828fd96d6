// Package memnet is a network in memory, since testing/synctest cannot wait for real sockets.
package memnet

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// Network connects clients to one listener. Under synctest, make it inside the bubble.
type Network struct {
	listener atomic.Pointer[memoryListener]
}

// New returns a network on which nothing listens yet.
func New() *Network { return new(Network) }

// Listen returns a new listener. It takes the place of any
// earlier one, as a restarted relay takes its old port.
func (n *Network) Listen() net.Listener {
	listener := &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	n.listener.Store(listener)
	return listener
}

// Dial connects to the listener, whatever the address.
func (n *Network) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if listener := n.listener.Load(); listener != nil {
		near, far := net.Pipe()
		select {
		case listener.conns <- far:
			return near, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-listener.closed:
		}
	}
	return nil, errors.New("connection refused")
}

type memoryListener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr is on loopback, which clients never reach through a proxy.
func (l *memoryListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }
