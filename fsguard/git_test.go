//go:build linux

package fsguard_test

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func newRepository(t *testing.T, content files, options ...option) *bench {
	testenv.Need(t, "git")
	b := newBench(t, content, options...)
	b.owner("git init -qb main; git add -A; git commit -qm first")
	b.restart()
	return b
}

func TestGitWorks(t *testing.T) {
	b := newRepository(t, files{"a": "1\n", "d/b": "2\n"})
	b.expect("git status --porcelain", "")
	outcome := b.run("git switch -qc t; echo 3 >> a; git mv d e; git commit -qam second; git gc -q; git fsck; git switch -q main; git merge -q t")
	equal(t, "not committed", slices.Concat(outcome.Held, outcome.SetAside, outcome.Notes), nil)
	for _, out := range list(b.owner("git fsck; git status --porcelain; git log --format=%s; cat e/b"), b.shellIn(b.mountPoint, "git status --porcelain; git log --format=%s; cat e/b")) {
		equal(t, "git's output", out, "second\nfirst\n2\n")
	}
	b.hasChanges()
}

func TestHiddenTrackedFileIsNotDeleted(t *testing.T) {
	b := newRepository(t, files{".env": "CANARY\n", "a": "1\n"})
	b.awaitWarning(".env")
	b.expect("git status --porcelain; echo 2 >> a; git add -A; git commit -qm second; git stash -q; git reset -q --hard", "")
	b.expect("git status --porcelain; git ls-files -t", "S .env\nH a\n")
	equal(t, "the owner's git", b.owner("git ls-tree --name-only HEAD; git ls-files -t; echo edit >> .env; git status --porcelain"), ".env\na\nH .env\nH a\n M .env\n")
	b.owner("touch new; git add new")
	b.expect("git status --porcelain", "A  new\n")
	b.WarnOfHistory(t.Context())
	b.awaitWarning("history")
}

func TestHiddenFileFromACheckoutIsNotDeleted(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	b.owner("git switch -qc keys; echo k > x.key; git add x.key; git commit -qm key; git switch -q main")
	b.expect("git switch -q keys 2>/dev/null || true; echo 2 > a; git commit -qam edit; git branch --show-current; git ls-tree --name-only HEAD", "keys\na\nx.key\n")
	equal(t, "the owner's index", b.owner("git ls-files -t"), "H a\nH x.key\n")
}

func TestHeldPathsWaitForTheOwner(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	outcome := b.run("echo ./x > .git/hooks/pre-commit; git config core.fsmonitor ./x; git init -q sub; touch ordinary")
	equal(t, "held", outcome.Held, list(".git/config", ".git/hooks/pre-commit"))
	equal(t, "the next command", b.run("grep -q fsmonitor .git/config; test -e .git/hooks/pre-commit"), fsguard.Outcome{})
	b.owner("test ! -e .git/hooks/pre-commit -a -e ordinary -a -e sub/.git/config; test -z $(git config core.fsmonitor); git -C sub status")

	b.run("mkdir -p plain/hooks; echo x > plain/hooks/post-merge; mkdir other")
	equal(t, "renamed into place", must(b.Rename(noLabel, "plain", "other/.git")).Held, list("other/.git/hooks/post-merge"))
	b.restart()
	held := b.hasChanges("held modified .git/config", "held added .git/hooks/pre-commit", "held added other/.git/hooks/post-merge")
	check(t, b.Discard(held[2:]))
	commit := must(b.Apply(held[:2])).Commit
	b.owner("test -e .git/hooks/pre-commit -a ! -e other/.git/hooks/post-merge; git config core.fsmonitor")
	fails(t, errOf(b.Agent().Undo(fsguard.Selection{Commit: commit})), fs.ErrNotExist)
}

func TestAChangeThatStaysBehindLetsNothingPast(t *testing.T) {
	b := newBench(t, files{"bare/HEAD": "ref: refs/heads/main\n", "plain/hooks/update": "x"})
	command, _ := b.start("rm -r bare/HEAD plain/hooks")
	command.Keep()
	equal(t, "a hook", b.write("bare/hooks/update", "x").Held, list("bare/hooks/update"))
	equal(t, "a HEAD", b.write("plain/HEAD", "ref: refs/heads/main\n").Held, list("plain/HEAD"))
}

func TestTheAgentCannotUndoItsWayToAHeldPath(t *testing.T) {
	const head, pager = "echo 'ref: refs/heads/main' > d/HEAD", "echo '[core]pager=x' > d/config"
	for name, steps := range map[string][3]string{
		"hook":     {"echo x > d/hooks/update", "rm d/hooks/update", head},
		"HEAD":     {head, "rm d/HEAD", "echo x > d/hooks/update"},
		"settings": {pager, "echo > d/config", head},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"d/hooks/a.sample": ""})
			b.run(steps[0])
			commit := b.run(steps[1]).Commit
			equal(t, "the last step", b.run(steps[2]).State, fsguard.Committed)
			before := regularFiles(t, os.DirFS(b.folder))
			must(b.Agent().Undo(fsguard.Selection{Commit: commit}))
			b.holds(before)
		})
	}
	t.Run("everyday git", func(t *testing.T) {
		b := newRepository(t, files{"a": "1"})
		b.run("git switch -qc t; git config user.name x; echo 2 > a; git commit -qam two; git init -q sub")
		equal(t, "notes", must(b.Agent().Undo(fsguard.Selection{})).Notes, nil)
		equal(t, "git", b.owner("git status --porcelain; git branch"), "* main\n")
	})
}

func TestTheOwnersIndexStands(t *testing.T) {
	for name, script := range map[string]string{
		"after staging":      "echo agent > mine; git add mine; (%s)",
		"while it is locked": "echo agent > mine; cp .git/index .git/index.lock; (%s); mv .git/index.lock .git/index",
	} {
		t.Run(name, func(t *testing.T) {
			b := newRepository(t, files{"a": "1"})
			outcome := b.run(strings.Replace(script, "%s", "cd $FOLDER; echo owner > theirs; git add theirs; git commit -qm owner", 1))
			if len(outcome.SetAside) > 0 || len(outcome.Notes) == 0 {
				t.Fatalf("the agent was not told: %+v", outcome)
			}
			const want = "?? mine\nowner\nfirst\n2\n"
			const look = "git fsck --no-dangling; git status --porcelain; git log --format=%s; git reflog | wc -l"
			equal(t, "the owner's git", b.owner(look), want)
			b.expect(look, want)
		})
	}
}

func TestGitDirectoryWaitsForItsLocks(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	equal(t, "committed", b.run("git branch half; touch .git/index.lock f").Changed, list("f"))
	b.owner("test ! -e .git/index.lock -a ! -e .git/refs/heads/half")
	b.run("rm .git/index.lock")
	b.owner("git rev-parse half")
}

func TestAStoppedGitLeavesNoTrace(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	command, _ := b.start("touch .git/index.lock")
	equal(t, "outcome", must(command.SetAside("timeout")), fsguard.Outcome{})
	b.owner("touch theirs; git add theirs")
	equal(t, "set aside", b.run("touch mine .git/objects/maintenance.lock; git add mine").SetAside, nil)
	equal(t, "status", b.owner("git status --porcelain; find .git -name '*.lock'"), "A  mine\nA  theirs\n")
}

func TestAHeldHardLinkNeverWritesIntoTheFolder(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	b.run("echo -n safe > .git/hooks/pre-commit; ln .git/hooks/pre-commit tool")
	b.owner("ln tool ../committed")
	b.shellIn(b.mountPoint, "echo -n changed > .git/hooks/pre-commit") // outside a command, whose checkpoint would force a copy
	equal(t, "the folder's file", b.owner("cat ../committed"), "safe")
}

func TestOutsideWorktreeStaysRegistered(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	b.owner("git worktree add -q ../elsewhere")
	b.restart()
	b.refused("rm -rf .git/worktrees/elsewhere")
	b.owner("git -C ../elsewhere status")
}
