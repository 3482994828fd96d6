//go:build linux

package browser_test

import (
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/internal/browser"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestAnIdleBrowserCloses(t *testing.T) {
	testenv.Need(t, "chromium")
	browser.SetIdleLife(t, time.Millisecond)
	box := localtest.Start(t, localtest.Files{"a.html": "plums"})
	a := &scriptedAgent{Sandbox: box, t: t, set: tools.Set{Client: box.Client}}
	a.sees("browser_navigate", args{"url": "a.html"}, `plums`)
	testenv.Eventually(t, "the browser ends", func() bool {
		return !strings.Contains(a.sees("process_list", nil, `.*`), "(running)")
	})
	a.sees("browser_snapshot", nil, `Error.*nothing used it for.*browser_navigate starts another`)
}

func TestARunningBrowserReachesAHostThatIsAllowedLater(t *testing.T) {
	testenv.Need(t, "bwrap", "chromium")
	// It stands for the owner's proxy, so nothing leaves this machine.
	proxy, _ := ownersServer(t)
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"} {
		t.Setenv(name, "http://"+proxy)
	}
	box, err := local.Start(t.Context(), daemon.Config{Folder: t.TempDir(), StateDir: t.TempDir(), AccessRequests: true})
	must(t, err)
	defer box.Close()
	a := &scriptedAgent{t: t, set: tools.Set{Client: box.Client}}
	page := args{"url": "http://shop.invalid"}
	a.sees("browser_navigate", page, `may not reach shop.invalid`)

	granted := make(chan error, 1)
	go func() {
		_, err := box.RequestAccess(t.Context(), agentlink.Access{Host: "shop.invalid", Reason: "to shop"})
		granted <- err
	}()
	testenv.Eventually(t, "a question", func() bool { return len(box.Daemon.Approvals()) > 0 })
	must(t, box.Daemon.Decide(box.Daemon.Approvals()[0].ID, daemon.Decision{Allow: true, Run: true}))
	must(t, <-granted)
	a.sees("browser_navigate", page, `from outside`)
}
