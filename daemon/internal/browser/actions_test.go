//go:build linux

package browser_test

import (
	"bytes"
	"fmt"
	"image/png"
	"regexp"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// The subtests share one browser, so they take turns.
func TestActions(t *testing.T) {
	t.Parallel()
	agent := newAgent(t, localtest.Files{"notes/é.txt": "jam", ".env": "KEY=hidden"})
	agent.sees("browser_snapshot", nil, `Error.*no page is open.*browser_navigate`)
	for _, test := range []struct {
		name string
		run  func(*scriptedAgent)
	}{
		{"outline", testOutline}, {"frames", testFrames}, {"budget", testBudget}, {"navigation", testNavigation},
		{"pointer", testPointer}, {"keyboard", testKeyboard}, {"waiting", testWaiting}, {"refs", testBadRefs},
		{"dialogs", testDialogs}, {"tabs", testTabs}, {"files", testFiles}, {"evaluate", testEvaluate},
		{"console", testConsole}, {"screenshots", testScreenshots}, {"trouble", testTrouble},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(agent.in(t)) })
	}
}

func testOutline(a *scriptedAgent) {
	const want = `Page: http://localhost:8000/outline.html "Outline"
- banner [ref]:
  - navigation [ref]:
    - link "The form" [ref] [url=/form.html]
    - link "Home" [ref] [url=/]
- main [ref]:
  - heading "Crème brûlée 布丁" [level=1] [ref]
  - paragraph [ref]: Read this, not [ref:e1].
  - generic [cursor=pointer] [ref]: Card
  - group [ref]:
    - button "More" [ref]
  - table [ref]:
    - row [ref]:
      - columnheader [ref]: Fruit
    - row [ref]:
      - cell [ref]:
        - text: Plum
        - button "Delete" [ref]: ×
  - form [ref]:
    - textbox "Odd name" [ref]: v
  - checkbox "Remember" [checked] [ref]
  - checkbox "Styled" [ref]
  - textbox "Password" [type=password] [disabled] [ref]: ••••
  - button "In shadow" [ref]
  - iframe "Other site" [ref]:
    - textbox "Card" [ref]
    - iframe [ref]:
      - button "Inner" [ref]`
	a.open("/outline.html")
	if got := regexp.MustCompile(`ref=e\d+`).ReplaceAllString(a.last.Text, "ref"); got != want {
		a.t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	a.uses("browser_click", `"Styled"`, nil, `"Styled" \[checked\]`)
	a.uses("browser_snapshot", "- table", nil, `"Outline"\n- table.*×$`)
}

func testFrames(a *scriptedAgent) {
	a.open("/outline.html")
	a.uses("browser_click", `"Inner"`, nil, `button "Inner clicked"`)
	a.uses("browser_type", `textbox "Card"`, args{"text": "4242"}, `"Card" \[active\] \[ref=e\d+\]: 4242`)
	a.uses("browser_evaluate", `textbox "Card"`, args{"script": "el => location.host + el.value"}, `127.0.0.1:80004242`)
	a.uses("browser_click", `"In shadow"`, nil, `button "Shadow clicked"`)
	a.sees("browser_wait", args{"text": "Inner clicked"}, `Page`)
}

func testBudget(a *scriptedAgent) {
	a.set.Budget = 4000
	a.open("/long.html")
	a.lacks(`bytes cut`)
	offset := a.sees("browser_snapshot", nil, `Row 0\n.*offset (\d+)\.\]$`)
	shown := strings.Count(a.last.Text, "- ")
	if offset != fmt.Sprint(shown) {
		a.t.Errorf("%d lines were shown, and the next part starts after %s", shown, offset)
	}
	// The result of an action shows where it happened.
	a.sees("browser_snapshot", args{"offset": 4500},
		`4500 lines come before[^\n]*\n- paragraph[^\n]*\n  - text: Row 1500\n`)
	a.uses("browser_click", `"Do 1501"`, nil, `lines come before.*"Done 1501".*goes on`)
	a.lacks(`bytes cut`)
}

func testNavigation(a *scriptedAgent) {
	a.sees("browser_navigate", args{"url": "localhost:8000/outline.html"}, `"Outline"`)
	a.uses("browser_click", `"The form"`, nil, `^Page: \S+/form.html "Form".*nothing yet`)
	a.sees("browser_back", nil, `"Outline".*heading`)
	a.sees("browser_navigate", args{"url": site + "/none"}, `\(status 404\)`)
	a.sees("browser_navigate", args{"url": "localhost:8001"}, `Error.*nothing listens there.*process_start.*Page: \S+:8001/`)
	a.sees("browser_navigate", args{"url": "not a url"}, `Error.*give a URL such as`)
	a.sees("browser_navigate", args{"url": "/workspace/frame.html"}, `Page: file:///workspace/frame.html.*"Card"`)
	a.open("/form.html#route")
	a.evaluates("window.old = true", "true")
	a.open("/form.html#route")
	a.evaluates("[window.old, navigator.onLine]", "[null,true]")
}

func testPointer(a *scriptedAgent) {
	a.open("/form.html")
	a.lacks("Hidden item")
	a.uses("browser_click", `"Press"`, nil, `: click 1 false true`)
	a.uses("browser_click", `"Press"`, args{"double": true, "keys": "Shift"}, `: click 2 true true`)
	a.uses("browser_click", `"Press"`, args{"button": "right"}, `: right`)
	a.uses("browser_hover", `Menu`, nil, `link "Hidden item"`)
	a.uses("browser_drag", `Plum`, args{"to": a.ref("Basket")}, `: dropped plum`)
	a.uses("browser_drag", `Knob`, args{"to": a.ref("End")}, `: held true`)
	a.uses("browser_scroll", `"List" [scrollable]`, args{"direction": "down", "pixels": 120}, ``)
	a.sees("browser_wait", args{"text": "list at 120"}, ``)
	y := a.sees("browser_evaluate", args{"script": `document.querySelector("canvas").offsetTop + 9`}, `Value: (\d+)`)
	a.sees("browser_click", args{"x": 30, "y": y}, `: canvas`)
	a.sees("browser_resize", args{"width": 400, "height": 300}, ``)
	a.evaluates("[innerWidth, innerHeight]", "[400,300]")
	a.sees("browser_resize", args{"width": 1280, "height": 720}, ``)
}

func testKeyboard(a *scriptedAgent) {
	a.open("/form.html")
	a.uses("browser_select", `"Size"`, args{"values": []string{"Large"}}, `: size l.*"Large" \[selected\]`)
	a.uses("browser_select", `"Size"`, args{"values": []string{"Huge"}},
		`Error.*no option "Huge"; it has "Small", "Large"`)
	a.uses("browser_type", `"Day"`, args{"text": "2030-01-31"}, `: day 2030-01-31`)
	a.uses("browser_type", `"Day"`, args{"text": "tomorrow"}, `Error.*does not take this as a date`)
	a.uses("browser_type", `"Notes"`, args{"text": "new 布丁"}, `"Notes"[^\n]*: new 布丁\n`)
	a.uses("browser_type", `"Press"`, args{"text": "x"}, `Error.*not a text field`)
	a.uses("browser_type", `"Query"`, args{"text": ""}, `"Query" \[active\] \[ref=e\d+\]\n`)
	a.sees("browser_press", args{"keys": "x y ctrl+a Shift+h i Space + é ! Backspace"}, `"Query"[^\n]*: Hi \+é\n`)
	a.sees("browser_press", args{"keys": "z Entre"}, `Error.*no key "Entre".*: Hi \+é\n`)
	a.uses("browser_type", `"Query"`, args{"text": "a&b", "submit": true}, `^Page: \S+outline.html\?q=a%26b "Outline"`)
}

func testWaiting(a *scriptedAgent) {
	a.open("/form.html")
	a.uses("browser_click", `"Later"`, nil, ``)
	a.sees("browser_wait", args{"text": "at last"}, `: at last`)
	a.sees("browser_wait", args{"text": "nothing yet", "gone": true}, ``)
	a.sees("browser_wait", args{"text": "never", "seconds": 0.1}, `Error.*"never" did not appear.*: at last`)
	// An action waits for a response's header. The body may come any time later.
	a.uses("browser_click", `"Fetch"`, nil, `: fetched 200`)
}

func testBadRefs(a *scriptedAgent) {
	a.open("/form.html")
	ofEarlierDocument := a.ref(`"Press"`)
	a.open("/form.html")
	a.sees("browser_click", args{"ref": ofEarlierDocument}, `Error.*is not on the page.*latest snapshot.*nothing yet`)
	vanish := a.ref(`"Vanish"`)
	a.sees("browser_click", args{"ref": "[ref=" + vanish + "]"}, ``)
	a.sees("browser_click", args{"ref": vanish}, `Error.*is not on the page`)
	a.sees("browser_snapshot", args{"ref": vanish}, `Error.*is not on the page.*nothing yet`)
	a.uses("browser_click", `"Off"`, nil, `Error.*is disabled`)
	a.uses("browser_click", `"Under"`, nil, `Error.*is covered by <span> "Veil"`)
}

func testDialogs(a *scriptedAgent) {
	a.open("/form.html")
	press := a.ref(`"Press"`)
	a.uses("browser_click", `"Ask"`, nil, `dialog \(prompt\) says "Name\?"`)
	a.sees("browser_click", args{"ref": press}, `Error.*a dialog is open.*browser_dialog`)
	a.sees("browser_dialog", args{"accept": true, "text": "Ada"}, `: hello Ada`)
	a.sees("browser_dialog", args{"accept": true}, `Error.*no dialog is open`)
	a.evaluates("(onbeforeunload = () => true) && 1", "1")
	a.sees("browser_navigate", args{"url": site + "/outline.html"}, `dialog \(beforeunload\)`)
	a.sees("browser_dialog", args{"accept": false}, `"Form".*hello Ada`)
	a.sees("browser_navigate", args{"url": site + "/outline.html"}, `dialog \(beforeunload\)`)
	a.sees("browser_dialog", args{"accept": true}, `"Outline".*heading`)
}

func testTabs(a *scriptedAgent) {
	a.open("/form.html")
	a.uses("browser_click", `"Elsewhere"`, nil,
		`^Page: \S+frame.html.*Tab t1: \S+form.html "Form"\nTab t2: this page.*"Card"`)
	a.sees("browser_snapshot", args{"tab": "t1"}, `Tab t1: this page.*nothing yet`)
	a.sees("browser_close", args{"tab": "t2"}, `"Form"`)
	a.lacks(`Tab `)
	a.sees("browser_snapshot", args{"tab": "t2"}, `Error.*no tab "t2"; the tabs are \[t1\]`)
	a.sees("browser_navigate", args{"url": site + "/frame.html", "new_tab": true}, `Tab t3: this page`)
	a.sees("browser_back", nil, `Error.*no earlier page`)
	a.sees("browser_close", args{"tab": "t3"}, `"Form"`)
	// As a sign-in does.
	a.sees("browser_evaluate", args{"script": `void open("/form.html")`}, `Tab t4: this page`)
	a.sees("browser_evaluate", args{"script": `opener.say("signed in"); close()`}, ``)
	a.sees("browser_snapshot", args{"tab": "t1"}, `: signed in`)
}

func testFiles(a *scriptedAgent) {
	a.open("/form.html")
	a.uses("browser_upload", `"File"`, args{"paths": []string{"notes/é.txt"}}, ``)
	a.sees("browser_wait", args{"text": "é.txt has jam"}, ``)
	a.uses("browser_upload", `"Attach"`, args{"paths": []string{"report.csv"}}, `"File"[^\n]*: report.csv`)
	a.uses("browser_click", `"Attach"`, nil, `asks for files`)
	a.sees("browser_upload", args{"paths": []string{".env"}}, `Error.*\.env does not exist`)
	a.sees("browser_upload", args{"paths": []string{"notes"}}, `Error.*notes is a directory`)
	a.sees("browser_upload", args{"paths": []string{"/workspace/frame.html"}}, `"File"[^\n]*: frame.html`)

	a.uses("browser_download", `"Report"`, args{"path": ".env"}, `Error.*protected.*can save.*report.csv`)
	a.sees("browser_download", args{"path": "out/first.csv"}, `Saved to the owner's folder.*out/first.csv`)
	a.lacks(`can save`)
	a.sees("browser_navigate", args{"url": site + "/report.csv"}, `"Form".*can save.*report.csv`)
	a.sees("browser_download", args{"path": "out/second.csv"}, `Saved`)
	for _, name := range []string{"out/first.csv", "out/second.csv"} {
		if got := a.Host(name); got != a.Host("report.csv") {
			a.t.Errorf("%s has %q", name, got)
		}
	}
}

func testEvaluate(a *scriptedAgent) {
	a.open("/form.html")
	a.evaluates(`typeof say + " <é>"`, `"function <é>"`)
	a.evaluates(`const r = await fetch("/form.html"); r.status`, `200`)
	a.evaluates(`fetch("/form.html").then((r) => r.ok)`, `true`)
	a.evaluates(`async () => ({ set: new Set([1]), none: null })`, `{"set":[1],"none":null}`)
	a.evaluates(`document.querySelector("output")`, `"<output>nothing yet</output>"`)
	a.evaluates(`null`, `null`)
	a.evaluates(`const n = await 1; return n + 1 // a function's body`, `2`)
	a.sees("browser_evaluate", args{"script": "missing()"}, `Error.*threw ReferenceError: missing is not defined`)
	a.sees("browser_evaluate", args{"script": `["x".repeat(1e6)]`}, `x…\n.*nothing yet`)
	a.sees("browser_evaluate", args{"script": `"x".repeat(17 << 20)`}, `Error \(too_large\).*nothing yet`)

	var size struct{ Width int }
	must(a.t, a.Browser().Evaluate(localtest.Patient(a.t), "({width: innerWidth})", &size))
	if size.Width != 1280 {
		a.t.Errorf("got %+v", size)
	}
}

func testConsole(a *scriptedAgent) {
	a.open("/form.html")
	const script = `console.log("%c%s eats", "color: red", "Ada", {plums: 3}); console.error("x".repeat(17 << 20));
		console.error("first"); console.error("first"); await fetch("/gone"); Promise.reject(Error("second")); 0`
	a.sees("browser_evaluate", args{"script": script},
		`\nConsole error: first\nFailed request: GET: status 404 \(\S+/gone\)\nConsole error: Uncaught Error: second`)
	a.lacks(`Ada`)
	a.sees("browser_snapshot", nil, ``)
	a.lacks(`Console`)
	a.sees("browser_console", nil, `Console info: Ada eats \{plums: 3\}.*first.*/gone.*second`)
	a.open("/form.html")
	a.sees("browser_console", nil, `The console is empty`)
}

func testScreenshots(a *scriptedAgent) {
	testenv.Need(a.t, "tesseract")
	shoot := func(input args, pattern string, width, height int) {
		a.t.Helper()
		a.sees("browser_screenshot", input, pattern)
		size, err := png.DecodeConfig(bytes.NewReader(a.last.Image))
		if err != nil || size.Width != width || size.Height != height || a.last.MediaType != "image/png" {
			a.t.Errorf("%v gave %d by %d pixels of %s: %v", input, size.Width, size.Height, a.last.MediaType, err)
		}
	}
	a.open("/form.html")
	canvas := a.ref("- canvas")
	a.evaluates(`document.querySelector("canvas").style.marginTop = "9000px"`, `"9000px"`)
	shoot(nil, `^Page: [^\n]*$`, 1280, 720)
	shoot(args{"ref": canvas, "ocr": true}, `^Text in the picture:\nPainted words\n`, 500, 80)
	shoot(args{"full_page": true}, `again with offset 2000.*stops at 8000 pixels`, 1280, 2000)
	shoot(args{"offset": 700}, `pixels 700 to 720, of 720 [^\n]*$`, 1280, 20)
	a.sees("browser_screenshot", args{"offset": 720}, `Error.*720 pixels high`)
}

func testTrouble(a *scriptedAgent) {
	a.open("/form.html")
	a.sees("browser_navigate", args{"url": site + "/never", "timeout": 0.3}, `Error \(timeout\).*was stopped`)
	a.sees("browser_snapshot", nil, `"Form".*nothing yet`)
	a.sees("browser_navigate", args{"url": "data:text/html,stuck<script>for(;;);</script>", "timeout": 1},
		`Error \(timeout\)`)
	a.open("/form.html")

	const kill = `for p in /proc/[0-9]*; do if grep -qs -e '%s' $p/cmdline; then kill -%s ${p#/proc/}; fi; done`
	a.run(fmt.Sprintf(kill, "type=[r]enderer", "KILL"))
	a.sees("browser_snapshot", nil, `Error.*page crashed.*browser_navigate`)
	a.open("/form.html")
	a.uses("browser_click", `"Press"`, nil, `: click 1`)

	a.run(fmt.Sprintf(kill, "[r]emote-debugging-pipe", "KILL"))
	// The page may be the first to die.
	testenv.Eventually(a.t, "the browser's end is told", func() bool {
		const told = `Error.*(browser was stopped|page crashed).*browser_navigate`
		return a.sees("browser_snapshot", nil, told) == "browser was stopped"
	})
	a.open("/form.html")
	a.evaluates(`document.cookie = "a=b"`, `"a=b"`)
	a.sees("browser_close", nil, `No page is open`)
	left := a.run("ls /tmp; grep -ls '[r]emote-debugging-pipe' /proc/*/cmdline")
	if strings.Contains(left, "towline-browser") || strings.Contains(left, "cmdline") {
		a.t.Errorf("the browser left %s", left)
	}
}
