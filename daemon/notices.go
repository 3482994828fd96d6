//go:build linux

package daemon

import (
	"context"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/state/guest"
)

// tellAgent has a sentence about what the owner did, without its full stop, and the items that it
// speaks of, reach the agent once, in the notice of its next result.
func (d *Daemon) tellAgent(sentence string, items ...string) {
	if err := d.record.notices.Post(sentence, items...); err != nil {
		d.warn(err.Error())
	}
}

func (d *Daemon) announceKill(handle, what string) {
	d.tellAgent("The owner stopped these, so ask before you start them again", handle+" `"+family.Cut(what, 80)+"`")
	d.emit(Event{Kind: EventKilled, Proc: handle, Subject: what})
}

// deliverNotices adds what the agent has yet to be told to a result, if someone will read it there.
func (d *Daemon) deliverNotices(ctx context.Context, c *family.Call) {
	processEnded := c.Proc != "" && c.Result.EOF
	shown := c.News || ops.Of(c.Type).Outcome && c.Result.OK || processEnded
	// The owner's own shell is not the agent.
	if !shown || ctx.Err() != nil || guest.IsOwner(ctx) {
		return
	}
	text, err := d.record.notices.Take()
	c.Notice(text)
	if err != nil {
		d.warn(err.Error())
	}
}
