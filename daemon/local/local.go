//go:build linux

// Package local gives an agent a guarded sandbox on a folder of this machine,
// with no pairing and no network in between.
//
// A program that uses it must call [daemon.Init] first in main.
package local

import (
	"context"
	"errors"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
)

// Sandbox is a client joined to a daemon in the same process.
type Sandbox struct {
	*agentlink.Client
	// Daemon is the owner's side.
	Daemon *daemon.Daemon
}

// Start starts a daemon and returns its client. The context governs only the starting.
func Start(ctx context.Context, config daemon.Config) (*Sandbox, error) {
	d, err := daemon.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Sandbox{Client: agentlink.NewClient(d), Daemon: d}, nil
}

// Close stops the client and the daemon.
func (s *Sandbox) Close() error { return errors.Join(s.Client.Close(), s.Daemon.Close()) }
