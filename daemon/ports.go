//go:build linux

package daemon

import (
	"context"
	"net"
)

func (d *Daemon) ports() ([]int, error) {
	box := d.sandbox.Current()
	if box == nil {
		return nil, nil
	}
	return box.Ports()
}

func (d *Daemon) dial(ctx context.Context, port int) (net.Conn, error) {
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
