// Package sent lets a tool learn the id and scope that the client gave a command, which it needs
// in order to look at the command's output while the call is still in flight.
package sent

import (
	"context"
	"sync/atomic"

	"github.com/towline-dev/towline/protocol"
)

// Name identifies a request at the daemon.
type Name struct{ Scope, ID string }

// Command holds the name of the latest command that was sent, or nil.
type Command = atomic.Pointer[Name]

type key struct{}

// Watch returns a context whose commands are noted in command.
func Watch(ctx context.Context, command *Command) context.Context {
	return context.WithValue(ctx, key{}, command)
}

// Note records req if it is a command and ctx watches.
func Note(ctx context.Context, req *protocol.Request) {
	command, watches := ctx.Value(key{}).(*Command)
	if watches && req.Type == protocol.OpExec {
		command.Store(&Name{req.Scope, req.ID})
	}
}
