//go:build linux

package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// slowPatience allows for a browser, or thousands of files, under the race detector
// on a busy machine.
const slowPatience = 3 * testenv.Patience

func TestMain(m *testing.M) {
	daemon.Init()
	code := m.Run()
	closeChromium()
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a daemon with its console, and after open, a browser on it.
type rig struct {
	t       *testing.T
	config  daemon.Config
	console *Console
	daemon  *daemon.Daemon
	folder  string
	link    string
	browser context.Context
}

func start(t *testing.T, config daemon.Config, files map[string]string) *rig {
	t.Helper()
	testenv.Need(t, "bwrap")
	r := &rig{t: t, folder: t.TempDir()}
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(r.folder, name)), 0o755))
		r.save(name, content)
	}
	config.Folder, config.StateDir, config.Lazy = r.folder, t.TempDir(), true
	r.config = config
	r.up()
	t.Cleanup(r.down)
	return r
}

// up starts the daemon and its console, and down stops them, as `towline up` does.
func (r *rig) up() {
	r.t.Helper()
	var err error
	r.console, err = Listen("")
	must(r.t, err)
	r.config.OnEvent = r.console.Record
	r.daemon, err = daemon.Start(r.t.Context(), r.config)
	must(r.t, err)
	r.console.Serve(r.daemon)
	r.link = r.console.Link()
}

func (r *rig) down() {
	r.t.Helper()
	must(r.t, r.console.Close())
	must(r.t, r.daemon.Close())
}

func (r *rig) save(name, content string) {
	r.t.Helper()
	must(r.t, os.WriteFile(filepath.Join(r.folder, name), []byte(content), 0o644))
}

func (r *rig) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.folder, name))
	return string(content)
}

// send starts a request, and returns a function that waits for its result.
func (r *rig) send(req protocol.Request) func() *protocol.Result {
	req.ID = cmp.Or(req.ID, rand.Text())
	done := make(chan *protocol.Result, 1)
	go func() { done <- r.daemon.Do(r.t.Context(), &req) }()
	return func() *protocol.Result {
		r.t.Helper()
		select {
		case res := <-done:
			return res
		case <-time.After(slowPatience):
			r.t.Fatalf("%s does not end", req.Type)
			return nil
		}
	}
}

func (r *rig) exec(cmd string) func() *protocol.Result {
	return r.send(protocol.Request{Type: protocol.OpExec, Cmd: cmd, Timeout: slowPatience.Seconds()})
}

func (r *rig) write(path, content string) {
	r.t.Helper()
	if res := r.send(protocol.Request{Type: protocol.OpWrite, Path: path, Content: []byte(content)})(); !res.OK {
		r.t.Fatal(res.Message)
	}
}

var (
	errNoChromium = errors.New("neither Chromium nor Chrome is on the PATH")
	closeChromium = func() {}
)

// chromium starts the one browser that all tests share.
var chromium = sync.OnceValues(func() (context.Context, error) {
	var path string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		return nil, errNoChromium
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WSURLReadTimeout(slowPatience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	browser, closeBrowser := chromedp.NewContext(allocator)
	closeChromium = func() {
		closeBrowser()
		release()
	}
	return browser, chromedp.Do(browser, chromedp.Navigate("about:blank"))
})

// open shows the page in a window of its own, and fails the test on any script
// error or breach of the content policy.
func (r *rig) open() {
	r.t.Helper()
	shared, err := chromium()
	if errors.Is(err, errNoChromium) {
		testenv.Missing(r.t, "%v", err)
	}
	must(r.t, err)
	browser, closeTab := chromedp.NewContext(shared, chromedp.WithNewWindow(true))
	r.browser = browser
	messages, heard := chromedp.Console(browser), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				r.t.Errorf("the page says: %s", message)
			}
		}
	}()
	r.t.Cleanup(func() {
		closeTab()
		<-heard
	})
	r.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(r.link))
	r.see("#facts", "bwrap")
}

func (r *rig) do(steps ...chromedp.Action[chromedp.Void]) {
	r.t.Helper()
	must(r.t, chromedp.Do(r.browser, steps...))
}

func evaluate[T any](r *rig, format string, args ...any) T {
	r.t.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	value, err := chromedp.Run(r.browser, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	must(r.t, err)
	return value
}

// text returns what is on show in the elements that match.
func (r *rig) text(selector string) string {
	r.t.Helper()
	return evaluate[string](r, `[...document.querySelectorAll(%s)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`, selector)
}

func (r *rig) count(selector string) int {
	r.t.Helper()
	return evaluate[int](r, `document.querySelectorAll(%s).length`, selector)
}

// until is slower than Eventually, since each look takes time from the browser.
func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(slowPatience); !done(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s; the page shows:\n%.4000s", what, r.text("body"))
		}
	}
}

func (r *rig) see(selector, want string) {
	r.t.Helper()
	r.until(selector+" shows "+want, func() bool { return strings.Contains(r.text(selector), want) })
}

// told waits for a toast, which on a busy machine may have faded by the next look.
func (r *rig) told(want string) {
	r.t.Helper()
	r.until("the page says "+want, func() bool {
		return strings.Contains(evaluate[string](r, `document.getElementById("toast").textContent`), want)
	})
}

// click presses the first match with the mouse, once it can be pressed. If the
// page moves between aiming and pressing, that click is swallowed and it aims again.
func (r *rig) click(selector string) {
	r.t.Helper()
	r.until(selector+" is clicked", func() bool {
		at := evaluate[[]float64](r, `(() => {
			const e = document.querySelector(%s);
			if (!e?.checkVisibility() || e.ariaDisabled === "true" || e.ariaBusy) return [];
			e.scrollIntoView({block: "nearest"});
			window.aim?.abort();
			window.aim = new AbortController();
			window.hit = false;
			addEventListener("click", (event) => {
				window.hit = e.contains(event.target);
				if (!window.hit) (event.preventDefault(), event.stopPropagation());
			}, {capture: true, signal: window.aim.signal});
			const box = e.getBoundingClientRect();
			return [box.x + box.width / 2, box.y + box.height / 2];
		})()`, selector)
		if len(at) == 0 {
			return false
		}
		r.do(chromedp.MouseClickXY(at[0], at[1]))
		return evaluate[bool](r, `(window.aim.abort(), window.hit)`)
	})
}
