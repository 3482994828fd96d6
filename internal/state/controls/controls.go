// Package controls is the part of a daemon that only Towline's own commands and console use. Whatever
// package daemon exports is promised for ever, so that package hands these over here instead.
//
// It cannot name the daemon's types, since that package imports it. The comments say what each "any" is.
package controls

import (
	"context"
	"net"

	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/protocol"
)

// Package daemon sets these as the program starts.
var (
	// Of returns the controls of a *daemon.Daemon.
	Of func(daemon any) Controls
	// SetOptions gives a *daemon.Config the Options[daemon.Config] that it was made from.
	// A daemon that starts with it lets the owner change them.
	SetOptions func(config, options any)
)

// Controls work one running daemon. They are safe for concurrent use.
type Controls struct {
	// Config returns the daemon.Config in force, in which each grant is a host, a port or a rule.
	// The caller must not change its lists.
	Config func() any
	// Settings lists the options that the owner can set, each with its values and their sources.
	Settings func() []settings.Option
	// ChangeSettings changes them. If a value is bad, nothing changes.
	ChangeSettings func(settings.Change) (settings.Outcome, error)
	// Ports lists, in order, the TCP ports on which processes of the sandbox listen.
	Ports func() ([]int, error)
	// Dial connects the owner to one. Unlike the agent's net.dial, it needs no approval.
	Dial func(ctx context.Context, port int) (net.Conn, error)
	// Desktop describes the sandbox's desktop, whose port Dial reaches. It returns nil if none is running.
	Desktop func() *protocol.Desktop
}

// Options are the settings from which a command made a Config.
type Options[Config any] interface {
	// List describes those that can be set.
	List() []settings.Option
	// Change gives apply the Config that a change leads to, and keeps the change unless that fails.
	Change(change settings.Change, apply func(Config, settings.Outcome) error) (settings.Outcome, error)
}
