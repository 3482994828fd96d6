//go:build linux

// Package desktop is the family of operations on a virtual display in the sandbox: desktop.*.
//
// The display is one supervised background process, made of the system's own programs (start.sh). The daemon
// is a VNC client of it, beside the owner's noVNC, and connects anew for each request (vnc.go). A command
// can replace those programs, so nothing that they send is trusted, and the daemon encodes pictures itself.
package desktop

import (
	"cmp"
	"context"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Config is what the family works with.
type Config struct {
	Workspace *fsguard.Workspace
	Sandbox   *sandbox.Lazy
	Gate      *clock.Gate
}

// Family implements [family.Family].
type Family struct {
	config Config
	// turn has an element while a request is under way, since there is one keyboard and one mouse.
	turn chan struct{}

	mu      sync.Mutex
	display *display
}

// New returns the family. It starts nothing.
func New(config Config) *Family { return &Family{config: config, turn: make(chan struct{}, 1)} }

// An action is one request while it has the desktop to itself.
type action struct {
	*family.Call
	*vnc
	display *display
}

// Register adds the family's handlers.
func (f *Family) Register(handlers family.Handlers) {
	for name, do := range map[string]func(*action, context.Context) error{
		protocol.OpDesktopStart:      (*action).introduce,
		protocol.OpDesktopScreenshot: (*action).screenshot,
		protocol.OpDesktopClick:      (*action).click,
		protocol.OpDesktopHover:      (*action).hover,
		protocol.OpDesktopDrag:       (*action).drag,
		protocol.OpDesktopScroll:     (*action).scroll,
		protocol.OpDesktopType:       (*action).typeText,
		protocol.OpDesktopPress:      (*action).press,
	} {
		run := func(ctx context.Context, c *family.Call, box *runtime.Sandbox) error { return f.act(ctx, c, box, do) }
		handlers[name] = family.Handler{Run: f.config.Sandbox.With(run), Describe: describe}
	}
	// It does not wait for its turn, so it also ends an action that hangs.
	stop := func(context.Context, *family.Call) error { return f.Stop(nil) }
	handlers[protocol.OpDesktopStop] = family.Handler{Run: stop, WithoutFolder: true}
}

// Stop ends the desktop, which closes every window on it.
func (f *Family) Stop(error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.display != nil {
		f.display.stop()
		f.display = nil
	}
	return nil
}

// Running describes the desktop as it started, or returns nil if there is none.
func (f *Family) Running() *protocol.Desktop {
	if d := f.current(); d != nil {
		return new(d.Desktop)
	}
	return nil
}

// Display returns the desktop's DISPLAY, or "".
func (f *Family) Display() string {
	if d := f.current(); d != nil {
		return d.Display
	}
	return ""
}

func (f *Family) current() *display {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.display == nil || !f.display.process.Status().Running {
		return nil
	}
	return f.display
}

func (f *Family) act(
	ctx context.Context, c *family.Call, box *runtime.Sandbox, do func(*action, context.Context) error,
) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// The owner may have paused while this waited for its turn.
	if err := f.config.Gate.Wait(ctx); err != nil {
		return err
	}
	const defaultTimeout = 30 // seconds
	typing := time.Duration(utf8.RuneCountInString(c.Text)) * slowestKey
	timeout := cmp.Or(c.Timeout, defaultTimeout+c.Wait+typing.Seconds())
	timedOut := protocol.Errorf(protocol.Timeout, "the desktop did not finish within %g seconds, so input may "+
		"have been sent in part; look at it, or end it with desktop.stop", timeout)
	ctx, timer := f.config.Gate.WithTimeout(ctx, family.Seconds(timeout), timedOut)
	defer timer.Close()
	// A window may be a terminal, whose commands must see the owner's latest edits.
	f.config.Workspace.Refresh()

	d, conn, err := f.reach(ctx, c, box)
	if err == nil {
		defer conn.close()
		c.Result.Desktop = &protocol.Desktop{Display: d.Display, Width: conn.size.X, Height: conn.size.Y}
		err = do(&action{c, conn, d}, ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// reach connects to the desktop, and starts one if there is none.
func (f *Family) reach(ctx context.Context, c *family.Call, box *runtime.Sandbox) (*display, *vnc, error) {
	if d := f.current(); d != nil {
		conn, err := d.await(ctx, 1)
		if restarts := d.process.Status().Restarts; err == nil && restarts > d.restartsTold {
			d.restartsTold = restarts
			c.Notice("The desktop failed and was restarted, so its windows are gone.")
		}
		return d, conn, err
	}
	// A screenshot needs no approval, so it must start nothing.
	if c.Type == protocol.OpDesktopScreenshot {
		return nil, nil, protocol.Errorf(protocol.NotFound, "no desktop is running; start one with desktop.start")
	}
	d, err := f.launch(ctx, c, box)
	if err != nil {
		return nil, nil, err
	}
	conn, err := d.await(ctx, 0)
	if err != nil {
		d.stop()
		return nil, nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A revoke cancels requests and then calls Stop, which may have found nothing.
	if ctx.Err() != nil {
		conn.close()
		d.stop()
		return nil, nil, ctx.Err()
	}
	f.display = d
	return d, conn, nil
}

// introduce answers desktop.start, which may have found the desktop running.
func (a *action) introduce(context.Context) error {
	if cmp.Or(a.Width, a.size.X) != a.size.X || cmp.Or(a.Height, a.size.Y) != a.size.Y {
		return protocol.Errorf(protocol.Conflict,
			"a desktop of %d by %d is running; end it with desktop.stop to get another size", a.size.X, a.size.Y)
	}
	a.Result.Desktop.Port, a.Result.Desktop.Viewer = a.display.Port, a.display.Viewer
	return nil
}

// describe lets "always" cover a kind of pointing, but only the very keys shown, since they may reach a terminal.
func describe(_ context.Context, c *family.Call, q *approvals.Question) error {
	where := q.Subject
	q.Subject = "the desktop"
	switch c.Type {
	case protocol.OpDesktopType:
		q.Add("text", c.Text)
		if c.Submit {
			q.Add("then", "presses Enter")
		}
		q.Covers("exactly this text")
	case protocol.OpDesktopPress:
		q.Add("keys", c.Keys)
		q.Covers("exactly these keys")
	default:
		q.Covers("this kind of action")
		q.Add("where", where)
		q.Add("button", c.Button)
		q.Add("holding", c.Keys)
	}
	return nil
}
