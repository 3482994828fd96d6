//go:build linux

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func (m *machine) shown(secret string) string {
	m.t.Helper()
	return strings.TrimSpace(m.run(m.towline, "status", "--show", secret))
}

// inBackground starts `towline exec`, and returns a function that waits for all that it prints.
func (m *machine) inBackground(args ...string) func() string {
	var out strings.Builder
	cmd := m.cmd(m.towline, append([]string{"exec", "--"}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &out
	must(m.t, cmd.Start())
	m.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return func() string {
		_ = cmd.Wait()
		return out.String()
	}
}

func statusOf(t *testing.T, link string) int {
	res, err := http.Get(link)
	must(t, err)
	res.Body.Close()
	return res.StatusCode
}

func TestTheTerminalAsks(t *testing.T) {
	m := newMachine(t)
	up := m.cmd(m.towline, "up", "--approve", "commands")
	terminal, err := pty.StartWithSize(up, &pty.Winsize{Rows: 40, Cols: 100})
	must(t, err)
	var screen server
	go io.Copy(&screen, terminal) //nolint:errcheck // it ends with the terminal
	t.Cleanup(func() {
		_ = up.Process.Signal(syscall.SIGTERM)
		_ = up.Wait()
		terminal.Close()
	})
	await := func(text string, times int) {
		testenv.Eventually(t, "the terminal shows "+text, func() bool { return strings.Count(screen.output(), text) >= times })
	}
	answer := func(text string) {
		_, err := terminal.WriteString(text)
		must(t, err)
	}
	waiting := func() string {
		var approval struct{ ID json.Number }
		must(t, json.Unmarshal([]byte(m.run(m.towline, "approve", "--json")), &approval))
		return approval.ID.String()
	}
	const prompt = "denies: "
	await("Ctrl-C stops", 1)
	m.env = append(m.env, "TOWLINE_PAIRING="+m.shown("pairing"))

	answer("y\nahead")
	await("ahead", 1)
	result := m.inBackground("touch", "a\x1b[2J\u202e")
	await(prompt, 1)
	answer("n not that one\n")
	contains(t, result(), "not that one")
	if strings.ContainsAny(screen.output(), "\u202e") || strings.Contains(screen.output(), "\x1b[2J") {
		t.Errorf("the agent's controls reached the terminal: %q", screen.output())
	}

	result = m.inBackground("echo", "once")
	await(prompt, 2)
	answer("y\n")
	contains(t, result(), "once\n")

	result = m.inBackground("echo", "elsewhere")
	await(prompt, 3)
	contains(t, m.run(m.towline, "approve"), "Approval "+waiting(), "echo elsewhere")
	m.run(m.towline, "deny", waiting(), "--reason", "from another terminal")
	contains(t, result(), "from another terminal")

	result = m.inBackground("echo", "always")
	await(prompt, 4)
	m.run(m.towline, "approve", waiting(), "--always")
	contains(t, result(), "always\n")
	contains(t, m.run(m.towline, "exec", "--", "echo", "always"), "always\n")
	contains(t, m.run(m.towline, "log"), "not that one", "allowed once", "allowed always", `\u{202e}`)
}

func TestStatusAndLogWorkWithAndWithoutADaemon(t *testing.T) {
	m := newMachine(t)
	daemon := m.up("--commit", "review")
	var followed server
	follow := m.cmd(m.towline, "log", "--follow", "--json")
	follow.Stdout = &followed
	must(t, follow.Start())
	t.Cleanup(func() {
		_ = follow.Process.Kill()
		_ = follow.Wait()
	})
	m.call(`{"type":"fs.write","path":"a.txt","content":"CONTENT"}`)
	m.run(m.towline, "pause")
	contains(t, m.run(m.towline, "status"), "is shared", "Paused", "1 pending")
	m.run(m.towline, "resume")
	link, status := m.shown("console"), m.run(m.towline, "status", "--json")
	contains(t, status, `"running":true`, `"paused":false`, `"pending":1`)
	if strings.Contains(status, link) || strings.Contains(status, daemon.Pairing) || statusOf(t, link) != 200 {
		t.Errorf("status tells a secret, or %s does not work: %s", link, status)
	}

	daemon.stop(syscall.SIGINT)
	contains(t, m.run(m.towline, "status"), "is not being shared", "commit review", "1 pending")
	m.run(m.towline, "apply")
	testenv.Eventually(t, "the follower sees the apply", func() bool { return strings.Contains(followed.output(), `"op":"apply"`) })
	for line := range strings.Lines(m.run(m.towline, "log", "--json")) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "CONTENT") {
			t.Errorf("the log holds %s", line)
		}
	}

	m.up()
	if again := m.shown("console"); again == link || statusOf(t, again) != 200 {
		t.Errorf("after a restart the link is %s, and was %s", again, link)
	}
}

func TestSecretsStayOutOfLogs(t *testing.T) {
	for _, c := range []struct{ log, option string }{{"nohup.out", "--console=on"}, {"../journal", "--no-secrets"}} {
		m := newMachine(t)
		log, err := os.Create(filepath.Join(m.folder, c.log))
		must(t, err)
		defer log.Close()
		up := m.cmd(m.towline, "up", c.option)
		up.Stdout = log
		must(t, up.Start())
		t.Cleanup(func() {
			_ = up.Process.Signal(syscall.SIGTERM)
			_ = up.Wait()
		})
		testenv.Eventually(t, "up is ready", func() bool { return strings.Contains(m.read(c.log), "Ctrl-C stops") })
		if text := m.read(c.log); strings.Contains(text, m.shown("console")) || c.option == "--no-secrets" && strings.Contains(text, m.shown("pairing")) {
			t.Errorf("%s holds a secret:\n%s", c.log, text)
		}
	}
}

func TestASandboxOnTheHostsNetworkLacksTheToken(t *testing.T) {
	m := newMachine(t)
	m.up("--net", "host")
	link, err := url.Parse(m.shown("console"))
	must(t, err)
	records, _ := filepath.Glob(filepath.Join(m.folder, "../state/towline/folders/*/sessions/default/console.json"))
	if len(records) != 1 {
		t.Fatalf("the console's records are %q", records)
	}
	script := "exec 3<>/dev/tcp/127.0.0.1/" + link.Port() + `; printf 'GET /api/feed HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; head -1 <&3; cat "$1"; env`
	seen := m.run(m.towline, "exec", "--", "bash", "-c", script, "-", records[0])
	contains(t, seen, "401 Unauthorized", "No such file")
	if strings.Contains(seen, link.Path) {
		t.Errorf("the sandbox saw the token:\n%s", seen)
	}
}

func TestServiceWritesAUnit(t *testing.T) {
	m := newMachine(t)
	folder := filepath.Join(m.folder, "50% \"$HOME\"\nExecStartPre=x \\")
	must(t, os.Mkdir(folder, 0o755))
	m.env = append(m.env, "TOWLINE_COMMIT=review")
	var unit struct{ Path string }
	must(t, json.Unmarshal([]byte(m.run(m.towline, "service", "install", folder, "--rule", "none:*.{a,b}", "--mount", "data:/data", "--json")), &unit))
	text, err := os.ReadFile(unit.Path)
	must(t, err)
	contains(t, string(text), `/50%% \x22$HOME\x22\x0aExecStartPre=x \x5c" "--no-secrets"`, `"--commit=review"`, `"--rule=none:*.{a,b}"`, `/project/data:/data"`, `ExecStart=":/`)
	m.run(m.towline, "service", "uninstall", folder)
	if _, err := os.Stat(unit.Path); err == nil {
		t.Error("the unit is still there")
	}
}

func TestShellsCompleteValues(t *testing.T) {
	m := newMachine(t)
	m.up("--name", "nightly", "--console", "off")
	contains(t, m.run(m.towline, "__complete", "log", "--name", ""), "nightly\n")
	contains(t, m.run(m.towline, "__complete", "service", "install", "--preset", ""), "agent-safe\n")
	contains(t, m.run(m.towline, "completion", "bash"), "__complete")
}
