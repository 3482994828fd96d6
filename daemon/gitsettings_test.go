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
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// gitOwner is an owner with git settings of their own, who shares the folder dir of a project.
type gitOwner struct {
	*rig
	project string
}

func startAsGitOwner(t *testing.T, dir, script string) gitOwner {
	t.Helper()
	testenv.Need(t, "git")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(os.Getenv("HOME"), "settings"))
	o := gitOwner{rig: start(t, daemon.Config{}, nil), project: t.TempDir()}
	o.runs(t, "git config --global user.name Owner; git config --global user.email owner@example.com; git init -q")
	o.runs(t, script)
	o.config.Folder = filepath.Join(o.project, dir)
	o.restart()
	return o
}

func (o gitOwner) runs(t *testing.T, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = o.project
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// expect runs the agent's script, whose notice must have the text, or with "", be empty.
func (o gitOwner) expect(t *testing.T, script, output, notice string) {
	t.Helper()
	request, _ := json.Marshal(map[string]string{"type": "shell.exec", "cmd": script})
	result := o.ok(string(request))
	if string(result.Stdout) != output || !strings.Contains(result.Notice, notice) || notice == "" && result.Notice != "" {
		t.Errorf("%s: got %q, %.300q and the notice %q; want %q and %q",
			script, result.Stdout, result.Stderr, result.Notice, output, notice)
	}
}

func (o gitOwner) warnings(text string) (count int) {
	for _, event := range o.seen(daemon.EventWarning) {
		if strings.Contains(event.Message, text) {
			count++
		}
	}
	return count
}

func TestBothSidesHearOnceOfUnsignedCommits(t *testing.T) {
	for dir, setting := range map[string]string{".": "git config --global", "a/b/c": "git -C a/b/c config"} {
		o := startAsGitOwner(t, ".", "git init -q a/b/c; "+setting+" commit.gpgSign true")
		commit := "cd /workspace/" + dir + "; git commit -q --allow-empty -m one; git log -1 --format='%an %G?'"
		o.expect(t, "true", "", "")
		o.expect(t, commit, "Owner N\n", "unsigned")
		o.runs(t, "git config --global core.abbrev 9")
		o.expect(t, commit, "Owner N\n", "")
		equal(t, "warnings", o.warnings("unsigned"), 1)
	}
}

func TestAgentsGlobalSettingsSurviveTheOwnersChanges(t *testing.T) {
	o := startAsGitOwner(t, ".", "")
	o.expect(t, "git config --global user.email; git config --global user.name Agent", "owner@example.com\n", "")
	o.runs(t, `git config --global "includeIf.gitdir:$PWD/.path" work; git config -f ~/work user.email work@example.com`)
	o.expect(t, "git config user.name; cd /workspace; git config user.email", "Agent\nwork@example.com\n", "")

	// The daemon writes this file from outside the sandbox.
	outside := filepath.Join(os.Getenv("HOME"), "work")
	o.expect(t, "ln -sf "+outside+" ~/.gitconfig", "", "")
	o.runs(t, "git config --global --remove-section \"includeIf.gitdir:$PWD/\"")
	o.expect(t, "git config user.email", "owner@example.com\n", "")
	o.runs(t, "! grep -q Owner ~/work")
}

func TestMissingGitProgramsGetANotice(t *testing.T) {
	o := startAsGitOwner(t, ".", `git config --global diff.external no-such-differ
		git config --global diff.upper.textconv 'tr a-z A-Z <'; echo '* diff=upper' > .git/info/attributes
		echo one > a; git add a; echo two > a
		git config --global filter.crypt.clean no-such-crypt; git config --global filter.crypt.required true
		echo 'vault filter=crypt' > .gitattributes`)
	o.expect(t, "git diff | tail -1", "+TWO\n", "no-such-differ")
	o.expect(t, "echo plain > vault; git add vault; git ls-files", "a\n", "no-such-crypt")
}

func TestBorrowedObjectsGetANotice(t *testing.T) {
	o := startAsGitOwner(t, "clone", "git commit -q --allow-empty -m one; git clone -q --shared . clone")
	o.expect(t, "git log", "", "--mount "+o.project+"/.git/objects")
	equal(t, "warnings", o.warnings("--mount"), 1)
}

func TestSubdirectoryHonoursTheIgnoresAbove(t *testing.T) {
	testenv.Need(t, "rg")
	o := startAsGitOwner(t, "apps/web", `mkdir -p apps/web/{dist,gen,src/gen} ~/.config/git; echo '*.swp' > ~/.config/git/ignore
		printf 'dist/\n/apps/web/gen\n' > .gitignore
		for f in a a.swp dist/b gen/c src/gen/d; do echo needle > apps/web/$f; done`)
	glob := func() string { return strings.Join(o.ok(`{"type":"fs.glob","pattern":"*"}`).Paths, " ") }
	equal(t, "paths", glob(), "a src/gen/d")
	o.expect(t, "rg --files --sort path; cd /workspace; rg --files --sort path; cd src; rg --files",
		"a\nsrc/gen/d\na\nsrc/gen/d\ngen/d\n", "")
	o.runs(t, "echo src > apps/.gitignore")
	equal(t, "paths after a change", glob(), "a")
	o.expect(t, "rg --files; git status", "a\n", "towline up "+o.project+" --write apps/web")
}
