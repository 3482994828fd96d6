//go:build linux

package browser_test

import (
	"os"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestAnImpostorGetsErrorsAndHurtsNothing(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "/usr/bin/chromium", "/usr/bin/python3")
	script, err := os.ReadFile("testdata/impostor.py")
	must(t, err)
	box := localtest.Start(t, localtest.Files{"a.txt": ""}, func(c *daemon.Config) {
		c.Sandbox.Mounts = []string{asChromium(t, string(script))}
	})
	a := &scriptedAgent{Sandbox: box, t: t, set: tools.Set{Client: box.Client}}
	for mode, want := range map[string]string{
		"exit":    `crashed with exit code 1, saying "libnss3.so is missing"`,
		"garbage": `does not speak the DevTools protocol`,
		"long":    `too_large`,
		"many":    `too_large`,
	} {
		a.run("echo " + mode + " >/tmp/mode")
		a.sees("browser_navigate", args{"url": site}, "Error.*"+want)
	}
	a.run("echo silent >/tmp/mode")
	a.sees("browser_navigate", args{"url": site, "timeout": 0.3}, `Error \(timeout\)`)
	a.sees("process_list", nil, ``)
	a.lacks("running")

	a.run("echo odd >/tmp/mode")
	a.open("/")
	succeeded := 0
	for range 4 {
		for _, op := range protocol.Operations() {
			if !strings.HasPrefix(op, "browser.") || op == protocol.OpBrowserClose {
				continue
			}
			res, _ := box.Do(localtest.Patient(t), &protocol.Request{
				Type: op, To: "e2", Path: "saved", Timeout: 0.2,
				Action: protocol.Action{
					URL: site, Ref: "e1", Keys: "Shift", Text: "x", Values: []string{"x"}, Paths: []string{"a.txt"},
					Script: "1", Direction: "down", Width: 200, Height: 200,
				},
			})
			if res.Error == protocol.Internal || strings.Contains(res.Message, "a bug") || len(res.Content) > 0 {
				t.Fatalf("%s gave %+v", op, res)
			}
			if res.OK {
				succeeded++
			}
		}
	}
	if succeeded == 0 {
		t.Error("no operation got far enough to read the impostor's answers")
	}
}
