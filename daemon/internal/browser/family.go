//go:build linux

// Package browser is the family of operations that drive a Chromium in the sandbox: browser.*.
//
// Chromium is a background process like any other, so the rules and the network policy bind it, and
// nothing here has to. In return nothing here may trust it: a command can replace it, and a page can
// take it over. Every message has a limit (pipe.go), and so has all that is kept of one (events.go).
//
// A request passes through action.go, which runs its operation, waits for the page to settle and describes
// it. The scripts in page/ do the work inside a document, and element.go calls them.
package browser

import (
	"context"
	"sync"
	"sync/atomic"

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
	// StateDir is the sandbox's.
	StateDir string
	// Relative turns the agent's path into the workspace's.
	Relative func(path string) (string, error)
	// Display names the X display on which a browser is to start, such as ":1". If it returns "",
	// the browser is headless.
	Display func() string
}

// Family implements [family.Family].
type Family struct {
	config Config
	// lastTab numbers tabs, so that none has the name of an earlier browser's.
	lastTab atomic.Int64
	// timer is that of the action under way.
	timer atomic.Pointer[clock.Timer]

	// turn has an element while an action is under way, and guards lastRef.
	turn    chan struct{}
	lastRef int64

	mu      sync.Mutex
	browser *browser
}

// New returns the family. It starts nothing.
func New(config Config) *Family { return &Family{config: config, turn: make(chan struct{}, 1)} }

// Register adds the family's handlers.
func (f *Family) Register(handlers family.Handlers) {
	for name, op := range operations() {
		run := func(ctx context.Context, c *family.Call, box *runtime.Sandbox) error { return f.act(ctx, c, box, op) }
		handlers[name] = family.Handler{Run: f.config.Sandbox.With(run), Describe: f.describe, Subject: f.subject}
	}
	closeTab := handlers[protocol.OpBrowserClose].Run
	handlers[protocol.OpBrowserClose] = family.Handler{
		WithoutFolder: true,
		Run: func(ctx context.Context, c *family.Call) error {
			if c.Tab != "" {
				return closeTab(ctx, c)
			}
			// It does not wait for its turn, so it also ends an action that hangs.
			return f.Stop(nil)
		},
	}
}

// Stop ends the browser, and with it all cookies and downloads.
func (f *Family) Stop(error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.browser != nil {
		f.browser.stop()
		f.browser = nil
	}
	return nil
}

func (f *Family) current() *browser {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.browser
}

// holdTimer keeps the time that the owner takes over a host from counting against the action.
func (f *Family) holdTimer() (release func()) {
	if timer := f.timer.Load(); timer != nil {
		return timer.Hold()
	}
	return func() {}
}
