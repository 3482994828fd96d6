//go:build linux

package examples

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// bin holds the built programs.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "towline-examples"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	for _, args := range [][]string{{"-C", "..", "-o", bin, "./cmd/towline"}, {"-o", bin, "./coding-agent", "./pairing-server"}} {
		if out, err := exec.Command("go", append([]string{"build"}, args...)...).CombinedOutput(); err != nil {
			panic(string(out))
		}
	}
	m.Run()
}

// program prepares a command that sees none of the developer's keys or settings,
// and is interrupted when the test ends.
func program(t *testing.T, env []string, path string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir())
	cmd.Stderr, cmd.WaitDelay = t.Output(), testenv.Patience
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

// serve starts cmd and returns its first line.
func serve(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return strings.TrimSpace(line)
}

type ready struct{ Pairing, Session, URL, Key string }

func towline(t *testing.T, stdin string, args ...string) (r ready) {
	t.Helper()
	testenv.Need(t, "bwrap")
	cmd := program(t, nil, filepath.Join(bin, "towline"), append(args, "--json")...)
	cmd.Stdin = strings.NewReader(stdin)
	if err := json.Unmarshal([]byte(serve(t, cmd)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func folderWith(t *testing.T, name, content string) string {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return folder
}

// The model is a local mock of the Messages API that follows a script. All else is real.
func TestCodingAgentWithAMockModel(t *testing.T) {
	script := []struct{ expects, tool, input string }{
		{`"name":"edit_file"`, "shell_exec", `{"cmd":"sh sum.sh"}`},
		{`-1\n[exit code 0]`, "edit_file", `{"path":"sum.sh","old":"2 * 3","new":"2 + 3"}`},
		{`"is_error":true`, "edit_file", `{"path":"sum.sh","old":"2 - 3","new":"2 + 3"}`},
		{`Replaced 1`, "shell_exec", `{"cmd":"sh sum.sh; echo R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7 | base64 -d > dot.gif"}`},
		{`5\n[exit code 0]`, "read_file", `{"path":"dot.gif"}`},
		{`"media_type":"image/gif"`, "", ""},
	}
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		turn := strings.Count(string(body), `"role":"assistant"`)
		step := script[turn]
		if r.URL.Path != "/v1/messages" || r.Header.Get("Authorization") != "Bearer made-up" || !strings.Contains(string(body), step.expects) {
			http.Error(w, fmt.Sprintf("turn %d lacks %s: %s", turn, step.expects, body), http.StatusBadRequest)
			return
		}
		stop, block := "end_turn", `{"type":"text","text":"The sum is fixed."}`
		if step.tool != "" {
			stop, block = "tool_use", fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%q,"input":%s}`, turn, step.tool, step.input)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"msg_%d","type":"message","role":"assistant","stop_reason":%q,"content":[%s]}`, turn, stop, block)
	}))
	defer model.Close()

	folder := folderWith(t, "sum.sh", "echo $((2 - 3))\n")
	env := []string{"TOWLINE_PAIRING=" + towline(t, "", "up", folder).Pairing, "ANTHROPIC_BASE_URL=" + model.URL, "ANTHROPIC_API_KEY=made-up"}
	out, err := program(t, env, filepath.Join(bin, "coding-agent"), "Fix the sum").Output()
	if fixed, _ := os.ReadFile(filepath.Join(folder, "sum.sh")); err != nil || string(out) != "The sum is fixed.\n" || string(fixed) != "echo $((2 + 3))\n" {
		t.Errorf("it printed %q, ended with %v and left %q", out, err, fixed)
	}
}

func TestPairingServerKeepsItsUsersApart(t *testing.T) {
	relay := towline(t, "", "relay", "--listen", "127.0.0.1:0")
	env := []string{"SUPABASE_URL=" + relay.URL, "SUPABASE_KEY=" + relay.Key, "USERS=one:secret,two:secret", "LISTEN=127.0.0.1:0"}
	url := serve(t, program(t, env, filepath.Join(bin, "pairing-server")))
	ask := func(user, method, path string, status int) string {
		t.Helper()
		req, _ := http.NewRequestWithContext(t.Context(), method, url+path, nil)
		req.SetBasicAuth(user, "secret")
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body)
		if res.StatusCode != status {
			t.Fatalf("%s %s as %s: %s %s", method, path, user, res.Status, body)
		}
		return string(body)
	}

	ask("nobody", "POST", "/pairing", 401)
	for _, user := range []string{"one", "two"} {
		towline(t, ask(user, "POST", "/pairing", 200), "up", "--pair", folderWith(t, user+".txt", ""))
	}
	for _, user := range []string{"one", "two"} {
		if files := ask(user, "GET", "/files", 200); !strings.Contains(files, user+".txt") || strings.Count(files, ".txt") != 1 {
			t.Errorf("%s sees %s", user, files)
		}
	}
	ask("one", "DELETE", "/pairing", 200)
	ask("one", "GET", "/files", 404)
	ask("two", "GET", "/files", 200)
}

func TestSupabaseJSClient(t *testing.T) {
	testenv.Need(t, "node")
	if _, err := os.Stat("supabase-js/node_modules"); err != nil {
		testenv.Missing(t, "npm install has not been run in examples/supabase-js")
	}
	daemon := towline(t, "", "up", "--plain", folderWith(t, "a.txt", ""))
	out, err := program(t, []string{"SUPABASE_URL=" + daemon.URL, "SUPABASE_KEY=" + daemon.Key}, "node", "supabase-js/client.js", daemon.Session).Output()
	if want := "Hello from Linux\nThe folder holds: a.txt, hello.sh\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
