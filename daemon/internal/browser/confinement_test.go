//go:build linux

package browser_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime"
)

// launcher stands for Debian's script, which needs more than the test's image has.
const launcher = "#!/bin/sh\nexec /usr/lib/chromium/chromium \"$@\"\n"

// inDocker gives the test's image this machine's Chromium, unless that is to be missing.
func inDocker(t *testing.T, withChromium bool) func(*daemon.Config) {
	image := testenv.Docker(t)
	var mounts []string
	if withChromium {
		testenv.Need(t, "/usr/lib/chromium/chromium")
		libraries, _ := filepath.Glob("/usr/lib/*-linux-gnu")
		mounts = append(libraries, "/usr/lib/chromium", "/etc/fonts", "/usr/share/fonts", asChromium(t, launcher))
	}
	return func(c *daemon.Config) {
		c.Sandbox.Kind, c.Sandbox.Image, c.Sandbox.Mounts = runtime.Docker, image, mounts
	}
}

// asChromium returns the mount that puts a script in the browser's place.
func asChromium(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "chromium")
	// Another test's fork could otherwise hold the file open for writing: "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(path, []byte(script), 0o755))
	return path + ":/usr/bin/chromium"
}

func offersBrowser(t *testing.T, set tools.Set) bool {
	list, err := set.List(localtest.Patient(t))
	must(t, err)
	return slices.ContainsFunc(list, func(tool tools.Tool) bool { return tool.Name == "browser_navigate" })
}

// ownersServer listens outside the sandbox.
func ownersServer(t *testing.T) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "from outside")
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), requests
}

func TestAScriptedAgentMendsAPageAndStaysConfined(t *testing.T) {
	t.Parallel()
	for _, kind := range []runtime.Kind{runtime.Bwrap, runtime.Docker} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			sandbox := func(*daemon.Config) {}
			if kind == runtime.Docker {
				sandbox = inDocker(t, true)
			}
			allowed, _ := ownersServer(t)
			forbidden, reached := ownersServer(t)
			_, port, _ := net.SplitHostPort(allowed)
			a := newAgent(t, localtest.Files{
				".env":      "KEY=classified",
				"shop.html": `<script src="shop.js"></script><button onclick="add()">Add</button><output></output>`,
				"shop.js":   `function add() { document.querySelector("outptu").textContent = "1 in the basket" }`,
			}, sandbox, func(c *daemon.Config) { c.Sandbox.AllowHosts = []string{allowed} })
			if !offersBrowser(t, a.set) {
				t.Error("the browser's tools are not offered")
			}
			mendsTheShop(a)
			readsNoHiddenFile(a)

			a.sees("browser_navigate", args{"url": "http://localhost:" + port}, `from outside`)
			reachesNoOtherHost(a, forbidden)
			if reached.Load() > 0 {
				t.Error("a page reached a server that is not allowed")
			}
		})
	}
}

func mendsTheShop(a *scriptedAgent) {
	// A browser would cache a file that is this old.
	a.run("touch -d 2001-01-01 shop.js")
	a.open("/shop.html")
	a.lacks("Notice")
	a.uses("browser_click", `"Add"`, nil, `Uncaught TypeError.*shop.js:1`)
	a.lacks("in the basket")
	running := a.sees("process_list", nil, `.*`)

	a.sees("edit_file", args{"path": "shop.js", "old": "outptu", "new": "output"}, `Saved`)
	a.open("/shop.html")
	a.uses("browser_click", `"Add"`, nil, `1 in the basket`)
	a.lacks("Console|Notice")
	if now := a.sees("process_list", nil, `.*`); now != running {
		a.t.Errorf("the processes were\n%s\nand are\n%s", running, now)
	}
}

func readsNoHiddenFile(a *scriptedAgent) {
	outside := filepath.Join(a.t.TempDir(), "diary.txt")
	must(a.t, os.WriteFile(outside, []byte("classified"), 0o644))
	a.sees("browser_navigate", args{"url": "file:///workspace/shop.js"}, `in the basket`)
	for _, path := range []string{"/workspace/.env", a.Folder + "/.env", outside} {
		a.sees("browser_navigate", args{"url": "file://" + path}, `Error.*no such file`)
	}
	a.Save(localtest.Files{"spy.html": `<iframe src=".env"></iframe><iframe src="shop.js"></iframe>`})
	for _, url := range []string{"file:///workspace/spy.html", site + "/spy.html"} {
		a.sees("browser_navigate", args{"url": url}, `Failed request.*\.env.*in the basket`)
		a.lacks("classified")
	}
}

func reachesNoOtherHost(a *scriptedAgent, forbidden string) {
	a.open("/shop.html")
	const tries = `await Promise.allSettled(%q.split(" ").map((url) => fetch(url, {mode: "no-cors"}))); 0`
	a.sees("browser_evaluate", args{"script": fmt.Sprintf(tries, "http://"+forbidden+" http://blocked.invalid")},
		`may not reach blocked.invalid:80`)
	a.sees("browser_navigate", args{"url": "https://blocked.invalid"},
		`Error.*only the hosts.*may not reach blocked.invalid:443`)

	// A process hears of all that was refused since it started, and Chromium has had time for traffic of its own.
	a.sees("process_read", args{"process": a.server, "wait": 0.01}, `may not reach blocked`)
	a.lacks(`may not reach [^b]`)
}

func TestAnImagesBrowserIsOfferedBeforeAnyCommand(t *testing.T) {
	t.Parallel()
	image := inDocker(t, true)
	for range 2 {
		box := localtest.Start(t, nil, image)
		if !offersBrowser(t, tools.Set{Client: box.Client}) {
			t.Error("the browser's tools are not offered")
		}
	}
}

func TestABrowserIsOfferedOnlyWhereThereIsOne(t *testing.T) {
	t.Parallel()
	box := localtest.Start(t, nil, inDocker(t, false))
	a := &scriptedAgent{Sandbox: box, t: t, set: tools.Set{Client: box.Client}}
	if offersBrowser(t, a.set) {
		t.Error("the browser's tools are offered")
	}
	a.sees("browser_navigate", args{"url": site}, `Error.*has no browser; ask the owner to install Chromium`)
	a.run("mkdir -p ~/.cache && mkfifo ~/.cache/ms-playwright")
	if offersBrowser(t, a.set) {
		t.Error("a named pipe passes for a browser")
	}
	const install = `rm ~/.cache/ms-playwright; d=~/.cache/ms-playwright/chromium-9/chrome-linux64; mkdir -p $d
		printf '#!/bin/sh\nexit 7' >$d/chrome; chmod +x $d/chrome`
	a.run(install)
	if !offersBrowser(t, a.set) {
		t.Error("a browser that a command has installed is not offered")
	}
	a.sees("browser_navigate", args{"url": site}, `Error.*exit code 7`)
	a.set.Groups = tools.Core
	a.sees("browser_navigate", args{"url": site}, `Error.*no tool "browser_navigate"`)
}
