package fleet

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
)

// recoverInto, when deferred, turns a panic into the function's error. A panic that
// reached the top of a goroutine would end the sessions of every tenant.
func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}

// contain returns the error of work, or its panic as one.
func contain(work func() error) (err error) {
	defer recoverInto(&err)
	return work()
}

// containedHost reports the panics of a Host as errors. The Host is what handles
// tenants' files, archives and rules, and after an error the fleet frees the slot,
// lock and reservation that it held.
type containedHost struct{ host hosted.Host }

func (c containedHost) Create(dir string, archive io.Reader) (files int, err error) {
	defer recoverInto(&err)
	return c.host.Create(dir, archive)
}

func (c containedHost) Import(dir string, archive io.Reader) (_ hosted.Policy, err error) {
	defer recoverInto(&err)
	return c.host.Import(dir, archive)
}

func (c containedHost) Inherit(dir, old string) (err error) {
	defer recoverInto(&err)
	return c.host.Inherit(dir, old)
}

func (c containedHost) Export(ctx context.Context, dir string, p hosted.Policy, b hosted.Box, w io.Writer) (err error) {
	defer recoverInto(&err)
	return c.host.Export(ctx, dir, p, b, w)
}

func (c containedHost) Snapshot(dir string, b hosted.Box, w io.Writer) (err error) {
	defer recoverInto(&err)
	return c.host.Snapshot(dir, b, w)
}

func (c containedHost) Restore(dir string, snapshot io.Reader) (err error) {
	defer recoverInto(&err)
	return c.host.Restore(dir, snapshot)
}

func (c containedHost) Changed(dir string, since time.Time) (changed bool) {
	err := contain(func() error {
		changed = c.host.Changed(dir, since)
		return nil
	})
	return changed || err != nil
}

func (c containedHost) Start(ctx context.Context, dir string, p hosted.Policy, lazy bool) (_ hosted.Box, err error) {
	defer recoverInto(&err)
	return c.host.Start(ctx, dir, p, lazy)
}

func (c containedHost) Fits(dir string) (err error) {
	defer recoverInto(&err)
	return c.host.Fits(dir)
}

func (c containedHost) Trim(ctx context.Context, dir string, p hosted.Policy) (err error) {
	defer recoverInto(&err)
	return c.host.Trim(ctx, dir, p)
}

func (c containedHost) Remove(dir string) (err error) {
	defer recoverInto(&err)
	return c.host.Remove(dir)
}
