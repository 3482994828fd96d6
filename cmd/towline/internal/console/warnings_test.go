//go:build linux

package console

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestAPageOpenedLaterShowsWhatARuleExposes(t *testing.T) {
	config := daemon.Config{Rules: []rules.Rule{{Level: rules.Write, Pattern: "/web"}}}
	r := start(t, config, map[string]string{"web/<b>.key": "secret"})
	testenv.Eventually(t, "the warning is recorded", func() bool { return len(r.console.feed.since(0).warnings) > 0 })
	for range feedEvents {
		r.console.Record(daemon.Event{Kind: daemon.EventOnline})
	}
	r.open()
	r.see("#warnings", "write:/web reopens *.key")
	r.see("#warnings", `"web/<b>.key"`)

	r.click("#warnings button")
	r.console.Record(daemon.Event{Kind: daemon.EventWarning, Message: "another"})
	r.do(chromedp.Navigate(r.link))
	r.see("#warnings", "another")
	if r.count("#warnings li") != 1 {
		t.Errorf("a dismissed warning is back: %s", r.text("#warnings"))
	}
}

func TestThePageSaysThatTheFolderHasMoved(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	r.open()
	must(t, os.Rename(r.folder, r.folder+".old"))
	r.send(protocol.Request{Type: protocol.OpWrite, Path: "a", Content: []byte("a")})()
	r.see("#state", "Not sharing")
	r.see("#notice", "moved")
}
