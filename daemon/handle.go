//go:build linux

package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/towline-dev/towline/daemon/internal/batch"
	"github.com/towline-dev/towline/daemon/internal/browser"
	"github.com/towline-dev/towline/daemon/internal/desktop"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/files"
	"github.com/towline-dev/towline/daemon/internal/network"
	"github.com/towline-dev/towline/daemon/internal/processes"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// openFamilies creates each family of operations, and collects their handlers.
func (d *Daemon) openFamilies() {
	d.processes = processes.New(processes.Config{
		Workspace: d.workspace, Sandbox: d.sandbox, Gate: &d.gate, ApprovalTimeout: d.approvals.Timeout,
		Report: d.reportProcess,
	})
	fileFamily := files.New(files.Config{
		Workspace: d.workspace, Folder: d.session.Folder, Aliases: d.config.Sandbox.Aliases,
		OutsideIgnores: d.git.Ignores,
		UploadDir:      d.session.Path("uploads"), MaxUploaded: d.config.MaxDelta,
	})
	d.programs = &programs.Survey{Sandbox: d.sandbox, Gate: &d.gate}
	d.desktop = desktop.New(desktop.Config{Workspace: d.workspace, Sandbox: d.sandbox, Gate: &d.gate})
	d.browser = browser.New(browser.Config{
		Workspace: d.workspace, Sandbox: d.sandbox, Gate: &d.gate,
		StateDir: d.sandboxConfig().StateDir, Relative: fileFamily.Relative, Display: d.desktop.Display,
	})
	d.families = []family.Family{
		network.New(d.sandbox),
		d.processes,
		d.browser,
		d.desktop,
		fileFamily,
	}
	// The dispatcher answers cancel and unpair itself.
	d.handlers = family.Handlers{
		protocol.OpHello: {Run: d.hello},
		protocol.OpBatch: {Run: d.batch, WithoutFolder: true},
	}
	for _, f := range d.families {
		f.Register(d.handlers)
	}
	d.git.Surround(d.handlers, d.sandbox)
}

func (d *Daemon) handle(ctx context.Context, req *protocol.Request) *protocol.Result {
	c := &family.Call{Request: req}
	d.serve(ctx, c)
	d.deliverNotices(ctx, c)
	return c.Result
}

func (d *Daemon) batch(ctx context.Context, c *family.Call) error { return batch.Run(ctx, c, d.serve) }

// serve is the one way in, for a batch's steps too, so that nothing gets around
// the owner's pause, approvals or record. It sets the call's number and result.
func (d *Daemon) serve(ctx context.Context, c *family.Call) {
	c.Request = d.requests.unlabelled.labelled(c.Request, time.Now())
	c.Ledger = d.workspace.Agent()
	began := time.Now()
	ctx, wait := d.gate.NewWait(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.Number = d.requests.add(cancel, wait)
	defer d.requests.remove(c.Number)
	c.Result = &protocol.Result{ID: c.ID, OK: true}
	defer func() {
		if c.Cleanup != nil {
			c.Cleanup()
		}
	}()
	event := requestEvent(c.Number, c.Request)
	if !event.Routine {
		d.beginActivity()
		defer d.endActivity()
	}
	if subject := d.handlers[c.Type].Subject; subject != nil {
		event.Subject = subject(c)
	}
	event.Paused = d.gate.Paused() && c.Type != protocol.OpHello
	d.emit(event)

	if err := d.run(ctx, c); err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx)
		}
		failure := family.Explain(c.Request, err)
		c.Result.OK = false
		c.Result.Error = failure.Code
		c.Result.Message = failure.Message
	}
	if c.Result.OK && ops.Of(c.Type).Screenshot && d.config.OnEvent != nil && !d.config.Hosted {
		d.record.screenshots.add(c.Number, c.Result.Content)
	}
	waited := wait.Total()
	event.Seconds = (time.Since(began) - waited).Seconds()
	event.WaitedSeconds = waited.Seconds()
	d.emit(resultEvent(event, c.Result))
}

func (d *Daemon) run(ctx context.Context, c *family.Call) error {
	if d.unpaired.Load() {
		return errUnpaired
	}
	handler, found := d.handlers[c.Type]
	if !found {
		return errors.New("the operation has no handler")
	}
	// An agent may connect to a daemon that is paused or has lost its folder.
	if c.Type != protocol.OpHello {
		if err := d.admit(ctx, c, handler); err != nil {
			return err
		}
	}
	return handler.Run(ctx, c)
}

// admit returns once the request is approved and the session is not paused.
func (d *Daemon) admit(ctx context.Context, c *family.Call, handler family.Handler) error {
	for {
		shown, err := d.approve(ctx, c, handler)
		if err != nil {
			return err
		}
		if err := d.gate.Wait(ctx); err != nil {
			return err
		}
		if shown == nil || shown.Outdated == nil || !shown.Outdated() {
			return d.checkFolder(handler)
		}
	}
}

func (d *Daemon) checkFolder(handler family.Handler) error {
	if handler.WithoutFolder {
		return nil
	}
	return d.workspace.CheckFolder()
}
