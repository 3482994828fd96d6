//go:build linux

package browser

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// How long an action waits for its consequences.
const (
	loadPatience    = 5 * time.Second        // for a document that has begun to arrive
	requestPatience = 3 * time.Second        // for the requests that it caused
	changePatience  = 500 * time.Millisecond // for the document to stop changing
	usualQuiet      = 40 * time.Millisecond  // without a change, which counts as having stopped
)

// isRelativeFile reports whether an address with no scheme is a path, as "index.html" and "dist/app.svg" are.
func isRelativeFile(given string) bool {
	// The patterns are well formed.
	isPage, _ := regexp.MatchString(`(?i)^[^/:?#]+\.(x?html?|svg|pdf)($|[?#])`, given)
	inFolder, _ := regexp.MatchString(`^(\.\.?|[^/.:?#]+)/`, given)
	return isPage || inFolder && !strings.HasPrefix(given, "localhost/")
}

// completeURL does what an address bar does to "localhost:3000" or "example.com", and finds a file.
func completeURL(given string) string {
	given = strings.TrimSpace(given)
	if strings.HasPrefix(given, "/") {
		return "file://" + given
	}
	if isRelativeFile(given) {
		return "file://" + protocol.Workspace + "/" + given
	}
	hasScheme, _ := regexp.MatchString(`^[a-zA-Z][a-zA-Z0-9+-]*:($|\D)`, given) // the pattern is well formed
	parsed, err := url.Parse("//" + given)
	if hasScheme || err != nil {
		return given
	}
	host := parsed.Hostname()
	if parsed.Port() != "" || strings.HasSuffix(host, "localhost") || net.ParseIP(host) != nil {
		return "http://" + given
	}
	return "https://" + given
}

func (a *action) navigate(ctx context.Context) error {
	address := completeURL(a.URL)
	// The load's end says enough, unless requests follow it.
	a.quiet = 0
	var again bool
	a.browser.locked(func() {
		again = a.tab.url == address
		a.tab.crashed = false // the navigation gets a new process
	})
	went, err := call(ctx, a.tab.session, page.Navigate, page.NavigateParams{URL: address})
	switch {
	case isRefusal(err):
		return protocol.Errorf(protocol.BadRequest,
			"cannot open %.200q: %v; give a URL such as http://localhost:3000/", address, err)
	case err != nil:
		return err
	case went.IsDownload:
		_, err = a.browser.await(ctx, loadPatience, func() bool { return len(a.browser.downloads) > 0 })
		return err
	case went.ErrorText != "" && went.ErrorText != "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
		// Chromium's own error page would tell the agent nothing more.
		a.op.bare = true
		// Until that page has come, the tab has the address of the one before.
		if _, err := a.browser.await(ctx, loadPatience, func() bool { return !a.tab.loading }); err != nil {
			return err
		}
		return loadFailure(address, went.ErrorText)
	case went.LoaderID == "" && again:
		// A URL with a fragment only scrolls, where the agent means to see its edit.
		return a.changeDocument(ctx, func() error { return do(ctx, a.tab.session, page.Reload, page.ReloadParams{}) })
	case went.LoaderID == "":
		a.quiet = usualQuiet
	}
	return nil
}

func loadFailure(address, reason string) error {
	code, advice := protocol.Unavailable, "check the address"
	switch strings.TrimPrefix(reason, "net::ERR_") {
	case "CONNECTION_REFUSED":
		advice = "nothing listens there; start the server with proc.start, and let it come up"
	case "FILE_NOT_FOUND":
		code, advice = protocol.NotFound, "the sandbox has no such file"
	case "ACCESS_DENIED":
		code, advice = protocol.PermissionDenied, "the owner's rules protect that file"
	case "TUNNEL_CONNECTION_FAILED", "NAME_NOT_RESOLVED", "INTERNET_DISCONNECTED", "ADDRESS_UNREACHABLE":
		advice = "the sandbox reaches only the hosts that the owner allows"
	case "CERT_AUTHORITY_INVALID":
		advice = "the browser does not trust the certificate; serve a page of your own over http"
	}
	return protocol.Errorf(code, "cannot load %.200q (%s): %s", address, family.Cut(reason, maxID), advice)
}

// changeDocument sends a command that is answered before its navigation starts, and waits for that.
func (a *action) changeDocument(ctx context.Context, send func() error) error {
	t := a.tab
	var address string
	var committed time.Time
	a.browser.locked(func() { address, committed = t.url, t.committed })
	if err := send(); err != nil {
		return err
	}
	_, err := a.browser.await(ctx, requestPatience, func() bool { return t.url != address || t.committed != committed })
	return err
}

func (a *action) back(ctx context.Context) error {
	history, err := call(ctx, a.tab.session, page.GetNavigationHistory, cdp.Empty{})
	if err != nil {
		return err
	}
	at := history.CurrentIndex - 1
	exists := at >= 0 && at < int64(len(history.Entries)) && history.Entries[at] != nil
	if !exists || at == 0 && history.Entries[0].URL == blank {
		return protocol.Errorf(protocol.NotFound, "this tab has no earlier page")
	}
	return a.changeDocument(ctx, func() error {
		return do(ctx, a.tab.session, page.NavigateToHistoryEntry,
			page.NavigateToHistoryEntryParams{EntryID: history.Entries[at].ID})
	})
}

func (a *action) answerDialog(ctx context.Context) error {
	b := a.browser
	var asking *tab
	var dialog *protocol.Dialog
	b.locked(func() {
		asking = b.askingLocked()
		if asking != nil {
			dialog = asking.dialog
		}
	})
	if asking == nil {
		return protocol.Errorf(protocol.NotFound, "no dialog is open")
	}
	err := do(ctx, asking.session, page.HandleJavaScriptDialog,
		page.HandleJavaScriptDialogParams{Accept: a.Accept, PromptText: a.Text})
	if err != nil {
		return err
	}
	_, err = b.await(ctx, forever, func() bool { return asking.dialog != dialog })
	return err
}

// wait waits for a text to come or go, for the request's Wait at most. Without a text it waits that long.
func (a *action) wait(ctx context.Context) error {
	const usualWait, pause = 10, 50 * time.Millisecond
	if a.Text == "" {
		return sleep(ctx, family.Seconds(a.Wait))
	}
	seconds := cmp.Or(a.Wait, usualWait)
	state := "did not appear"
	if a.Gone {
		state = "did not go away"
	}
	late := protocol.Errorf(protocol.Timeout, "the text %.100q %s within %g seconds", a.Text, state, seconds)
	ctx, timer := a.family.config.Gate.WithTimeout(ctx, family.Seconds(seconds), late)
	defer timer.Close()
	for {
		shown, err := a.shows(ctx)
		if err == nil && shown != a.Gone {
			return nil
		}
		if err == nil || isRefusal(err) {
			err = sleep(ctx, pause)
		}
		if err != nil {
			return err
		}
	}
}

func (a *action) shows(ctx context.Context) (bool, error) {
	tree, err := call(ctx, a.tab.session, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return false, err
	}
	trees := []*page.FrameTree{tree.FrameTree}
	for i := 0; i < min(len(trees), maxFrames); i++ {
		if trees[i] == nil || trees[i].Frame == nil {
			continue
		}
		r, err := ask[reply](ctx, a, &frame{id: trees[i].Frame.ID}, "shows", arguments{"text": a.Text})
		if r.Done || err != nil {
			return r.Done, err
		}
		trees = slices.Concat(trees, trees[i].ChildFrames)
	}
	return false, nil
}

// settle waits for what the action set off: a new tab or document, requests, and changes that follow them.
func (a *action) settle(ctx context.Context) error {
	b, t := a.browser, a.tab
	var giveUp time.Time
	for {
		if err := a.awaitLoad(ctx); err != nil {
			return err
		}
		giveUp = cmp.Or(giveUp, time.Now().Add(requestPatience))
		var answers int
		var committed time.Time
		b.locked(func() { answers, committed = t.answers, t.committed })
		_, err := ask[reply](ctx, a, t.mainFrame(), "settle",
			arguments{"quiet": a.quiet.Milliseconds(), "most": changePatience.Milliseconds()})
		if err != nil {
			return err
		}
		calm := func() bool { return b.announced == "" && !t.awaitsSince(a.began) }
		settled := b.holds(func() bool { return calm() && t.answers == answers && t.committed.Equal(committed) })
		if settled || time.Now().After(giveUp) {
			b.locked(func() { b.announced = "" })
			return nil
		}
		if _, err := b.await(ctx, time.Until(giveUp), calm); err != nil {
			return err
		}
		a.quiet = usualQuiet
	}
}

func (a *action) awaitLoad(ctx context.Context) error {
	t := a.tab
	var committed time.Time
	_, err := a.browser.await(ctx, forever, func() bool {
		committed = t.committed
		return !t.loading || !committed.IsZero()
	})
	if err != nil {
		return err
	}
	_, err = a.browser.await(ctx, time.Until(committed.Add(loadPatience)), func() bool { return !t.loading })
	return err
}
