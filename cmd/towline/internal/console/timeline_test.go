//go:build linux

package console

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

var approveCommands = []daemon.ApprovalKind{daemon.ApproveCommands}

// seeRow waits for one element to show all of the texts.
func (r *rig) seeRow(selector string, texts ...string) {
	r.t.Helper()
	r.until(fmt.Sprintf("one %s shows %q", selector, texts), func() bool {
		return evaluate[bool](r, `[...document.querySelectorAll(%s)]
			.some((row) => %s.every((text) => row.innerText.includes(text)))`, selector, texts)
	})
}

// interactive starts a command that reads its input, and returns a function that sends it a line.
func (r *rig) interactive(cmd string) (result func() *protocol.Result, enter func()) {
	result = r.send(protocol.Request{Type: protocol.OpExec, ID: "interactive", OpenStdin: true, Cmd: cmd})
	return result, func() {
		r.send(protocol.Request{Type: protocol.OpProcWrite, Target: "interactive", Content: []byte("\n")})()
	}
}

func (r *rig) nextApproval() daemon.Approval {
	r.t.Helper()
	testenv.Eventually(r.t, "an approval waits", func() bool { return len(r.daemon.Approvals()) > 0 })
	return r.daemon.Approvals()[0]
}

func TestTimelineTellsStatesApart(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: approveCommands}, nil)
	r.open()
	result := r.exec("echo begun; sleep 600")
	r.seeRow(".row", "sleep 600", "waits for you")
	r.click("#allow")
	r.seeRow(".row", "sleep 600", "running")
	r.click("#pause")
	r.seeRow(".row", "sleep 600", "paused")
	r.click("#pause")
	r.seeRow(".row", "sleep 600", "running")
	r.click(".row .stop")
	result()
	r.seeRow(".row:not(.bad)", "sleep 600", "stopped")

	result = r.exec("exit 7")
	r.see("#asked", "exit 7")
	r.click("#allow") // which takes no click in its first 0.7 s
	result()
	r.seeRow(".row.bad", "failed, exit 7", "waited")
}

func TestAnApprovalOutlastsAPause(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	r := start(t, daemon.Config{Approve: approveCommands, ApprovalTimeout: timeout}, nil)
	must(t, r.daemon.Pause())
	result := r.exec("echo late")
	due := r.nextApproval().Expires
	r.open()
	r.until("it would have expired", func() bool { return time.Since(due) > timeout/2 })
	r.click("#allow")
	r.seeRow(".row", "echo late", "paused")
	r.click("#pause")
	if res := result(); !res.OK {
		t.Errorf("the command gave %+v", res)
	}
}

func TestEveryLiveProcessHasARowAndAStop(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	// A job is named when it is first found, so the command waits until it has become sleep.
	r.exec("sleep 601 > /dev/null 2>&1 & until grep -q sleep /proc/$!/comm; do :; done")()
	r.seeRow("#processes li", "sleep, left by: sleep 601", "running")
	r.seeRow(".row", "sleep 601", "left running")
	r.click("#processes button")
	r.seeRow(".row", "sleep 601", "you stopped it")
	r.until("the job has gone", func() bool { return r.count("#processes li") == 0 })
	res := r.exec("cat /proc/[0-9]*/comm")()
	if strings.Contains(string(res.Stdout), "sleep") || !strings.Contains(res.Notice, "The owner stopped") {
		t.Errorf("after Stop the sandbox has %q, and the agent is told %q", res.Stdout, res.Notice)
	}

	shell := r.send(protocol.Request{Type: protocol.OpShellOpen})().Shell
	r.seeRow("#processes li", "an open shell")
	r.click("#processes button")
	r.until("the shell has gone", func() bool { return r.count("#processes li") == 0 })
	if res := r.send(protocol.Request{Type: protocol.OpExec, Shell: shell, Cmd: "true"})(); !res.ShellEnded {
		t.Errorf("the stopped shell gave %+v", res)
	}

	r.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "echo port $((40+2)) is taken >&2; exit 9"})()
	r.seeRow(".row.bad", "failed, exit 9", "port 42 is taken")

	r.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "echo crash $((1+1)); exit 5", Restart: true})()
	r.seeRow("#processes li", "failed, restarting", "restarts")
	r.seeRow(".row.bad", "times, exit 5", "crash 2")
	if n := strings.Count(r.text("#rows"), ", exit 5"); n != 1 {
		t.Errorf("a process that keeps failing has %d rows", n)
	}
}

func TestTimelineOutlastsItsDaemon(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	r.write("before.txt", "kept")
	r.send(protocol.Request{Type: protocol.OpProcStart, Cmd: "sleep 601"})()
	result := r.exec("echo begun; sleep 602")
	r.see(".output", "begun")
	r.see("#processes", "sleep 601")
	r.down()
	result()
	r.see("#state", "Stopped")
	r.seeRow(".row", "sleep 602", "interrupted")
	if text := r.text("main"); strings.Contains(text, "running") || strings.Contains(text, "Stop\n") {
		t.Errorf("with no daemon the page shows:\n%s", text)
	}

	r.up()
	r.do(chromedp.Navigate(r.link))
	r.exec("echo after")() // it has the number that the write had
	r.seeRow(".row", "before.txt", "committed")
	r.seeRow(".row", "sleep 601", "interrupted")
	r.seeRow(".row", "sleep 602", "interrupted")
	r.seeRow(".row:last-child", "echo after", "exit 0")
	if r.count(".row.boundary") != 2 || r.text("#no-rows") != "" {
		t.Errorf("after a restart the page shows:\n%s", r.text("main"))
	}
}

func TestPageNoticesADaemonThatHangs(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	r.exec("echo begun; sleep 600")
	r.see(".output", "begun")
	func() {
		r.console.feed.mu.Lock()
		defer r.console.feed.mu.Unlock()
		r.see("#state", "Not answering")
		r.seeRow(".row", "sleep 600", "unknown")
	}()
	r.see("#state", "Local")
	r.seeRow(".row", "sleep 600", "running")
}

func TestPauseWorksWithManyTabs(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	// A browser's limit on connections is for all its tabs together, so more feeds stand for more tabs.
	evaluate[bool](r, `import("./feed.js")
		.then((feed) => (window.tabs = Array.from({length: 6}, feed.connect))) && true`)
	r.until("the feeds have started", func() bool { return evaluate[bool](r, `"tabs" in window`) })
	r.click("#pause")
	r.see("#state", "Paused")
}

func TestADeniedCommandIsOneRow(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: approveCommands}, nil)
	r.open()
	client := agentlink.NewClient(r.daemon)
	defer client.Close()
	done := make(chan error, 1)
	go func() {
		// With a writer the client polls for output, as `towline exec` does.
		_, err := client.Exec(context.Background(), agentlink.Command{Cmd: "make deploy", Stdout: &strings.Builder{}})
		done <- err
	}()
	r.see("#asked", "make deploy")
	r.click("#deny")
	<-done
	r.write("later.txt", "")
	r.see("#rows", "later.txt")
	if r.count(".row.bad") != 1 || strings.Contains(r.text("#rows"), "proc.read") {
		t.Errorf("the timeline shows:\n%s", r.text("#rows"))
	}
}

func TestFilterFindsWhatIsOnScreen(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	r.write("a.txt", "")
	r.exec("echo $((6*7))nd; exit 3")()
	r.see(".outcome", "exit 3")
	for words, want := range map[string]string{
		"run echo": "echo", "Failed  exit": "echo", "42nd": "echo", "committed": "a.txt", "towline started": "started",
	} {
		evaluate[bool](r, `(search.value = %s, search.dispatchEvent(new Event("input")))`, words)
		if r.count(".row") != 1 || !strings.Contains(r.text(".row"), want) {
			t.Errorf("%q finds:\n%s", words, r.text("#rows"))
		}
	}
}

func TestARunningCommandStaysInReach(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	result := r.exec("echo begun; sleep 600")
	r.see(".output", "begun")
	for i := range 200 {
		r.console.Record(daemon.Event{Kind: daemon.EventRefused, Subject: fmt.Sprint(i)})
	}
	r.seeRow("#processes li", "sleep 600", "running")
	r.click("#processes .stop")
	if res := result(); res.Error != protocol.Canceled {
		t.Errorf("the command gave %+v", res)
	}
}

func TestLiveOutputKeepsItsEndAndTheSelection(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, nil)
	r.open()
	result, enter := r.interactive(`seq 99 >&2; seq 100; read; seq 101 200; read; seq 201 20000; echo last; read`)
	atEnd := func() bool {
		return evaluate[bool](r, `[...document.querySelectorAll(".output pre")].every((pre) =>
			pre.scrollTop > 0 && pre.scrollHeight - pre.scrollTop - pre.clientHeight < 2)`)
	}
	r.see(".stdout", "100")
	r.until("both streams show their ends", atEnd)

	evaluate[bool](r, `(() => {
		const text = document.querySelector(".stdout span").firstChild;
		return getSelection().setBaseAndExtent(text, 0, text, 3) ?? true;
	})()`)
	enter()
	r.see(".stdout", "200")
	enter() // now the middle is cut, and so the text is replaced
	enter()
	result()
	r.see(".outcome", "exit 0")
	if selected := evaluate[string](r, `getSelection().toString()`); selected != "1\n2" {
		t.Errorf("the selection has become %q", selected)
	}
	evaluate[bool](r, `getSelection().removeAllRanges() ?? true`)
	r.see(".stdout", "last")
	r.until("both streams show their ends", atEnd)
}

func TestNothingCoversAnApprovalOnASmallScreen(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{Approve: approveCommands}, nil)
	r.open()
	r.console.Record(daemon.Event{Kind: daemon.EventWarning, Message: strings.Repeat("a long warning ", 40)})
	must(t, r.daemon.Pause())
	r.exec("make deploy")
	r.see("#asked", "make deploy")
	r.see("#notice", "Paused")
	for _, size := range [][2]int64{{640, 360}, {360, 640}, {900, 300}} {
		r.do(chromedp.EmulateViewport(size[0], size[1]))
		covered := evaluate[[]string](r, `["#question", "#asked .subject", "#reason", "#deny", "#allow", "#pause"]
			.filter((selector) => {
				const e = document.querySelector(selector), box = e.getBoundingClientRect();
				return [box.top + 2, box.bottom - 2].some((y) => !e.contains(document.elementFromPoint(box.x + 12, y)));
			})`)
		if len(covered) > 0 {
			t.Errorf("at %v these are covered or off the screen: %v", size, covered)
		}
	}
}

func TestTimelineShowsTheAgentsScreenshot(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{"index.html": "<h1>Hello</h1>"})
	r.open()
	for _, req := range []protocol.Request{
		{Type: protocol.OpBrowserNavigate, Action: protocol.Action{URL: "/workspace/index.html"}},
		{Type: protocol.OpBrowserScreenshot},
	} {
		req.Timeout = slowPatience.Seconds() // the first includes the browser's start
		if res := r.send(req)(); !res.OK {
			t.Fatalf("%s: %s", req.Type, res.Message)
		}
	}
	r.until("the image has loaded", func() bool {
		return evaluate[bool](r, `document.querySelector(".screenshot img")?.naturalWidth > 100`)
	})
}
