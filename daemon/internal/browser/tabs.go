//go:build linux

package browser

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	js "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

const (
	defaultWidth, defaultHeight = 1280, 720
	blank                       = "about:blank"
)

// A browser is one run of Chromium, and what its events have told of it.
type browser struct {
	session
	family  *Family
	process *runtime.Process
	context cdp.BrowserContextID
	// hasWindow means that it is on the desktop.
	hasWindow bool
	// idleTimer is guarded by the family's turn.
	idleTimer *clock.Timer

	// mu guards the rest, and the fields of tabs too. No call is made while it is held.
	mu sync.Mutex
	// changed is closed and replaced after each event.
	changed       chan struct{}
	tabs          []*tab
	current       *tab
	width, height int64
	downloads     []*download
	// announced is the URL of a tab that a page is opening, until that arrives.
	announced string
	// acting is the tab of the action under way, and interrupt ends that action's wait for it.
	acting    *tab
	interrupt context.CancelCauseFunc
	// shown is the latest snapshot, from which the owner learns what a ref stands for.
	shown string
}

type tab struct {
	session
	name   string
	target target.ID

	url    string
	status int
	// committed is when the document that is loading began to arrive. It is zero until then.
	loading   bool
	committed time.Time
	crashed   bool
	dialog    *protocol.Dialog
	// chooser is the file input that has asked for files.
	chooser cdp.BackendNodeID
	dragged *input.DragData
	console

	// frames are those that snapshots have found. The family's turn guards them.
	frames []*frame
}

func newBrowser(f *Family) *browser { return &browser{family: f, changed: make(chan struct{})} }

// locked runs a function that reads or changes what mu guards.
func (b *browser) locked(run func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	run()
}

// holds reports whether a condition on what mu guards is true.
func (b *browser) holds(condition func() bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return condition()
}

// await returns when a condition on what mu guards is true, or when patience has run out.
func (b *browser) await(ctx context.Context, patience time.Duration, condition func() bool) (met bool, err error) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		var changed chan struct{}
		b.locked(func() { met, changed = condition(), b.changed })
		if met {
			return true, nil
		}
		select {
		case <-changed:
		case <-timer.C:
			return false, nil
		case <-b.alive.Done():
			return false, errLost
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	}
}

// forever is a patience that leaves the waiting to the request's timeout.
const forever = protocol.MaxTimeout * time.Second

// attach takes on a new tab, which waits to be told to run.
func (b *browser) attach(event target.EventAttachedToTarget) {
	info := event.TargetInfo
	if info == nil || len(info.TargetID) > maxID || len(event.SessionID) > maxID {
		return
	}
	t := &tab{session: session{b.pipe, event.SessionID}, target: info.TargetID, url: blank}
	if b.holds(func() bool { return len(b.tabs) == protocol.MaxTabs }) {
		post(b.alive, t.session, js.RunIfWaitingForDebugger, cdp.Empty{})
		post(b.alive, b.session, target.CloseTarget, target.CloseTargetParams{TargetID: t.target})
		return
	}
	b.configure(b.alive, t)
	b.mu.Lock()
	defer b.mu.Unlock()
	t.name = "t" + strconv.FormatInt(b.family.lastTab.Add(1), 10)
	t.loading, t.committed = b.announced != "" && b.announced != blank, time.Now()
	b.announced = ""
	b.tabs = append(b.tabs, t)
	// A tab that an action opens comes to the front, as it would for a person.
	if b.acting != nil || b.current == nil {
		b.current = t
	}
}

func (b *browser) configure(ctx context.Context, t *tab) {
	var view emulation.SetDeviceMetricsOverrideParams
	b.locked(func() { view = b.viewLocked() })
	post(ctx, t.session, page.Enable, page.EnableParams{})
	post(ctx, t.session, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true})
	post(ctx, t.session, js.Enable, cdp.Empty{})
	post(ctx, t.session, log.Enable, cdp.Empty{})
	post(ctx, t.session, network.Enable, network.EnableParams{
		MaxTotalBufferSize: new(int64(1)), MaxResourceBufferSize: new(int64(1)), MaxPostDataSize: new(int64(1)),
	})
	// A page must show the file as it is now, whatever its server says of caching.
	post(ctx, t.session, network.SetCacheDisabled, network.SetCacheDisabledParams{CacheDisabled: true})
	// With only a loopback Chromium says that it is offline, and many apps then send nothing.
	post(ctx, t.session, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: `Object.defineProperty(Navigator.prototype, "onLine", { get: () => true })`,
	})
	post(ctx, t.session, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	post(ctx, t.session, emulation.SetDeviceMetricsOverride, view)
	post(ctx, t.session, js.RunIfWaitingForDebugger, cdp.Empty{})
}

// viewLocked gives the size of every tab. Zero leaves that to the window.
func (b *browser) viewLocked() emulation.SetDeviceMetricsOverrideParams {
	return emulation.SetDeviceMetricsOverrideParams{Width: b.width, Height: b.height, DeviceScaleFactor: 1}
}

func (b *browser) detachLocked(t *tab) {
	b.tabs = slices.DeleteFunc(b.tabs, func(other *tab) bool { return other == t })
	if b.current == t {
		b.current = nil
		if len(b.tabs) > 0 {
			b.current = b.tabs[len(b.tabs)-1]
		}
	}
	if b.acting == t {
		b.interrupt(errInterrupted)
	}
}

// errInterrupted means that a dialog opened or the tab closed, so that a call might never be answered.
var errInterrupted = errors.New("the page interrupted the action")

func (b *browser) findLocked(match func(*tab) bool) *tab {
	if at := slices.IndexFunc(b.tabs, match); at >= 0 {
		return b.tabs[at]
	}
	return nil
}

// askingLocked returns a tab that has a dialog open. One dialog can block other tabs too, so it comes first.
func (b *browser) askingLocked() *tab {
	return b.findLocked(func(t *tab) bool { return t.dialog != nil })
}

func (b *browser) openTab(ctx context.Context) (t *tab, err error) {
	if b.holds(func() bool { return len(b.tabs) == protocol.MaxTabs }) {
		return nil, protocol.Errorf(protocol.TooLarge,
			"%d tabs are open, which is the limit; close one", protocol.MaxTabs)
	}
	created, err := call(ctx, b.session, target.CreateTarget,
		target.CreateTargetParams{URL: blank, BrowserContextID: b.context})
	if err != nil {
		return nil, err
	}
	_, err = b.await(ctx, forever, func() bool {
		t = b.findLocked(func(t *tab) bool { return t.target == created.TargetID })
		return t != nil
	})
	if err != nil {
		return nil, err
	}
	// Answers come in order. Chromium's renderer can crash if a navigation overtakes what configure sent.
	return t, do(ctx, t.session, page.GetFrameTree, cdp.Empty{})
}

// tabNamed returns the current tab for an empty name, which is nil if none is open.
func (b *browser) tabNamed(name string) (*tab, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if name == "" {
		return b.current, nil
	}
	if t := b.findLocked(func(t *tab) bool { return t.name == name }); t != nil {
		return t, nil
	}
	var names []string
	for _, t := range b.tabs {
		names = append(names, t.name)
	}
	return nil, protocol.Errorf(protocol.NotFound,
		"there is no tab %q; the tabs are [%s]", name, strings.Join(names, " "))
}

// listTabs works while a dialog is open, since no page has to answer.
func (b *browser) listTabs(ctx context.Context) (list []protocol.Tab, err error) {
	found, err := call(ctx, b.session, target.GetTargets,
		target.GetTargetsParams{Filter: target.Filter{{Type: "page"}}})
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.tabs {
		listed := protocol.Tab{Tab: t.name, URL: t.url}
		for _, info := range found.TargetInfos {
			if info != nil && info.TargetID == t.target {
				listed.Title = family.Cut(info.Title, maxTitle)
			}
		}
		list = append(list, listed)
	}
	return list, err
}

func (a *action) closeTab(ctx context.Context) error {
	err := do(ctx, a.browser.session, target.CloseTarget, target.CloseTargetParams{TargetID: a.tab.target})
	if err != nil {
		return err
	}
	_, err = a.browser.await(ctx, forever, func() bool { return !slices.Contains(a.browser.tabs, a.tab) })
	return err
}

func (a *action) resize(ctx context.Context) error {
	const least, most = 100, 4000
	if min(a.Width, a.Height) < least || max(a.Width, a.Height) > most {
		return protocol.Errorf(protocol.BadRequest,
			"the width and the height must be from %d to %d pixels", least, most)
	}
	b := a.browser
	var view emulation.SetDeviceMetricsOverrideParams
	var tabs []*tab
	b.locked(func() {
		b.width, b.height = int64(a.Width), int64(a.Height)
		view = b.viewLocked()
		tabs = slices.Clone(b.tabs)
	})
	for _, t := range tabs {
		post(ctx, t.session, emulation.SetDeviceMetricsOverride, view)
	}
	return nil
}
