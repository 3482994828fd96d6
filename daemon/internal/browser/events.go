//go:build linux

package browser

import (
	"cmp"
	"encoding/json"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	js "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// Limits on what is kept of the browser's words, in bytes.
const (
	maxID    = 128
	maxTitle = 300
	maxURL   = 2000
	maxText  = 1000
	maxDrag  = 1 << 20
)

// on calls handle if the message is that event, and is well formed. Any pointer in the event may be nil.
func on[E any](m message, event cdp.Event[E], handle func(E)) {
	if m.Method != event.Method {
		return
	}
	var payload E
	if err := json.Unmarshal(m.Params, &payload); err == nil {
		handle(payload)
	}
}

func (b *browser) onEvent(m message) {
	if m.Session == "" {
		on(m, target.AttachedToTarget, b.attach)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.Session == "" {
		b.onBrowserEventLocked(m)
	} else if t := b.findLocked(func(t *tab) bool { return t.id == m.Session }); t != nil {
		b.onTabEventLocked(t, m)
		t.onLoadingEventLocked(m)
		t.onConsoleEventLocked(m)
	}
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *browser) onBrowserEventLocked(m message) {
	on(m, target.DetachedFromTarget, func(e target.EventDetachedFromTarget) {
		if t := b.findLocked(func(t *tab) bool { return t.id == e.SessionID }); t != nil {
			b.detachLocked(t)
		}
	})
	on(m, cdpbrowser.DownloadWillBegin, b.beginDownloadLocked)
	on(m, cdpbrowser.DownloadProgress, b.updateDownloadLocked)
}

func (b *browser) onTabEventLocked(t *tab, m message) {
	on(m, page.JavascriptDialogOpening, func(e page.EventJavascriptDialogOpening) {
		t.dialog = &protocol.Dialog{Kind: family.Cut(string(e.Type), maxID), Text: family.Cut(e.Message, maxText)}
		if b.acting != nil {
			b.interrupt(errInterrupted)
		}
	})
	on(m, page.JavascriptDialogClosed, func(page.EventJavascriptDialogClosed) { t.dialog = nil })
	on(m, inspector.TargetCrashed, func(inspector.EventTargetCrashed) {
		t.crashed, t.loading, t.dialog = true, false, nil
		if b.acting == t {
			b.interrupt(errCrashed)
		}
	})
	on(m, page.WindowOpen, func(e page.EventWindowOpen) { b.announced = family.Cut(cmp.Or(e.URL, blank), maxURL) })
	on(m, page.FileChooserOpened, func(e page.EventFileChooserOpened) { t.chooser = e.BackendNodeID })
	on(m, input.DragIntercepted, func(e input.EventDragIntercepted) {
		if len(m.Params) <= maxDrag {
			t.dragged = e.Data
		}
	})
}

var errCrashed = protocol.Errorf(protocol.Unavailable,
	"the page crashed, perhaps for lack of memory; load it again with browser.navigate")

// isMain reports whether a frame is the tab's own, which has the tab's ID.
func (t *tab) isMain(frame cdp.FrameID) bool { return string(frame) == string(t.target) }

func (t *tab) onLoadingEventLocked(m message) {
	on(m, page.FrameStartedLoading, func(e page.EventFrameStartedLoading) {
		if t.isMain(e.FrameID) {
			t.loading, t.committed = true, time.Time{}
		}
	})
	on(m, page.FrameStoppedLoading, func(e page.EventFrameStoppedLoading) {
		t.loading = t.loading && !t.isMain(e.FrameID)
	})
	on(m, page.FrameNavigated, func(e page.EventFrameNavigated) {
		if e.Frame == nil || !t.isMain(e.Frame.ID) {
			return
		}
		t.url = family.Cut(cmp.Or(e.Frame.UnreachableURL, e.Frame.URL+e.Frame.URLFragment), maxURL)
		t.status = t.nextStatus
		t.committed, t.crashed, t.chooser = time.Now(), false, 0
		t.console = console{}
	})
	on(m, page.NavigatedWithinDocument, func(e page.EventNavigatedWithinDocument) {
		if t.isMain(e.FrameID) {
			t.url = family.Cut(e.URL, maxURL)
		}
	})
}

func (t *tab) onConsoleEventLocked(m message) {
	on(m, js.ConsoleAPICalled, t.noteCall)
	on(m, js.ExceptionThrown, t.noteException)
	on(m, log.EntryAdded, t.noteEntry)
	on(m, network.RequestWillBeSent, t.noteRequest)
	on(m, network.ResponseReceived, func(e network.EventResponseReceived) {
		if e.Response != nil && e.Type == network.ResourceTypeDocument && t.isMain(e.FrameID) {
			t.nextStatus = int(e.Response.Status)
		}
		t.noteResponse(e)
	})
	on(m, network.LoadingFailed, t.noteFailure)
	on(m, network.LoadingFinished, func(e network.EventLoadingFinished) { delete(t.requests, e.RequestID) })
}
