//go:build linux

package daemon

import (
	"context"
	"net"
)

// Ports lists, in order, the TCP ports on which processes of the sandbox listen.
func (d *Daemon) Ports() ([]int, error) {
	box := d.sandbox.Current()
	if box == nil {
		return nil, nil
	}
	return box.Ports()
}

// Dial connects the owner to a port of the sandbox. Unlike the agent's net.dial, it needs no approval.
func (d *Daemon) Dial(ctx context.Context, port int) (net.Conn, error) {
	box, err := d.sandbox.Start(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := box.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
