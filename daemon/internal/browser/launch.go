//go:build linux

package browser

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/target"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// ownDir, in the sandbox's /tmp, holds the profile and the downloads for as long as a browser runs.
const (
	ownDir      = "towline-browser"
	downloadDir = ownDir + "/downloads"
)

var flags = []string{
	"--remote-debugging-pipe", "--user-data-dir=/tmp/" + ownDir + "/profile", "--no-startup-window",
	// Chromium cannot build its own sandbox inside ours. Keeping sites apart would then protect nothing,
	// and without it one session reaches all of a tab's frames.
	"--no-sandbox", "--disable-site-isolation-trials",
	// What Chromium sends on its own account goes to a proxy that does not exist, so it draws no notice and
	// no question. Pages live in a context that has the real proxy.
	"--proxy-server=nowhere.invalid:1", "--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND",
	"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
	"--disable-component-extensions-with-background-pages", "--disable-field-trial-config",
	"--disable-breakpad", "--no-first-run", "--password-store=basic", "--mute-audio",
	"--disable-features=AutofillServerCommunication,OptimizationHints,Translate,MediaRouter,HttpsUpgrades," +
		"IsolateSandboxedIframes,PaintHolding,Prerender2",
	// A tab behaves the same whether or not it is in front, and whenever it is asked.
	"--disable-background-timer-throttling", "--disable-renderer-backgrounding", "--disable-back-forward-cache",
	"--disable-backgrounding-occluded-windows", "--disable-popup-blocking", "--disable-smooth-scrolling",
	"--allow-pre-commit-input", "--disable-dev-shm-usage", "--force-color-profile=srgb",
}

// headlessFlags also claim a mouse, without which styles for hovering do not apply.
var headlessFlags = []string{
	"--headless", "--hide-scrollbars",
	"--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
}

// desktopFlags fill the screen, and leave out the bar that warns of --no-sandbox.
var desktopFlags = []string{"--start-maximized", "--test-type", "--ozone-platform=x11"}

var errNoBrowser = protocol.Errorf(protocol.Unavailable, "the sandbox has no browser; ask the owner to install "+
	"Chromium (Debian's package is chromium) or Google Chrome, or under Docker to use an image that has it")

// script is what the list of processes shows. Chromium reads descriptor 3 and writes 4.
const script = "# the browser\n" + `IFS='|'; set -f; exec "$BROWSER_PROGRAM" $BROWSER_FLAGS 4>&3`

// launch starts a browser with no tab.
func (f *Family) launch(ctx context.Context, box *runtime.Sandbox) (*browser, error) {
	paths, err := programs.Find(ctx, box, programs.Chromium)
	if err != nil {
		return nil, err
	}
	if paths == nil {
		return nil, errNoBrowser
	}
	settings, trustFlags, err := networkSettings(ctx, box)
	if err != nil {
		return nil, err
	}
	b := newBrowser(f)
	chosen := slices.Concat(flags, trustFlags)
	env := map[string]string{"PATH": programs.SystemPath, "BROWSER_PROGRAM": paths[0]}
	if display := f.config.Display(); display != "" {
		env["DISPLAY"] = display
		b.hasWindow = true
		chosen = append(chosen, desktopFlags...)
	} else {
		chosen = append(chosen, headlessFlags...)
		b.width, b.height = defaultWidth, defaultHeight
	}
	env["BROWSER_FLAGS"] = strings.Join(chosen, "|")
	f.removeOwn(ownDir)
	if err := b.spawn(ctx, box, env); err != nil {
		return nil, err
	}
	err = b.prepare(ctx, settings)
	if err != nil {
		err = b.explain(err)
		b.stop()
		return nil, err
	}
	return b, nil
}

// networkSettings gives pages the sandbox's proxy, and has them trust the authority with which it signs for
// the hosts of secrets. Neither can change later, so both are set even if nothing is allowed yet.
func networkSettings(ctx context.Context, box *runtime.Sandbox) (
	settings target.CreateBrowserContextParams, trustFlags []string, err error,
) {
	own, authority, err := box.Proxy(ctx)
	if err != nil {
		return settings, nil, err
	}
	// The owner may have named another, as on the host's network.
	view, _, err := programs.Run(ctx, box, runtime.Command{Script: `printf '%s\n%s' "$HTTPS_PROXY" "$NO_PROXY"`})
	named, bypass, _ := strings.Cut(string(view.Stdout), "\n")
	settings.ProxyServer = cmp.Or(named, own, "direct://")
	settings.ProxyBypassList = cmp.Or(bypass, "0.0.0.0") // Chromium adds the rest of the loopback
	block, _ := pem.Decode(authority)
	if err != nil || block == nil {
		return settings, nil, err
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return settings, nil, fmt.Errorf("read the proxy's certificate: %w", err)
	}
	key := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return settings, []string{"--ignore-certificate-errors-spki-list=" + base64.StdEncoding.EncodeToString(key[:])}, nil
}

func (b *browser) spawn(ctx context.Context, box *runtime.Sandbox, env map[string]string) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return fmt.Errorf("make the browser's socket: %w", err)
	}
	defer theirs.Close()
	workspace := b.family.config.Workspace
	b.process, err = box.Spawn(ctx, runtime.ProcessConfig{
		Script: script, Dir: "/", Env: env, Socket: theirs, OnHostWait: b.family.holdTimer, TrustsProxy: true,
		OnStart: func() func(uint64) { return workspace.StartingBackground(fsguard.Label{Summary: "the browser"}) },
	})
	if err != nil {
		ours.Close()
		return err
	}
	b.session = session{pipe: newPipe(ours)}
	b.start(b.onEvent)
	return nil
}

func socketPair() (ours net.Conn, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(ends[0]), "browser")
	defer file.Close()
	ours, err = net.FileConn(file)
	if err != nil {
		unix.Close(ends[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(ends[1]), "browser"), nil
}

func (b *browser) prepare(ctx context.Context, settings target.CreateBrowserContextParams) error {
	created, err := call(ctx, b.session, target.CreateBrowserContext, settings)
	if err != nil {
		return err
	}
	b.context = created.BrowserContextID
	err = do(ctx, b.session, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllowAndName, BrowserContextID: b.context,
		DownloadPath: "/tmp/" + downloadDir, EventsEnabled: new(true),
	})
	if err != nil {
		return err
	}
	return do(ctx, b.session, target.SetAutoAttach, target.SetAutoAttachParams{
		AutoAttach: true, WaitForDebuggerOnStart: true, Flatten: new(true), Filter: target.Filter{{Type: "page"}},
	})
}

func (b *browser) stop() {
	b.close()
	_ = b.process.Signal("KILL") // it fails only if the sandbox has gone
	b.awaitExit()
	b.family.removeOwn(ownDir)
}

func (b *browser) awaitExit() *runtime.Exit {
	select {
	case <-b.process.Done():
	case <-time.After(10 * time.Second):
	}
	return b.process.Output().Exit()
}

// explain puts the errors of the pipe in the agent's terms.
func (b *browser) explain(err error) error {
	switch {
	case err == errLost:
		return protocol.Errorf(protocol.Unavailable,
			"%s Its tabs and cookies are gone; browser.navigate starts another.", b.obituary())
	case isRefusal(err):
		return protocol.Errorf(protocol.Unavailable,
			"the browser refused: %v. Look at the page with browser.snapshot, and try again", err)
	}
	return err
}

// obituary says why the pipe broke.
func (b *browser) obituary() string {
	cause := context.Cause(b.alive)
	if cause != errPipeClosed {
		return fmt.Sprintf("The browser was given up: %v.", cause)
	}
	exit := b.awaitExit()
	switch {
	case exit == nil:
		return fmt.Sprintf("The browser was given up: %v.", cause)
	case exit.Exceeded != "":
		return fmt.Sprintf("The browser ran into the sandbox's limit on %s; ask the owner for more.", exit.Exceeded)
	case exit.Signal == "SIGKILL" || exit.Signal == "SIGTERM" || exit.Code == 0:
		return "The browser was stopped."
	}
	said := programs.LastLines(b.process.Output().View(4 << 10).Stderr)
	return fmt.Sprintf("The browser crashed with exit code %d, saying %q.", exit.Code, family.Cut(said, maxText))
}

// openOwn opens one of the sandbox's own directories, "tmp" or "home". Commands write there, so the
// daemon goes in only through a root, which no link leads out of.
func (f *Family) openOwn(dir string) (*os.Root, error) {
	return os.OpenRoot(filepath.Join(f.config.StateDir, dir))
}

// removeOwn removes a path of the sandbox's /tmp. What it cannot remove only takes up space.
func (f *Family) removeOwn(path string) {
	tmp, err := f.openOwn("tmp")
	if err != nil {
		return
	}
	defer tmp.Close()
	_ = tmp.RemoveAll(path)
}
