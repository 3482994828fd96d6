//go:build linux

package ownercmd

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestTheBannerSaysWhereGitIs(t *testing.T) {
	testenv.Need(t, "git")
	root, _ := beneath.Resolve(t.TempDir())
	setUp := exec.Command("sh", "-ec", `git init -q main; cd main; mkdir -p 'apps/my web'
		git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one; git worktree add -q ../work`)
	setUp.Dir = root
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for folder, want := range map[string]string{
		"/main":             "",
		"/work":             root + "/main/.git is shared too",
		"/main/apps/my web": "towline up " + root + "/main --write 'apps/my web'",
	} {
		d, err := daemon.Start(t.Context(), daemon.Config{Folder: root + folder, StateDir: t.TempDir(), Lazy: true})
		if err != nil {
			t.Fatal(err)
		}
		got := ready{daemon: d}.describeGit(root + folder)
		d.Close()
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", folder, got, want)
		}
	}
}
