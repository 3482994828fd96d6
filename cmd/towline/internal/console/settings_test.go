//go:build linux

package console

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// The options are the command's, so this test runs the real one.
func TestTheOwnerGrantsAccessAndChangesSettings(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	bin, err := testenv.Build("cmd/towline")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(bin) })
	r := &rig{t: t, folder: t.TempDir()}
	r.save(".env", "KEY=granted")
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	towline := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, "towline"), args...)
		cmd.Dir, cmd.Env = r.folder, env
		return cmd
	}
	server, err := relay.Start(relay.Config{})
	must(t, err)
	t.Cleanup(func() { server.Close() })
	minted, err := towline("pair", "--url", server.URL(), "--key", server.Key(), "--label", "<b>Acme</b>").Output()
	must(t, err)
	up := towline("up", "--json", "--notify", "off", "--pair")
	up.Stdin = bytes.NewReader(minted)
	events, err := up.StdoutPipe()
	must(t, err)
	must(t, up.Start())
	t.Cleanup(func() {
		must(t, up.Process.Signal(os.Interrupt))
		must(t, up.Wait())
	})
	var ready struct{ Pairing, Console string }
	must(t, json.NewDecoder(events).Decode(&ready))
	env = append(env, "TOWLINE_PAIRING="+ready.Pairing)
	r.link = ready.Console
	r.open()
	r.see("#facts", "<b>Acme</b>")

	// Headless Chromium has no desktop to notify, so the page gets a stand-in, and seems to be in the background.
	evaluate[bool](r, `(() => {
		window.Notification = class {
			static permission = "granted";
			static requestPermission = async () => "granted";
			constructor(title, { body }) { window.raised = title + " " + body; }
			close() { window.raised += " (closed)"; }
		};
		document.hasFocus = () => false;
		return true;
	})()`)
	r.click("#tab-settings")
	r.click("#notify")

	agent := towline("call")
	agent.Stdin = strings.NewReader(`{"type":"access.request","path":".env","level":"read","reason":"<b>to debug</b>"}`)
	var answer strings.Builder
	agent.Stdout = &answer
	must(t, agent.Start())
	r.see("#approval", "<b>to debug</b>")
	r.click("#for-run")
	must(t, agent.Wait())
	if !strings.Contains(answer.String(), `"granted":"run"`) {
		t.Errorf("the agent is told %s", &answer)
	}
	inSandbox := func(script string) string {
		out, _ := towline("exec", "--", "sh", "-c", script).Output()
		return string(out)
	}
	if got := inSandbox("cat .env"); got != "KEY=granted" {
		t.Errorf("after the grant, the agent reads %q", got)
	}
	r.until("the notification has come and gone", func() bool {
		return evaluate[string](r, `window.raised ?? ""`) == "Towline: Give the agent this access? read .env (closed)"
	})

	const rule, secret = `[data-option="rule"] `, `[data-option="secret"] `
	r.see(rule, "granted for this run")
	r.click(rule + "li button")
	r.see(".said", "unset rule read:/.env")
	if got := inSandbox("cat .env"); got != "" {
		t.Errorf("after the grant was unset, the agent reads %q", got)
	}

	r.do(chromedp.SendKeys(rule+"input", "raed:/data"))
	r.click(rule + "form button")
	r.see(rule+".failure", `did you mean "read"`)

	r.do(chromedp.SendKeys(secret+"input", "TOKEN@api.example.com"))
	r.do(chromedp.SendKeys(secret+"[type=password]", "the-real-value"))
	r.click(secret + "form button")
	r.see(secret+"li", "TOKEN@api.example.com")
	if got := inSandbox(`printf %s "$TOKEN"`); got == "" || got == "the-real-value" {
		t.Errorf("commands get %q for the secret", got)
	}

	must(t, towline("set", "--commit", "review").Run())
	r.see(`[data-option="commit"] li`, "towline set")
}
