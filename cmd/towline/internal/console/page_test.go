//go:build linux

package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

func TestPageWatchesAndStopsTheAgent(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{".env": "KEY=1", "src/a.go": ""})
	r.open()
	r.see("#no-rows", "Waiting for the agent")

	result := r.send(protocol.Request{
		Type: protocol.OpExec, ID: "streamed", OpenStdin: true,
		Cmd: `printf '\033[32m<img src=x>\033[0m\033]0;title\a\n'; read; echo second >&2; exit 3`,
	})
	r.see(".output .green", "<img src=x>")
	r.see(".output", `\x1b]0;title\x07`)
	r.see(".row", "running")
	r.send(protocol.Request{Type: protocol.OpProcWrite, Target: "streamed", Content: []byte("\n")})()
	result()
	r.see(".output .stderr", "second")
	r.see(".outcome", "exit 3")
	if r.count("#rows img") > 0 {
		t.Error("output became markup")
	}

	result = r.exec("echo begun; sleep 600")
	r.see(".output", "begun")
	r.click(".stop")
	if res := result(); res.Error != protocol.Canceled {
		t.Errorf("the stopped command gave %+v", res)
	}

	r.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "echo serving on $((40+2)); sleep 600"})()
	r.click("#processes summary")
	r.see("#processes .output", "serving on 42")
	r.click("#processes button")
	r.until("the process has gone", func() bool { return r.count("#processes li") == 0 })
	r.see(".row", "you stopped it")

	r.click("#pause")
	r.see("#state", "Paused")
	result = r.send(protocol.Request{Type: protocol.OpRead, Path: ".env"})
	r.see(".row:last-child .tag", "paused")
	r.click("#pause")
	result()
	r.see(".row.bad", "none by the rule none:.env*")
}

func TestPageRevokes(t *testing.T) {
	t.Parallel()
	server, err := relay.Start(relay.Config{})
	must(t, err)
	t.Cleanup(func() { server.Close() })
	old, err := pairing.Mint(server.URL(), server.Key(), "")
	must(t, err)
	r := start(t, daemon.Config{}, nil)
	must(t, r.daemon.Listen(t.Context(), daemon.Link{Pairing: old.Encode()}))
	r.open()
	r.see("#state", "Online")
	r.click("#revoke")
	r.click("dialog .confirm")
	r.see("dialog", "no longer works")
	if now, err := pairing.Parse(r.text(".secret")); err != nil || now.Session != old.Session || now.Encode() == old.Encode() {
		t.Errorf("the page shows no new pairing: %v", err)
	}
	shown := r.text(".secret")
	r.click("dialog .actions button")
	r.do(chromedp.Navigate(r.link))
	r.click(".row .pairing")
	r.see(".secret", shown)
	must(t, r.console.Close())
	r.see("#state", "Stopped")
}

func TestPageApproves(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveCommands}}, nil)
	r.open()
	result := r.exec("echo allowed")
	r.see("#asked", "echo allowed")
	place := func() string {
		return evaluate[string](r, `JSON.stringify(document.getElementById("allow").getBoundingClientRect())`)
	}
	first := place()
	r.click("#allow")
	if res := result(); string(res.Stdout) != "allowed\n" {
		t.Errorf("the allowed command gave %+v", res)
	}

	// This one clicks in the same task in which the question appears.
	evaluate[bool](r, `new MutationObserver((_, o) => (o.disconnect(), document.getElementById("allow").click())).observe(document.getElementById("asked"), {childList: true}) ?? true`)
	result = r.exec("ls #\u202e" + strings.Repeat("\n", 500) + strings.Repeat(" ", 900) + "touch hidden")
	r.see("#asked", "ls #\\u{202e}\n⟨499 blank lines⟩\n ⟨900 blanks⟩ touch hidden")
	r.until("it can be answered", func() bool { return r.count(`#deny[aria-disabled="false"]`) == 1 })
	r.do(chromedp.Blur("#asked"), chromedp.KeyEvent("a"), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent("not now"), chromedp.KeyEvent(kb.Enter))
	if res := result(); res.Error != protocol.Denied || !strings.Contains(res.Message, "not now") {
		t.Errorf("the denied command gave %+v", res)
	}

	long := strings.Repeat("true\n", 200) + "echo end"
	result = r.exec(long)
	r.see("#scope", "Scroll to the end")
	r.until("only denying is possible", func() bool { return r.count(`#deny[aria-disabled="false"]`) == 1 })
	if r.count(`#answer button[aria-disabled="true"]:not([hidden])`) != 2 || place() != first {
		t.Errorf("a long command can be allowed unread, or moved the button from %s to %s", first, place())
	}
	r.do(chromedp.Focus("#asked"), chromedp.KeyEvent(kb.End))
	r.click("#always")
	if once, again := result(), r.exec(long)(); !once.OK || !again.OK {
		t.Errorf("always gave %+v, then %+v", once, again)
	}
}

func TestPageAsksAboutHostsAndKeepsWhatWouldBeLost(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl")
	r := start(t, daemon.Config{Approve: []daemon.ApprovalKind{daemon.ApproveHosts}}, map[string]string{"both.txt": "first\n"})
	r.open()
	result := r.exec("curl -s https://asked.invalid/")
	r.see("#question", "Connect to this host?")
	r.see("#asked", "asked.invalid:443")
	r.click("#deny")
	if res := result(); !strings.Contains(res.Notice, "asked.invalid") {
		t.Errorf("the denied connection gave %+v", res)
	}
	r.see("#rows", "the owner denied this")

	result = r.send(protocol.Request{Type: protocol.OpExec, ID: "slow", OpenStdin: true, Cmd: "echo agent > both.txt; echo written; read"})
	r.see(".output", "written")
	r.save("both.txt", "owner\n")
	r.send(protocol.Request{Type: protocol.OpProcWrite, Target: "slow", Content: []byte("\n")})()
	result()
	r.see(".note", "you changed too")
}

func TestPageDrawsLittleOfMuch(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Commit: daemon.CommitReview}, nil)
	r.open()
	for i := 1; i <= 10_000; i++ {
		r.console.Record(daemon.Event{Kind: daemon.EventResult, Request: int64(-i), Op: protocol.OpRead, Subject: fmt.Sprintf("file-%d.go", i)})
		if i%2000 == 0 {
			r.see(".row:last-child", fmt.Sprintf("file-%d.go", i))
		}
	}
	r.see("#total", "10,001 events")
	r.click("#earlier")
	r.see(".row:first-child", "file-9701.go")
	r.do(chromedp.SendKeys("#search", "file-17.go"))
	r.see("#rows", "file-17.go")
}
