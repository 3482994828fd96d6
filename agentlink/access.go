package agentlink

import (
	"context"

	"github.com/towline-dev/towline/protocol"
)

// Access is what [Client.RequestAccess] asks for: one of Host, Port and Path.
type Access struct {
	// Host is a host for commands to reach, such as "api.example.com" or "db.example.com:5432".
	Host string
	// Port is a port of the owner's machine, for commands to find on their own localhost.
	Port int
	// Path is a file or directory of the workspace, and Level "read" or "write".
	Path, Level string
	// Reason tells the owner why. It is required.
	Reason string
}

// RequestAccess asks the owner for access, and waits for their answer. Once it is in force, it
// returns how long it lasts: "once" (for the next command, or file operation on the path), "run"
// (until the daemon stops) or "always". It returns "already" if there was no need to ask.
//
// The error is [protocol.Denied] if they refuse, do not answer or take no requests, and
// [protocol.Busy] if they have been asked too often.
func (c *Client) RequestAccess(ctx context.Context, a Access) (granted string, err error) {
	res, err := c.Do(ctx, &protocol.Request{
		Type: protocol.OpAccessRequest, Host: a.Host, Port: a.Port, Path: a.Path, Level: a.Level, Reason: a.Reason,
	})
	if err != nil {
		return "", err
	}
	return res.Granted, nil
}
