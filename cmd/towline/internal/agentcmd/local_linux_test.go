package agentcmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestLocalKeepsTheOwnersSettings(t *testing.T) {
	testenv.Need(t, "bwrap")
	folder, state, settings := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "config.toml")
	save := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"in-file", "in-flag", "open"} {
		save(filepath.Join(folder, name), "")
	}
	run := func(toml, script string) outcome {
		save(settings, toml)
		cmd := towline(t, "", "exec", "--local", folder, "--rule", "none:in-flag", "sh", "-c", script)
		cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+state, "TOWLINE_CONFIG="+settings)
		return finish(t, cmd, "")
	}

	got := run("rule = ['none:in-file']\ncommit = 'review'\nallow-host = ['example.com']\nenv = ['SEEN=yes']", "ls; echo $SEEN; touch first")
	if got.stdout != "open\nyes\n" {
		t.Errorf("with rules in the config file: %+v", got)
	}
	if got := run("", "touch second"); got.code != 0 || !strings.Contains(got.stderr, "towline apply") {
		t.Errorf("in a session that was last in review: %+v", got)
	}
	if got := run("max-delta = '1M'", "head -c 2000000 /dev/zero >large"); got.code != 1 || !strings.Contains(got.stderr, "No space left") {
		t.Errorf("with a limit: %+v", got)
	}
	if got := run("approve = ['commands']\ncommit = 'auto'", "touch third"); got.code != exitFailed || !strings.Contains(got.stderr, "nobody to ask") {
		t.Errorf("with approvals: %+v", got)
	}
	if landed, _ := os.ReadDir(folder); len(landed) != 3 {
		t.Errorf("the folder holds %v", landed)
	}

	cmd := towline(t, "", "exec", "--local", folder, "--commit", "auto", "true")
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+state, "XDG_CONFIG_HOME="+state)
	got = finish(t, cmd, "")
	if _, err := os.Stat(filepath.Join(folder, "first")); err != nil {
		t.Errorf("after leaving review: %v, %+v", err, got)
	}
}

func TestWarningsReachALocalCommandThatEndsAtOnce(t *testing.T) {
	testenv.Need(t, "bwrap", "git")
	folder := t.TempDir()
	const setUp = `cd "$0"; mkdir web; echo KEY=1 | tee .env > web/.env; git init -q; git add -Af`
	if out, err := exec.Command("sh", "-ec", setUp, folder).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, c := range []struct{ args, warnings []string }{
		{
			[]string{"exec", "--local", folder, "--rule", "read:**", "--rule", "write:/web", "true"},
			[]string{
				`the rule read:\*\* \(--rule\) reopens .*\.env\*.*can read .*"\.env"`,
				`the rule write:/web .*can read and change "web/\.env".*--write`,
			},
		},
		{[]string{"exec", "--local", folder, "true"}, []string{"git tracks hidden files", "git history holds"}},
		{[]string{"mcp", "--local", folder}, []string{"git history holds"}},
	} {
		got := finish(t, towline(t, "", c.args...), "")
		if got.code != 0 || got.stdout != "" {
			t.Errorf("%q: got %+v", c.args, got)
		}
		for _, warning := range c.warnings {
			if !regexp.MustCompile("warning: " + warning).MatchString(got.stderr) {
				t.Errorf("%q: no warning matches %s in:\n%s", c.args, warning, got.stderr)
			}
		}
	}
}

func TestADaemonThatTakesNoGuestsIsNamed(t *testing.T) {
	folder, state := t.TempDir(), t.TempDir()
	config := daemon.Config{Folder: folder, StateDir: filepath.Join(state, "towline"), Lazy: true}
	d, err := daemon.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	cmd := towline(t, "", "exec", "--local", folder, "true")
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+state, "XDG_CONFIG_HOME="+t.TempDir())
	if got := finish(t, cmd, ""); !strings.Contains(got.stderr, "a program that embeds it") {
		t.Errorf("got %+v", got)
	}
}
