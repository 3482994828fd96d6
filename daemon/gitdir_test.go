//go:build linux

package daemon_test

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/session"
)

// mainCheckout has a tracked hidden file, and files that only it has.
const mainCheckout = `git init -q main; cd main; echo 1 >a; echo tracked >.env.test; save first
echo CANARY >.env; echo CANARY >notes; echo CANARY >.git/COMMIT_EDITMSG
`

const linked = mainCheckout + "git worktree add -q ../work\n"

func TestGitWorksWithAnOutsideGitDirectory(t *testing.T) {
	const bare = mainCheckout + "cd ..; git clone -q --bare main bare; cd bare; git worktree add -q sibling; echo CANARY >sibling/notes; "
	for _, c := range []struct{ name, folder, script string }{
		{"beside the main worktree", "work", linked},
		{"inside the main worktree", "main/trees/work", mainCheckout + "git worktree add -q trees/work"},
		{"inside a bare repository", "bare/trees/work", bare + "git worktree add -q trees/work"},
		{"with a relative pointer", "work", linked + "echo gitdir: ../main/.git/worktrees/work >../work/.git"},
		{"a submodule", "top/work", mainCheckout + "git init -q ../top; cd ../top; echo CANARY >notes; git submodule -q add ../main work"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := startGit(t, c.folder, c.script)
			equal(t, "the agent's git", g.agent("echo 2 >a; save second; echo 3 >a; git stash -q; git gc -q; git status --porcelain; ls -A"), ".git\na\n")
			equal(t, "held", g.held(), "")
			const look = "git fsck --no-dangling; git status --porcelain; git log --format=%s; git ls-files -t; ls -A"
			equal(t, "the owner's git", g.owner(look), "second\nfirst\nH .env.test\nH a\n.env.test\n.git\na\n")
			g.owner("save third")
			equal(t, "the owner's commit", g.agent("git log -1 --format=%s"), "third\n")
			equal(t, "what is hidden", g.agent("grep -rsl CANARY $ROOT /workspace/.towline-git || true"), "")
		})
	}
}

func TestASharedGitDirectoryHasHoldsAndUndo(t *testing.T) {
	g := startGit(t, "work", linked+"git config core.hooksPath h")
	g.owner("touch ../main/.git/index.lock") // as while the owner writes a commit message there
	g.agent("echo 2 >a; save second")
	equal(t, "the commit", g.owner("git log --format=%s"), "second\nfirst\n")
	if _, err := g.Workspace().Owner().Undo(fsguard.Selection{}); err != nil {
		t.Fatal(err)
	}
	equal(t, "after undo", g.owner("git log --format=%s; git status --porcelain; cat a"), "first\n1\n")
	equal(t, "the agent's view", g.agent("git log --format=%s"), "first\n")

	g.agent("echo x >$ROOT/main/.git/hooks/pre-push; git config core.pager cat; mkdir h; echo x >h/pre-push")
	for _, path := range []string{".towline-git/hooks/pre-push", ".towline-git/config", "h/pre-push"} {
		g.wantHeld(path)
	}
	g.owner("test ! -e ../main/.git/hooks/pre-push")
	g.applyAll()
	g.owner("test -e ../main/.git/hooks/pre-push")
}

func TestOtherWorktreesOfASharedGitDirectoryAreSafe(t *testing.T) {
	fullAccess := func(c *daemon.Config) { c.Preset = "full-access" }
	g := startGit(t, "work", linked+"git worktree add -q ../other; echo staged >s; git add s", fullAccess)
	g.agent("git worktree prune; git gc -q --prune=now")
	for _, script := range []string{
		"git switch -q main", "echo >.git", "rm .git", "mv .towline-git x", "cd $ROOT/main/.git; rm HEAD",
		"cd $ROOT/main/.git; rm index", "cd $ROOT/main/.git; touch MERGE_HEAD",
		"cd $ROOT/main/.git; rm worktrees/other/HEAD", "cd $ROOT/main/.git; rm worktrees/work/gitdir",
	} {
		g.agent("if (" + script + "); then exit 1; fi")
	}
	equal(t, "the others", g.owner("git -C ../main show :s; git -C ../other status --porcelain"), "staged\n")
}

func TestTheRulesForDotGitBindASharedGitDirectory(t *testing.T) {
	g := startGit(t, "work", linked, func(c *daemon.Config) { c.Write = []string{"a"} })
	g.agent("git log; echo 2 >a; if git branch new; then exit 1; fi")
	g.config.Write = []string{"a", ".git"}
	g.restart()
	g.agent("save second")
	equal(t, "the commit", g.owner("git log -1 --format=%s"), "second\n")
	g.config.Rules = []rules.Rule{{Level: rules.None, Pattern: "/.git"}}
	g.restart()
	g.agent("test ! -e .towline-git -a ! -e $ROOT/main/.git/HEAD")
	equal(t, "the shared directory", g.GitDir(), "")
}

func TestASessionKeepsTheGitDirectoryThatItHad(t *testing.T) {
	g := startGit(t, "work", linked+"git clone -q . ../private; git -C ../private worktree add -q ../elsewhere")
	isOff := func(when string) {
		t.Helper()
		g.restart()
		equal(t, when, g.GitDir(), "")
		g.agent("test ! -e .towline-git -a ! -e $ROOT/main/.git/HEAD -a ! -e $ROOT/private/.git/HEAD")
	}
	s, err := session.Locate(g.config.StateDir, g.config.Folder, "")
	if err == nil {
		err = s.SavePolicy(session.Policy{}) // as a release without the feature left it
	}
	if err != nil {
		t.Fatal(err)
	}
	isOff("a session that began without it")
	isOff("its next start")
	g.config.ShareGitDir = true
	g.restart()
	g.config.ShareGitDir = false
	g.restart()
	equal(t, "after opting in", g.agent("git log --format=%s"), "first\n")

	g.config.ShareGitDir = true
	for _, pointer := range []string{"$ROOT/private/.git", "$ROOT/private/.git/worktrees/elsewhere", "fake/worktrees/x"} {
		g.owner(`mkdir -p fake/worktrees/x; echo $PWD/.git >fake/worktrees/x/gitdir; echo $ROOT/private/.git >fake/worktrees/x/commondir
			echo gitdir: ` + pointer + " >.git")
		isOff("with .git naming " + pointer)
	}
}

func TestASubmoduleLandsInASharedWorktree(t *testing.T) {
	g := startGit(t, "work", project+"git worktree add -q ../work")
	g.agent("git submodule -q update --init; git worktree add -q trees/fix; git switch -q other")
	equal(t, "held", g.held(), "")
	view := strings.Replace(gitView, "git worktree list --porcelain", "git -C trees/fix status -sb", 1)
	equal(t, "the owner's view", g.owner(view), g.agent(view))
}
