//go:build linux

package agentcmd

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestExecBehavesLikeTheCommand(t *testing.T) {
	box := localtest.StartPaired(t, localtest.Files{"d/f": ""})
	odd := []string{"", "a b", "it's", "$HOME", "*", "~", "a\nb\n", "caf\xe9", "-n", "a=b", `\`}
	for name, c := range map[string]struct {
		args  []string
		stdin string
		want  outcome
	}{
		"arguments": {append([]string{"--", "printf", "[%s]"}, odd...), "", outcome{"[" + strings.Join(odd, "][") + "]", "", 0}},
		"streams":   {[]string{"sh", "-c", "echo out; echo err >&2; exit 7"}, "", outcome{"out\n", "err\n", 7}},
		"input":     {[]string{"cat"}, "a\x00\xff", outcome{"a\x00\xff", "", 0}},
		"no input":  {[]string{"cat"}, "", outcome{}},
		"options":   {[]string{"--cwd", "d", "-e", "A=1,2", "sh", "-c", "echo $A; ls"}, "", outcome{"1,2\nf\n", "", 0}},
		"held":      {[]string{"sh", "-c", "mkdir .vscode; touch .vscode/tasks.json"}, "", outcome{"", "towline: held for the owner's `towline apply`: .vscode/tasks.json\n", 0}},
	} {
		if got := finish(t, towline(t, box.Pairing, append([]string{"exec"}, c.args...)...), c.stdin); got != c.want {
			t.Errorf("%s: got %#v, want %#v", name, got, c.want)
		}
	}
	if got := finish(t, towline(t, box.Pairing, "exec", "--timeout", "0.1", "sleep", "600"), ""); got.code != exitTimeout {
		t.Errorf("a timeout gave %+v", got)
	}
}

func TestEndingExecStopsTheCommand(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	for code, end := range map[int]func(*running) error{
		exitInterrupted: func(r *running) error { return r.Process.Signal(os.Interrupt) },
		exitBrokenPipe:  func(r *running) error { return r.pipe.Close() },
	} {
		// Its input is a pipe that stays open, which must not hold it up.
		program := start(t, towline(t, box.Pairing, "exec", "sh", "-c", "while echo $$; do sleep 0.01; done"))
		pid := program.line()
		if err := end(program); err != nil {
			t.Fatal(err)
		}
		if _ = program.Wait(); program.ProcessState.ExitCode() != code {
			t.Errorf("it ended with %v, want %d", program.ProcessState, code)
		}
		awaitGone(t, box, pid)
	}
}

func awaitGone(t *testing.T, box *localtest.Sandbox, pid string) {
	t.Helper()
	testenv.Eventually(t, "the command is gone", func() bool {
		exit, err := box.Exec(t.Context(), agentlink.Command{Cmd: "kill -0 " + pid})
		return err == nil && exit.Code != 0
	})
}

func TestLocalNeedsNoPairingAndKeepsItsRules(t *testing.T) {
	testenv.Need(t, "bwrap")
	folder := t.TempDir()
	got := finish(t, towline(t, "", "exec", "--local", folder, "--rule", "read:*.lock", "sh", "-c", "touch a; touch b.lock"), "")
	made, _ := filepath.Glob(filepath.Join(folder, "*"))
	if got.code != 1 || len(made) != 1 || filepath.Base(made[0]) != "a" {
		t.Errorf("got %+v, and the files %q", got, made)
	}
}

func TestPairingComesFromAFileOrIsAskedFor(t *testing.T) {
	box, file := localtest.StartPaired(t, nil), filepath.Join(t.TempDir(), "pairing")
	if err := os.WriteFile(file, []byte("\ufeff"+box.Pairing+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := finish(t, towline(t, "", "exec", "--pairing-file", file, "true"), ""); got != (outcome{}) {
		t.Errorf("with a file: %+v", got)
	}
	if got := finish(t, towline(t, "", "exec", "true"), ""); got.code != exitFailed || !strings.Contains(got.stderr, pairingVariable) {
		t.Errorf("with no pairing: %+v", got)
	}
	if got := finish(t, towline(t, "", "exec", "--pairing-file", box.Pairing, "true"), ""); got.code != exitFailed || strings.Contains(got.stderr, box.Pairing[len(box.Pairing)-20:]) {
		t.Errorf("with the pairing in place of a file's name: %+v", got)
	}
}

func openShell(t *testing.T, pairing string) (keys *os.File, seen *screen, wait func() int) {
	cmd := towline(t, pairing, "shell")
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keys.Close() })
	seen = new(screen)
	go func() { _, _ = io.Copy(seen, keys) }()
	fmt.Fprint(keys, "stty size\r")
	seen.await(t, "30 100")
	return keys, seen, func() int { _ = cmd.Wait(); return cmd.ProcessState.ExitCode() }
}

func TestShellIsATerminal(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	keys, seen, wait := openShell(t, box.Pairing)

	fmt.Fprint(keys, `until [ "$(stty size)" = "40 120" ]; do sleep 0.01; done; echo resized$((1+1))`+"\r")
	if err := pty.Setsize(keys, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
		t.Fatal(err)
	}
	seen.await(t, "resized2")

	fmt.Fprint(keys, `sh -c 'trap "echo caught$((1+1)); exit" INT; echo busy$((1+1)); while :; do sleep 0.01; done'`+"\r")
	seen.await(t, "busy2")
	fmt.Fprint(keys, "\x03")
	seen.await(t, "caught2")

	fmt.Fprint(keys, "echo saved > f; exit 5\r")
	if code := wait(); code != 5 {
		t.Errorf("it ended with %d", code)
	}
	testenv.Eventually(t, "the file reaches the folder", func() bool { return box.Host("f") == "saved\n" })
}

func TestLeavingTheShellEndsIt(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	keys, _, wait := openShell(t, box.Pairing)
	fmt.Fprint(keys, "~.")
	if code := wait(); code != exitFailed {
		t.Errorf("it ended with %d", code)
	}
	testenv.Eventually(t, "the shell is gone", func() bool {
		list, err := box.Processes(t.Context())
		return err == nil && len(list) == 1 && !list[0].Running
	})
}
