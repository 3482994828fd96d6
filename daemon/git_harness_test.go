//go:build linux

package daemon_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// gitPrelude starts the scripts of both sides. save commits all that there is.
const gitPrelude = `set -e
export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.com GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.com
git() { command git -c init.defaultBranch=main -c protocol.file.allow=always -c maintenance.auto=false "$@"; }
save() { git add -A; git commit -q --allow-empty -m "${1:-work}"; }
`

// gitRig is a daemon on a folder that has neighbours, of which the sandbox sees ../remotes.
type gitRig struct {
	*rig
	root string
}

// startGit runs the owner's script in a new directory, and shares the folder that it makes there.
func startGit(t *testing.T, folder, script string, configure ...func(*daemon.Config)) *gitRig {
	t.Helper()
	testenv.Need(t, "bwrap", "git")
	root := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(root, "gitconfig"))
	config := daemon.Config{Folder: filepath.Join(root, folder), StateDir: t.TempDir(), Lazy: true}
	config.Sandbox.Mounts = []string{filepath.Join(root, "remotes")}
	for _, change := range configure {
		change(&config)
	}
	g := &gitRig{&rig{t: t, config: config}, root}
	g.ownerIn(root, "mkdir remotes; "+script)
	g.restart()
	t.Cleanup(func() { g.Close() })
	return g
}

func (g *gitRig) ownerIn(dir, script string) string {
	g.t.Helper()
	cmd := exec.Command("bash", "-c", gitPrelude+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "ROOT="+g.root)
	out, err := cmd.CombinedOutput()
	if err != nil {
		g.t.Fatalf("the owner's %s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (g *gitRig) owner(script string) string {
	g.t.Helper()
	return g.ownerIn(g.config.Folder, script)
}

// agent returns all that a script printed. It must succeed.
func (g *gitRig) agent(script string) string {
	g.t.Helper()
	cmd := "exec 2>&1; ROOT=" + g.root + "\n" + gitPrelude + script
	line, _ := json.Marshal(map[string]string{"type": "shell.exec", "cmd": cmd})
	var result struct {
		Stdout   string `json:"stdout"`
		ExitCode int    `json:"exit_code"`
	}
	encoded, _ := json.Marshal(g.ok(string(line)))
	if err := json.Unmarshal(encoded, &result); err != nil || result.ExitCode != 0 {
		g.t.Fatalf("the agent's %s: %v, exit %d\n%s", script, err, result.ExitCode, result.Stdout)
	}
	return result.Stdout
}

func (g *gitRig) waiting() []fsguard.Change {
	g.t.Helper()
	changes, err := g.Workspace().Owner().Changes()
	if err != nil {
		g.t.Fatal(err)
	}
	return changes
}

// held describes all that has not landed, a line for each path.
func (g *gitRig) held() string {
	g.t.Helper()
	var lines strings.Builder
	for _, change := range g.waiting() {
		lines.WriteString(change.Path + ": " + change.Reason + "\n")
	}
	return lines.String()
}

func (g *gitRig) wantHeld(path string) {
	g.t.Helper()
	if held := g.held(); !strings.Contains("\n"+held, "\n"+path+": ") {
		g.t.Errorf("%s is not held; these are:\n%s", path, held)
	}
}

func (g *gitRig) applyAll() {
	g.t.Helper()
	if _, err := g.Workspace().Apply(g.waiting()); err != nil {
		g.t.Fatal(err)
	}
}
