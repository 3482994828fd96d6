//go:build linux

package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	js "github.com/chromedp/cdproto/runtime"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

type operation struct {
	run func(*action, context.Context) error
	// opens lets it start the browser and open a tab. An operation that needs no approval must not.
	opens bool
	// looks means that it changes nothing, so that there is nothing to wait for afterwards.
	looks bool
	// bare leaves the snapshot out of its result.
	bare bool
	// despiteDialog and despiteCrash let it run in a tab that answers no script.
	despiteDialog, despiteCrash bool
}

func operations() map[string]operation {
	nothing := func(*action, context.Context) error { return nil }
	return map[string]operation{
		protocol.OpBrowserNavigate:   {run: (*action).navigate, opens: true, despiteCrash: true},
		protocol.OpBrowserBack:       {run: (*action).back},
		protocol.OpBrowserWait:       {run: (*action).wait},
		protocol.OpBrowserSnapshot:   {run: nothing, looks: true, despiteDialog: true},
		protocol.OpBrowserScreenshot: {run: (*action).screenshot, looks: true, bare: true},
		protocol.OpBrowserConsole:    {run: nothing, looks: true, bare: true, despiteDialog: true, despiteCrash: true},
		protocol.OpBrowserClick:      {run: (*action).click},
		protocol.OpBrowserHover:      {run: (*action).hover},
		protocol.OpBrowserType:       {run: (*action).typeText},
		protocol.OpBrowserPress:      {run: (*action).press},
		protocol.OpBrowserSelect:     {run: (*action).choose},
		protocol.OpBrowserScroll:     {run: (*action).scroll},
		protocol.OpBrowserDrag:       {run: (*action).drag},
		protocol.OpBrowserDialog:     {run: (*action).answerDialog, despiteDialog: true},
		protocol.OpBrowserUpload:     {run: (*action).upload},
		protocol.OpBrowserDownload:   {run: (*action).download},
		protocol.OpBrowserEvaluate:   {run: (*action).evaluate, opens: true},
		protocol.OpBrowserResize:     {run: (*action).resize, opens: true},
		protocol.OpBrowserClose:      {run: (*action).closeTab, looks: true, despiteDialog: true, despiteCrash: true},
	}
}

// An action is one request while it has the browser to itself.
type action struct {
	*family.Call
	op      operation
	family  *Family
	box     *runtime.Sandbox
	browser *browser
	tab     *tab
	began   time.Time
	// quiet is how long the document must stay unchanged before it is described.
	quiet time.Duration
	page  protocol.Page
}

var errNoPage = protocol.Errorf(protocol.NotFound, "no page is open; open one with browser.navigate")

func (f *Family) act(ctx context.Context, c *family.Call, box *runtime.Sandbox, op operation) error {
	if err := checkLists(c); err != nil {
		return err
	}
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
	timeout := cmp.Or(c.Timeout, protocol.DefaultBrowserTimeout+c.Wait)
	timedOut := protocol.Errorf(protocol.Timeout, "the page did not answer within %g seconds, and was stopped; "+
		"look at it with browser.snapshot, or give a longer timeout", timeout)
	ctx, timer := f.config.Gate.WithTimeout(ctx, family.Seconds(timeout), timedOut)
	defer timer.Close()
	f.timer.Store(timer)
	defer f.timer.Store(nil)
	f.config.Workspace.Refresh()

	b, err := f.running(ctx, c, box, op.opens)
	if err != nil {
		return causeOf(ctx, err)
	}
	defer f.restartIdleTimer(b)
	a := &action{Call: c, op: op, family: f, box: box, browser: b, began: time.Now(), quiet: usualQuiet}
	b.process.NewRefusals() // those so far may be any command's
	err = causeOf(ctx, a.perform(ctx))
	if errors.Is(err, timedOut) {
		a.unstick()
	}
	for _, refusal := range b.process.NewRefusals() {
		c.Notice(refusal)
	}
	if err == errLost {
		defer f.drop(b)
	}
	return b.explain(err)
}

// causeOf names the timeout where a command of the sandbox says only that it was canceled.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

func checkLists(c *family.Call) error {
	for _, list := range [][]string{c.Values, c.Paths} {
		tooLarge := len(list) > protocol.MaxValues
		for _, item := range list {
			tooLarge = tooLarge || len(item) > protocol.MaxPath
		}
		if tooLarge {
			return protocol.Errorf(protocol.TooLarge, `"values" and "paths" may have %d items of %d bytes each`,
				protocol.MaxValues, protocol.MaxPath)
		}
	}
	return nil
}

// running returns the browser, and starts one if that is allowed.
func (f *Family) running(ctx context.Context, c *family.Call, box *runtime.Sandbox, start bool) (*browser, error) {
	b := f.current()
	if b != nil && b.alive.Err() == nil {
		return b, nil
	}
	if b != nil {
		lost := b.explain(errLost)
		obituary := b.obituary()
		f.drop(b)
		if !start {
			return nil, lost
		}
		c.Notice(obituary + " This is a new one, without its tabs and cookies.")
	}
	if !start {
		return nil, errNoPage
	}
	b, err := f.launch(ctx, box)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A revoke cancels requests and then calls Stop, which may have found nothing.
	if ctx.Err() != nil {
		b.stop()
		return nil, context.Cause(ctx)
	}
	f.browser = b
	return b, nil
}

func (f *Family) drop(b *browser) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.browser == b {
		b.stop()
		f.browser = nil
	}
}

// perform runs the operation and describes the page. It does that after a failure too, since the agent's
// next step is then to look.
func (a *action) perform(ctx context.Context) error {
	if err := a.chooseTab(ctx); err != nil {
		return err
	}
	defer a.releaseObjects(ctx, a.tab)
	err := a.checkDialog()
	if err == nil {
		err = a.watching(ctx, func(ctx context.Context) error { return a.op.run(a, ctx) })
	}
	if err == errInterrupted {
		err = nil
	}
	if err == errLost || err == errCrashed || ctx.Err() != nil {
		return cmp.Or(err, context.Cause(ctx))
	}
	lookErr := a.look(ctx, err == nil)
	return cmp.Or(err, lookErr)
}

func (a *action) chooseTab(ctx context.Context) (err error) {
	b := a.browser
	wantsNew := a.Tab == protocol.NewTab && a.Type == protocol.OpBrowserNavigate
	if !wantsNew {
		a.tab, err = b.tabNamed(a.Tab)
	}
	switch {
	case err != nil:
		return err
	case a.tab == nil && !a.op.opens:
		return errNoPage
	case a.tab == nil:
		a.tab, err = b.openTab(ctx)
	}
	if err != nil || a.Type == protocol.OpBrowserClose {
		return err
	}
	b.locked(func() { b.current = a.tab })
	post(ctx, a.tab.session, page.BringToFront, cdp.Empty{})
	return nil
}

func (a *action) checkDialog() error {
	a.browser.mu.Lock()
	defer a.browser.mu.Unlock()
	if a.browser.askingLocked() != nil && !a.op.despiteDialog {
		return protocol.Errorf(protocol.Conflict,
			"nothing was done, because a dialog is open; answer it with browser.dialog")
	}
	return nil
}

// watching runs steps with a context that ends if the tab ceases to answer.
func (a *action) watching(ctx context.Context, steps func(context.Context) error) error {
	b := a.browser
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	b.locked(func() {
		b.acting, b.interrupt = a.tab, interrupt
		isGone := b.findLocked(func(t *tab) bool { return t == a.tab }) == nil
		if isGone || b.askingLocked() != nil && !a.op.despiteDialog {
			interrupt(errInterrupted)
		}
		if a.tab.crashed && !a.op.despiteCrash {
			interrupt(errCrashed)
		}
	})
	defer b.locked(func() { b.acting, b.interrupt = nil, nil })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return steps(ctx)
}

// look describes whichever tab is in front once the action has played out.
func (a *action) look(ctx context.Context, succeeded bool) (err error) {
	b := a.browser
	// A page may move on several times, as through a sign-in.
	const attempts = 8
	for range attempts {
		var asking, crashed bool
		b.locked(func() {
			b.current = cmp.Or(b.askingLocked(), b.current)
			a.tab = b.current
			asking = a.tab != nil && a.tab.dialog != nil
			crashed = a.tab != nil && a.tab.crashed
		})
		err = nil
		if a.tab == nil {
			return nil
		}
		if asking || a.op.bare || crashed && a.Type == protocol.OpBrowserClose {
			break
		}
		if crashed {
			return errCrashed
		}
		err = a.watching(ctx, func(ctx context.Context) error {
			if succeeded && !a.op.looks {
				if err := a.settle(ctx); err != nil {
					return err
				}
			}
			return a.snapshot(ctx, succeeded)
		})
		movedOn := err == errInterrupted || isRefusal(err) || b.holds(func() bool { return b.current != a.tab })
		if !movedOn {
			break
		}
	}
	if err != nil && !errors.Is(err, protocol.NotFound) {
		return err
	}
	reportErr := a.report(ctx)
	return cmp.Or(err, reportErr)
}

// report completes the page's description from what events have told.
func (a *action) report(ctx context.Context) error {
	b, t, p := a.browser, a.tab, &a.page
	if b.holds(func() bool { return len(b.tabs) > 1 }) {
		var err error
		p.Tabs, err = b.listTabs(ctx)
		if err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p.Tab, p.URL, p.Status, p.Loading, p.Dialog = t.name, t.url, t.status, t.loading, t.dialog
	var more int
	p.Messages, more = t.take(a.Type == protocol.OpBrowserConsole)
	if more > 0 {
		a.Notice(fmt.Sprintf("The console has %d more new errors and warnings.", more))
	}
	for _, d := range b.downloads {
		p.Downloads = append(p.Downloads, d.name)
	}
	if t.chooser != 0 && a.Type == protocol.OpBrowserClick {
		a.Notice("The page asks for files to upload.")
	}
	a.Result.Page = p
	return nil
}

// unstick ends a load or a script that keeps the tab from answering.
func (a *action) unstick() {
	if a.tab == nil {
		return
	}
	ctx, cancel := context.WithTimeout(a.browser.alive, 2*time.Second)
	defer cancel()
	post(ctx, a.tab.session, page.StopLoading, cdp.Empty{})
	_ = do(ctx, a.tab.session, js.TerminateExecution, cdp.Empty{}) // closing the tab remains
}
