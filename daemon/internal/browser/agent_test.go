//go:build linux

package browser_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	daemon.Init()
	code := m.Run()
	testenv.StopDocker()
	os.Exit(code)
}

const site = "http://localhost:8000"

// A scriptedAgent calls the tools as a model would. No model takes part: the tests decide each call.
type scriptedAgent struct {
	*localtest.Sandbox
	t   *testing.T
	set tools.Set
	// server names the process of the site's server.
	server string
	// last is the latest result, in which ref looks.
	last tools.Result
}

// newAgent shares testdata/site and more files, and starts the site's server.
func newAgent(t *testing.T, more localtest.Files, configure ...func(*daemon.Config)) *scriptedAgent {
	testenv.Need(t, "chromium", "python3")
	files := localtest.Files{}
	paths, _ := filepath.Glob("testdata/site/*")
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		files[filepath.Base(path)] = string(content)
	}
	box := localtest.Start(t, files, configure...)
	box.Save(more)
	a := &scriptedAgent{Sandbox: box, t: t, set: tools.Set{Client: box.Client}}
	a.server = a.sees("process_start", args{"cmd": "python3 server.py"}, `process "(.+?)"`)
	a.run("until curl -s " + site + " >/dev/null; do sleep 0.05; done")
	return a
}

// in returns the agent for a subtest.
func (a scriptedAgent) in(t *testing.T) *scriptedAgent {
	a.t = t
	return &a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (a *scriptedAgent) run(script string) string {
	a.t.Helper()
	result, err := a.Exec(localtest.Patient(a.t), agentlink.Command{Cmd: script})
	must(a.t, err)
	return string(result.Stdout)
}

type args map[string]any

// sees calls a tool, and requires a result that matches the pattern. One that starts with Error must be a failure.
func (a *scriptedAgent) sees(tool string, input args, pattern string) string {
	a.t.Helper()
	encoded, err := json.Marshal(input)
	must(a.t, err)
	a.last = a.set.Call(localtest.Patient(a.t), tools.Call{Name: tool, Input: encoded})
	found := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(a.last.Text)
	if found == nil || a.last.IsError != strings.HasPrefix(pattern, "Error") {
		a.t.Fatalf("%s %s gave (error: %v):\n%.4000s\nwant %s", tool, encoded, a.last.IsError, a.last.Text, pattern)
	}
	return found[len(found)-1]
}

// lacks requires that the latest result does not match.
func (a *scriptedAgent) lacks(pattern string) {
	a.t.Helper()
	if regexp.MustCompile(pattern).MatchString(a.last.Text) {
		a.t.Fatalf("got:\n%.4000s\nwhich has %s", a.last.Text, pattern)
	}
}

func (a *scriptedAgent) open(page string) {
	a.t.Helper()
	a.sees("browser_navigate", args{"url": site + page}, `Page: `)
}

// ref returns the ref on the latest result's first line that has the text.
func (a *scriptedAgent) ref(text string) string {
	a.t.Helper()
	for line := range strings.Lines(a.last.Text) {
		found := regexp.MustCompile(`\[ref=(e\d+)\]`).FindStringSubmatch(line)
		if found != nil && strings.Contains(line, text) {
			return found[1]
		}
	}
	a.t.Fatalf("no line has %s in:\n%.4000s", text, a.last.Text)
	return ""
}

// uses calls a tool on the element whose line has the text.
func (a *scriptedAgent) uses(tool, text string, input args, pattern string) {
	a.t.Helper()
	if input == nil {
		input = args{}
	}
	input["ref"] = a.ref(text)
	a.sees(tool, input, pattern)
}

func (a *scriptedAgent) evaluates(script, value string) {
	a.t.Helper()
	a.sees("browser_evaluate", args{"script": script}, fmt.Sprintf(`^Value: %s\n`, regexp.QuoteMeta(value)))
}
