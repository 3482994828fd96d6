//go:build linux

package e2e

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// traces lists the processes that have marker in their command line or mounts.
func traces(marker string) (found []string) {
	for _, pattern := range []string{"/proc/[0-9]*/cmdline", "/proc/[0-9]*/mountinfo"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), marker) {
				found = append(found, path)
			}
		}
	}
	return found
}

// hang starts a script in the sandbox, and returns once it has run up to its final sleep.
// It leaves a detached process, which alone has marker in its command line.
func (m *machine) hang(script, marker string) *exec.Cmd {
	m.t.Helper()
	cmd := m.cmd(m.towline, "exec", "--", "bash", "-c", script+`; setsid bash -c 'exec -a "$0" sleep 600' "$0$1" & echo ready; sleep 600`, marker[:8], marker[8:])
	stdout, err := cmd.StdoutPipe()
	must(m.t, err)
	must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		m.t.Fatalf("the command said %q", line)
	}
	testenv.Eventually(m.t, "the detached process runs", func() bool { return len(traces(marker)) > 0 })
	return cmd
}

func TestStoppingLeavesNoProcessOrMountAndLosesNothing(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			m, marker := newMachine(t), rand.Text()
			first := m.up("--commit", "review")
			m.call(`{"type":"fs.write","path":"acknowledged","content":"kept"}`)
			m.hang("echo half > unfinished", marker)
			if len(traces(m.folder)) == 0 {
				t.Fatal("the check sees nothing even while the sandbox runs")
			}
			first.keepPort(t)
			if code := first.stop(signal); signal == syscall.SIGINT && (code != 0 || len(traces(m.folder)) > 0) {
				t.Errorf("exit code %d, and left: %v\n%s", code, traces(m.folder), first.output())
			}
			testenv.Eventually(t, "the sandbox is gone", func() bool { return len(traces(m.folder)) == 0 && len(traces(marker)) == 0 })

			if second := m.up(); second.Pairing != first.Pairing {
				t.Error("the pairing changed")
			}
			if got := m.run(m.towline, "exec", "--", "sh", "-c", "cat acknowledged; ls"); !strings.HasPrefix(got, "keptacknowledged\n") || strings.Contains(got, "unfinished") {
				t.Errorf("after the restart: %q", got)
			}
			if m.read("acknowledged") != "" {
				t.Error("leaving out --commit review applied a waiting change")
			}
			m.run(m.towline, "apply")
			m.run(m.towline, "apply", "--set-aside")
			contains(t, m.read("acknowledged")+m.read("unfinished"), "kepthalf\n")
		})
	}
}

func TestSecretsStayWithTheOwner(t *testing.T) {
	m := newMachine(t)
	m.env = append(m.env, "OWNERS_TOKEN=CANARY")
	daemon := m.up()
	state := filepath.Join(filepath.Dir(m.folder), "state", "towline")
	inside := m.run(m.towline, "exec", "--", "sh", "-c", "env; cat /proc/*/environ /proc/*/cmdline; ls -a . "+state+"/*; true")
	daemon.stop(syscall.SIGINT)
	for _, secret := range []string{"CANARY", daemon.Pairing, "format.json"} {
		if strings.Contains(inside+daemon.output(), secret) {
			t.Errorf("%.12s shows in the sandbox or the log", secret)
		}
	}
	must(t, filepath.WalkDir(state, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "sandbox" {
			return cmp.Or(err, fs.SkipDir) // its files are the agent's, under a directory that is closed
		}
		if info, _ := entry.Info(); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))
}

func TestRevokeCutsOffAtOnce(t *testing.T) {
	m, marker := newMachine(t), rand.Text()
	daemon := m.up()
	m.hang("true", marker)
	revoke := m.cmd(m.towline, "revoke")
	fresh, err := revoke.Output()
	must(t, err)
	testenv.Eventually(t, "the running command is gone", func() bool { return len(traces(marker)) == 0 })
	out, err := m.cmd(m.towline, "exec", "--", "true").CombinedOutput()
	if err == nil {
		t.Fatal("the old pairing still works")
	}
	contains(t, string(out), "secret")
	m.env = append(m.env, "TOWLINE_PAIRING="+string(fresh))
	m.run(m.towline, "exec", "--", "true")
	daemon.keepPort(t)
	daemon.stop(syscall.SIGINT)
	if m.up().Pairing != strings.TrimSpace(string(fresh)) {
		t.Error("the new secret did not survive a restart")
	}
}
