//go:build linux

package desktop_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	daemon.Init()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needDesktop(t *testing.T) { testenv.Need(t, "bwrap", "Xtigervnc", "websockify", "openbox") }

type args map[string]any

// An agent is scripted: no model takes part.
type agent struct {
	*agentlink.Client
	t *testing.T
}

// calls requires a tool's result to match the pattern. One that starts with Error must be a failure.
func (a agent) calls(tool string, input args, pattern string) tools.Result {
	a.t.Helper()
	encoded, err := json.Marshal(input)
	must(a.t, err)
	result := tools.Set{Client: a.Client}.Call(localtest.Patient(a.t), tools.Call{Name: tool, Input: encoded})
	matches := regexp.MustCompile("(?s)" + pattern).MatchString(result.Text)
	if !matches || result.IsError != strings.HasPrefix(pattern, "Error") {
		a.t.Fatalf("%s %.200s gave (error: %v):\n%s\nwant %s", tool, encoded, result.IsError, result.Text, pattern)
	}
	return result
}

func (a agent) does(op string, action protocol.Action) {
	a.t.Helper()
	must(a.t, a.Desktop().Do(localtest.Patient(a.t), op, action))
}

func (a agent) evaluate(script string) (value string) {
	a.t.Helper()
	must(a.t, a.Browser().Evaluate(localtest.Patient(a.t), "String("+script+")", &value))
	return value
}

// finds waits until a script in the page has the value.
func (a agent) finds(script, want string) {
	a.t.Helper()
	deadline := time.Now().Add(testenv.Patience)
	for got := a.evaluate(script); got != want; got = a.evaluate(script) {
		if time.Now().After(deadline) {
			a.t.Fatalf("%s is %q, want %q", script, got, want)
		}
	}
}

// The subtests share one desktop, on which the browser reports what reaches it.
func TestInputReachesAWindow(t *testing.T) {
	t.Parallel()
	needDesktop(t)
	testenv.Need(t, "chromium", "tesseract")
	page, err := os.ReadFile("testdata/events.html")
	must(t, err)
	box := localtest.Start(t, localtest.Files{"events.html": string(page)})
	a := agent{box.Client, t}
	offered, err := tools.Set{Client: box.Client}.List(t.Context())
	must(t, err)
	if !slices.ContainsFunc(offered, func(tool tools.Tool) bool { return tool.Name == "desktop_input" }) {
		t.Error("desktop_input is not on offer")
	}
	a.calls("desktop_screenshot", nil, `1280 by 800.*DISPLAY=:1 `)
	a.calls("browser_navigate", args{"url": "file:///workspace/events.html"}, `"Events"`)
	a.finds("outerWidth", "1280")
	testenv.Eventually(t, "the page hears the mouse", func() bool {
		a.does(protocol.OpDesktopHover, protocol.Action{X: 5, Y: 500})
		a.does(protocol.OpDesktopHover, protocol.Action{X: 0, Y: 500})
		return a.evaluate("pointer") == "0,500"
	})
	for _, test := range []struct {
		name string
		run  func(agent)
	}{{"keyboard", testKeyboard}, {"screenshot", testScreenshot}, {"mouse", testMouse}, {"bad", testBadInput}} {
		t.Run(test.name, func(t *testing.T) { test.run(agent{box.Client, t}) })
	}
	a.calls("desktop_input", args{"action": "stop"}, `stopped`)
	testenv.Eventually(t, "a headless browser follows the one that went with its display", func() bool {
		var name string
		err := a.Browser().Evaluate(t.Context(), "navigator.userAgent", &name)
		return err == nil && strings.Contains(name, "Headless")
	})
}

const field = `document.querySelector("textarea").value`

func testKeyboard(a agent) {
	ctx := localtest.Patient(a.t)
	must(a.t, a.Desktop().Click(ctx, 600, 200))
	must(a.t, a.Desktop().Type(ctx, "Hi, $(You) <a> 9%\r\nthere"))
	a.finds(field, "Hi, $(You) <a> 9%\nthere")
	// These need more spare keys than the server has. A busy Chromium can miss a key that is
	// new in the keymap, so each is typed until it shows.
	for _, character := range strings.Split("Ééßü€ñçøПривет你好世界今天很冷αβγδεζηθ", "") {
		testenv.Eventually(a.t, character+" is typed", func() bool {
			must(a.t, a.Desktop().Type(ctx, character))
			var value string
			return a.Browser().Evaluate(ctx, field, &value) == nil && strings.Contains(value, character)
		})
	}
	must(a.t, a.Desktop().Press(ctx, "Control+A Backspace b c Home Shift+a End Left Delete + Space"))
	a.does(protocol.OpDesktopType, protocol.Action{Text: "!", Submit: true})
	a.finds(field, "Ab+ !\n")
}

func testScreenshot(a agent) {
	result := a.calls("desktop_input", args{"action": "hover", "x": 0, "y": 700, "ocr": true}, `Lighthouse keeper`)
	a.evaluate(`document.body.style.background = "rgb(10, 120, 230)"`)
	testenv.Eventually(a.t, "the screen is blue", func() bool {
		content, _, err := a.Desktop().Screenshot(a.t.Context(), protocol.Action{})
		must(a.t, err)
		picture, err := png.Decode(bytes.NewReader(content))
		must(a.t, err)
		return fmt.Sprint(picture.Bounds().Size(), picture.At(600, 600)) == "(1280,800) {10 120 230 255}"
	})
	if result.MediaType != "image/png" {
		a.t.Errorf("the action's picture is %q", result.MediaType)
	}
}

func testMouse(a agent) {
	a.evaluate("heard = []")
	a.does(protocol.OpDesktopClick, protocol.Action{X: 300, Y: 600, Button: "right", Keys: "Shift"})
	a.calls("desktop_input", args{"action": "drag", "x": 100, "y": 700, "to_x": 900, "to_y": 650}, `desktop`)
	a.finds(`heard.join("; ")`, "mousedown 2 300,600 shift; mouseup 2 300,600 shift; "+
		"mousedown 0 100,700; mouseup 0 900,650")
	// On a busy machine two clicks can come too far apart. The next two are elsewhere, so as not to pair with them.
	x := 700
	testenv.Eventually(a.t, "two clicks count as a double one", func() bool {
		x = 1200 - x
		a.evaluate("heard = []")
		a.does(protocol.OpDesktopClick, protocol.Action{X: x, Y: 600, Double: true})
		click := fmt.Sprintf("mousedown 0 %d,600; mouseup 0 %[1]d,600", x)
		a.finds(`heard.slice(0, 4).join("; ")`, click+"; "+click)
		return a.evaluate("heard.slice(4)") == fmt.Sprintf("dblclick 0 %d,600", x)
	})
	a.does(protocol.OpDesktopScroll, protocol.Action{X: 500, Y: 600, Direction: "down", Pixels: 600})
	a.finds("scrollY", "600")
}

func testBadInput(a agent) {
	before := a.evaluate(field + " + heard")
	for want, input := range map[string]args{
		`no action "wave"`:          {"action": "wave"},
		`click needs x and y`:       {"action": "click", "x": 3},
		`drag needs to_x`:           {"action": "drag", "x": 3, "y": 3},
		`1280,3 is off the screen`:  {"action": "click", "x": 1280, "y": 3},
		`3,800 is off the screen`:   {"action": "drag", "x": 500, "y": 600, "to_x": 3, "to_y": 800},
		`no button "fourth"`:        {"action": "click", "x": 500, "y": 600, "button": "fourth"},
		`no direction "in"`:         {"action": "scroll", "x": 500, "y": 600, "direction": "in"},
		`no key "Any"`:              {"action": "press", "keys": "a Any"},
		`no key types U\+001B`:      {"action": "type", "text": "a\x1b"},
		`limit is 10000; type it i`: {"action": "type", "text": strings.Repeat("é", protocol.MaxTyped+1)},
	} {
		a.calls("desktop_input", input, "Error.*"+want)
	}
	if after := a.evaluate(field + " + heard"); after != before {
		a.t.Errorf("refused input changed %q to %q", before, after)
	}
}
