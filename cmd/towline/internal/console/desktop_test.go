//go:build linux

package console

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// signIn is one field that fills the window, so that any click lands in it.
const signIn = `data:text/html,<input style="position:fixed;inset:0;width:100vw;background:lime">`

func TestTheOwnerTypesIntoTheDesktopThroughNoVNC(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "Xtigervnc", "websockify", "openbox", "chromium")
	r := start(t, daemon.Config{}, nil)
	ask := func(op string, action protocol.Action) *protocol.Result {
		t.Helper()
		res := r.send(protocol.Request{Type: op, Action: action, Timeout: slowPatience.Seconds()})()
		must(t, res.Err())
		return res
	}
	ask(protocol.OpDesktopStart, protocol.Action{Width: 640, Height: 480})
	ask(protocol.OpBrowserNavigate, protocol.Action{URL: signIn})
	r.open()
	r.see("#ports", "desktop: Watch or take over")
	links := evaluate[[]string](r, `[...document.querySelectorAll("#ports a")].map((a) => a.href)`)

	// visit opens a link, waits until noVNC shows the field, clicks it and types.
	visit := func(link, text string) {
		t.Helper()
		r.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
		r.until("noVNC shows the field", func() bool {
			return evaluate[bool](r, `(() => {
				const canvas = document.querySelector("#noVNC_container canvas");
				const [red, green] = canvas?.getContext("2d").getImageData(320, 400, 1, 1).data ?? [];
				const uncovered = document.elementFromPoint(600, 600) === canvas;
				return uncovered && red < 50 && green > 200;
			})()`)
		})
		r.do(chromedp.MouseClickXY(600, 600), chromedp.KeyEvent(text))
	}
	visit(links[0], "only watching ")
	visit(links[1], "open sesame")
	var typed string
	r.until("the text arrives", func() bool {
		typed = ask(protocol.OpBrowserEvaluate, protocol.Action{Script: `document.querySelector("input").value`}).Text
		return strings.Contains(typed, "sesame")
	})
	if typed != `"open sesame"` {
		t.Errorf("the field has %s", typed)
	}
	learnt := evaluate[string](r, `document.referrer + location.href`)
	if strings.Contains(learnt, r.console.token) || strings.Contains(learnt, r.console.Address()) {
		t.Errorf("noVNC, which the sandbox serves, knows %s", learnt)
	}
}
