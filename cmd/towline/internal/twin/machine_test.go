//go:build linux

package twin

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

const (
	// strict goes before every command of a scenario.
	strict = "set -eo pipefail; exec 2>&1\n"
	// commandTimeout allows for a compiler with a cold cache on a busy machine.
	commandTimeout = 5 * time.Minute
)

// sharedEnv is given to the owner and to the agent. It makes commits repeatable, and keeps every tool offline.
var sharedEnv = []string{
	"GIT_AUTHOR_DATE=2024-01-01T12:00:00Z",
	"GIT_COMMITTER_DATE=2024-01-01T12:00:00Z",
	"NO_COLOR=1",
	"npm_config_offline=true",
	"npm_config_audit=false",
	"npm_config_fund=false",
	"npm_config_update_notifier=false",
	"UV_OFFLINE=1",
	"PIP_NO_INDEX=1",
	"PIP_DISABLE_PIP_VERSION_CHECK=1",
	"GOPROXY=off",
	"CARGO_NET_OFFLINE=true",
}

// machine is an owner's home, with the project's folder in it.
type machine struct {
	t                  *testing.T
	root, home, folder string
	env                []string
}

// newMachine lays the scenario's files out in root, in place of whatever is there.
func newMachine(t *testing.T, s *scenario, root string) *machine {
	removeTree(t, root)
	m := &machine{t: t, root: root, home: root + "/ada", folder: root + "/ada/code/project"}
	must(t, os.MkdirAll(root+"/tmp", 0o755))
	home, err := testdata.ReadFile("testdata/home.txtar")
	must(t, err)
	for _, file := range slices.Concat(txtar.Parse(home).Files, s.files) {
		m.create(file)
	}
	path := slices.Concat(s.path, []string{"$HOME/.local/bin", tools + "/node/bin", tools + "/go/bin", "/usr/bin", "/bin"})
	own := []string{
		"HOME=$HOME", "USER=nobody", "LANG=C.UTF-8", "PATH=" + strings.Join(path, ":"),
		"TMPDIR=" + root + "/tmp", "LOG=" + root + "/tmp/log", "NPM_TOKEN=" + secret,
	}
	for _, variable := range slices.Concat(own, sharedEnv, s.env) {
		m.env = append(m.env, strings.ReplaceAll(variable, "$HOME", m.home))
	}
	return m
}

func (m *machine) create(file txtar.File) {
	path := filepath.Join(m.folder, file.Name)
	if name, inHome := strings.CutPrefix(file.Name, "~/"); inHome {
		path = filepath.Join(m.home, name)
	}
	mode := os.FileMode(0o644)
	if bytes.HasPrefix(file.Data, []byte("#!")) {
		mode = 0o755
	}
	must(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A process that another scenario forked meanwhile would hold the file open, and running it would fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(m.t, os.WriteFile(path, file.Data, mode))
}

// command prepares a script to run as the owner, at the top of the folder.
func (m *machine) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/bash", "-c", script)
	cmd.Dir = m.folder
	cmd.Env = slices.Clone(m.env)
	cmd.WaitDelay = time.Minute
	return cmd
}

// run runs a script as the owner, and returns what it printed.
func (m *machine) run(script string) (string, error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), commandTimeout)
	defer cancel()
	output, err := m.command(ctx, strict+script).Output()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return string(output), nil
}

// removeTree also removes read-only directories, such as those of Go's module cache.
func removeTree(t *testing.T, dir string) {
	output, err := exec.Command("chmod", "-R", "u+rwX", dir).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, output)
	}
	must(t, os.RemoveAll(dir))
}
