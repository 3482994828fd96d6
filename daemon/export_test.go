//go:build linux

package daemon

import (
	"context"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// ServeUnclassed serves a request as a new operation whose author gave it a
// handler, and said nothing about approvals.
func (d *Daemon) ServeUnclassed(ctx context.Context, req *protocol.Request) *protocol.Result {
	d.handlers[req.Type] = family.Handler{Run: func(context.Context, *family.Call) error { return nil }}
	return d.handle(ctx, req)
}
