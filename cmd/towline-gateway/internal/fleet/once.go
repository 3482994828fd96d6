package fleet

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// onceOnly stands before the daemon of a hosted session in a cluster. The daemon's
// journal keeps a request from running twice, but its newest part is lost with the
// volume. So the database hears of each request with effects before it runs.
type onceOnly struct {
	fleet   *Fleet
	session *session
	daemon  agentlink.Handler
}

// Do implements [agentlink.Handler].
func (o onceOnly) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	if !req.HasEffects() {
		return o.daemon.Do(ctx, req)
	}
	f, s := o.fleet, o.session
	number, err := o.begin(ctx, req)
	if errors.Is(err, protocol.Unavailable) {
		tripOf(ctx).refuse(err)
	}
	if err != nil {
		return protocol.Failure(req.ID, err)
	}
	result := o.daemon.Do(ctx, req)
	var untold time.Time
	var lapsed bool
	f.update(func() {
		s.finished = append(s.finished, number)
		lapsed = s.term.isOver()
		if !lapsed && result.OK && ops.Of(req.Type).Outcome {
			untold, s.Untold = s.Untold, time.Time{}
		}
	})
	if lapsed {
		// Another replica may be going on without this change, so it must not be acknowledged.
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Interrupted,
			"the sandbox's server lost touch with its cluster, so the request may or may not have run"))
	}
	if !untold.IsZero() {
		result.Notice = strings.TrimSpace(fmt.Sprintf(
			"The sandbox's server was lost, so its files are as they were at %s, and its processes are gone. %s",
			untold.Format(time.RFC3339), result.Notice))
	}
	return result
}

// begin returns only errors that are fit for the caller.
func (o onceOnly) begin(ctx context.Context, req *protocol.Request) (number int64, err error) {
	f, s := o.fleet, o.session
	if f.Status().BlobsDown {
		return 0, store.ErrBlobsDown // no snapshot would bound what can be lost
	}
	name := sha256.Sum256([]byte(req.Scope + "\x00" + req.ID))
	number, lost, err := f.replica.db.BeginRequest(context.WithoutCancel(ctx), f.record(s), name[:16])
	switch {
	case errors.Is(err, store.ErrFenced):
		f.update(func() { s.doubted = true })
		return 0, store.ErrFenced
	case err != nil:
		f.reportOnce(err, "noting a request")
		return 0, store.ErrDatabaseDown
	case lost:
		return 0, protocol.Errorf(protocol.Interrupted, "the request may or may not have run: it reached a server "+
			"that has since been lost; check its effects before repeating it under a new id")
	}
	return number, nil
}
