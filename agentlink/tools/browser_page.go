package tools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// errSaid marks a failure that the result's text has explained already.
var errSaid = errors.New("the failure has been explained")

// browse sends one of the browser's operations, and describes the page that results.
func (r *run) browse(ctx context.Context, req protocol.Request) error {
	// The rest of the room is for the tabs and the console.
	req.Length = int64(r.room * 6 / 7)
	if req.Type == protocol.OpBrowserEvaluate {
		req.Length /= 2 // for the value, and again for the snapshot
	}
	req.Ref, req.To = bareRef(req.Ref), bareRef(req.To)
	res, err := r.client.Do(ctx, &req)
	if errors.Is(err, protocol.UnknownType) {
		return errors.New("the daemon is too old to have a browser; ask the owner to upgrade Towline")
	}
	if res == nil {
		return err
	}
	if err != nil {
		// The page that follows is long, and its refs are what the advice is about.
		r.say("%s", explain(err))
		err = errSaid
	}
	if len(res.Content) > 0 {
		r.image, r.mediaType = res.Content, http.DetectContentType(res.Content)
	}
	switch {
	case err != nil:
	case req.Type == protocol.OpBrowserEvaluate:
		r.say("Value: %s", plain([]byte(res.Text)))
	case req.OCR:
		r.say("Text in the picture:\n%s\n", middleCut(plain([]byte(res.Text)), r.room/2))
	case res.Page == nil:
		r.say("No page is open now.")
	}
	r.sayOutcome(agentlink.Outcome{Effects: res.Effects, Notice: res.Notice})
	if res.Page != nil {
		r.sayWebPage(res.Page, req.Type == protocol.OpBrowserConsole)
	}
	return err
}

// bareRef takes a ref as models also write it: "[ref=e5]" or "ref=e5".
func bareRef(ref string) string { return strings.TrimPrefix(strings.Trim(ref, "[] "), "ref=") }

func (r *run) sayWebPage(p *protocol.Page, wholeConsole bool) {
	const longestLine = 200
	heading := "Page: " + shortLine(p.URL, longestLine)
	if p.Title != "" {
		heading += fmt.Sprintf(" %q", shortLine(p.Title, longestLine))
	}
	if p.Status >= http.StatusBadRequest {
		heading += fmt.Sprintf(" (status %d)", p.Status)
	}
	if p.Loading {
		heading += " (still loading)"
	}
	r.say("%s", heading)
	r.sayLines(len(p.Tabs), r.room/14, func(i int) string {
		tab := p.Tabs[i]
		if tab.Tab == p.Tab {
			return fmt.Sprintf("Tab %s: this page", tab.Tab)
		}
		return fmt.Sprintf("Tab %s: %s %q",
			tab.Tab, shortLine(tab.URL, longestLine/2), shortLine(tab.Title, longestLine/2))
	})
	if p.Dialog != nil {
		r.say("[A dialog (%s) says %q. Answer it with browser_dialog.]", visible(p.Dialog.Kind), p.Dialog.Text)
	}
	if len(p.Downloads) > 0 {
		r.say("[Downloads that browser_download can save, the first next: %s]", pathList(p.Downloads, 0))
	}
	r.sayMessages(p.Messages, wholeConsole)
	if p.Offset > 0 {
		r.say("[%s come before this part; browser_snapshot starts at the top.]", plural(int(p.Offset), "line"))
	}
	if p.Snapshot != "" {
		r.say("%s", plain([]byte(p.Snapshot)))
	}
	if p.Next > 0 {
		r.say("[The page goes on: browser_snapshot with offset %d.]", p.Next)
	}
}

func (r *run) sayMessages(messages []protocol.PageMessage, wholeConsole bool) {
	room := r.room / 7
	if wholeConsole {
		room = r.room
	}
	if wholeConsole && len(messages) == 0 {
		r.say("The console is empty.")
	}
	lines := make([]string, len(messages))
	size := 0
	for i, m := range messages {
		label := "Console " + m.Level
		if m.Level == "request" {
			label = "Failed request"
		}
		// A stack's lines are indented, so that none passes for a line of the result.
		lines[i] = plain([]byte(label + ": " + strings.ReplaceAll(m.Text, "\n", "\n  ")))
		if m.Source != "" {
			lines[i] += " (" + visible(m.Source) + ")"
		}
		size += len(lines[i]) + 1
	}
	// Of a whole console the latest matter most, and of an action's errors the first.
	for wholeConsole && size > room && len(lines) > 1 {
		size -= len(lines[0]) + 1
		lines = lines[1:]
	}
	shown := r.sayLines(len(lines), room, func(i int) string { return lines[i] })
	if shown < len(messages) {
		r.say("[%s did not fit.]", plural(len(messages)-shown, "message"))
	}
}
