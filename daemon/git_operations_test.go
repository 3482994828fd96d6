//go:build linux

package daemon_test

import "testing"

// project has a held file that differs between its branches, and a submodule that is not checked out.
const project = `git init -q remotes/lib; (cd remotes/lib; mkdir src; echo l >src/l; save)
git init -q project; cd project; mkdir a b .vscode; echo 1 >a/x; echo 1 >b/y; echo {} >.vscode/settings.json
echo trees >.gitignore; git submodule -q add ../remotes/lib lib; save first
git switch -qc other; echo 2 >a/x; echo '{ }' >.vscode/settings.json; echo {} >.mcp.json; save other
git switch -q main; git submodule -q deinit -f lib; rm -rf .git/modules
`

// gitView is what one side's git says of the repository and its files.
const gitView = `git status --porcelain --branch; git for-each-ref; git submodule status; git remote
git worktree list --porcelain; git ls-files -t; grep -rs . a b lib/src trees/*/a .vscode .mcp.json | sort`

func TestAGitOperationLandsWhole(t *testing.T) {
	const back = "GIT_COMMITTER_DATE='@1700000000 +0000' git switch -q main"
	for _, c := range []struct{ name, owner, agent string }{
		{"switch", "", "git switch -q other"},
		{"switch and back", "", "git switch -q other; git switch -q main"},
		{"switch that removes a held file", "git switch -q other", "git switch -q main"},
		{"switch that the reflog has already", "git switch -q other; " + back + "; git switch -q other", back},
		{"merge of packed branches", "git gc -q", "echo 2 >b/y; save; git merge -q --no-edit other"},
		{"worktree", "", "git worktree add -q trees/fix other"},
		{"worktree with hooks in it", "mkdir h; echo >h/pre-push; save; git config core.hooksPath h", "git worktree add -q trees/fix"},
		{"moving a worktree", "git worktree add -q trees/a", "git worktree move trees/a trees/b"},
		{"removing a worktree", "git worktree add -q trees/fix", "git worktree remove trees/fix"},
		{"submodule", "", "git submodule -q update --init"},
		{"submodule's deinit", "git submodule -q update --init", "git submodule -q deinit lib"},
		{"sparse checkout", "", "git sparse-checkout set a"},
		{"sparse index", "", "git sparse-checkout set --sparse-index a"},
		{"end of a sparse checkout", "git sparse-checkout set --sparse-index a", "git sparse-checkout disable"},
		{"second name for a remote", "git remote add origin $ROOT/remotes/lib", "git remote add -f up $ROOT/remotes/lib"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := startGit(t, "project", project+c.owner)
			g.agent(c.agent)
			equal(t, "held", g.held(), "")
			equal(t, "the owner's view", g.owner(gitView+" || true"), g.agent(gitView+" || true"))
		})
	}
}

func TestAGitOperationIsHeldWhole(t *testing.T) {
	// This makes a branch with a held file of the agent's, which never appears in the worktree.
	const branch = `export GIT_INDEX_FILE=/tmp/index; git read-tree other
		git update-index --cacheinfo 100644,$(echo mine | git hash-object -w --stdin),.vscode/settings.json
		git branch -f other $(git commit-tree -p other -m mine $(git write-tree))`
	const replace = `object() { echo .git/objects/${1:0:2}/${1:2}; }; old=$(git rev-parse other:.vscode); ` + branch +
		`; cp -f $(object $(git rev-parse other:.vscode)) $(object $old)`
	for _, c := range []struct{ name, owner, earlier, agent, cause string }{
		{"switch to the agent's version", "", branch, "git switch -q other", ".vscode/settings.json"},
		{"switch to a replaced object", "", replace, "git switch -q other", ".vscode/settings.json"},
		{"switch to a stranger's version", "git update-ref refs/remotes/x/pr other; git branch -qD other", "",
			"git switch -qc pr x/pr --no-track", ".mcp.json"},
		{"worktree with the agent's version", "", branch, "git worktree add -q trees/fix other", "trees/fix/.vscode/settings.json"},
		{"submodule at a new address", "git clone -q ../remotes/lib ../remotes/new", "",
			"git submodule -q add $ROOT/remotes/new new", ".git/config"},
		{"submodule at a changed address", "git clone -q ../remotes/lib ../remotes/new",
			"git config -f .gitmodules submodule.lib.url $ROOT/remotes/new; save", "git submodule -q update --init", ".git/config"},
		{"submodule with a held file", "(cd ../remotes/lib; echo x >.mcp.json; save); git update-index --cacheinfo 160000,$(git -C ../remotes/lib rev-parse HEAD),lib; git commit -qm bump",
			"", "git submodule -q update --init", "lib/.mcp.json"},
		{"sparse checkout without a hook", "mkdir .husky; echo >.husky/pre-push; save", "", "git sparse-checkout set a", ".husky/pre-push"},
		{"sparse checkout behind a held setting", "", "git config core.pager cat", "git sparse-checkout set a", ".git/config"},
		{"remote", "", "", "git remote add -f up $ROOT/remotes/lib", ".git/config"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := startGit(t, "project", project+c.owner)
			g.agent(c.earlier)
			g.restart()
			const view = "export GIT_OPTIONAL_LOCKS=0; " + gitView + " || true; ls -A lib"
			before := g.owner(view)
			g.agent(c.agent)
			g.wantHeld(c.cause)
			equal(t, "the owner's view", g.owner(view), before)

			g.restart()
			g.agent("git status; mkdir -p trees; echo >trees/note")
			g.wantFile("trees/note", "\n")
			equal(t, "the owner's view after another command", g.owner(view), before)

			want := g.agent(view)
			g.applyAll()
			equal(t, "the owner's view after apply", g.owner(view), want)
		})
	}
}

func TestWhatIsNotProvablyInertIsHeld(t *testing.T) {
	const submodule = "git submodule -q update --init"
	for _, c := range []struct{ name, owner, earlier, agent, held string }{
		{"an old version written by hand", "", "", "git show other:.vscode/settings.json >.vscode/settings.json", ".vscode/settings.json"},
		{"a removal by hand", "git switch -q other", "", "git rm -q .mcp.json; save", ".mcp.json"},
		{"a version made executable", "", "", "git switch -q other; chmod +x .mcp.json", ".mcp.json"},
		{"a version with a second name", "", "", "git switch -q other; ln .mcp.json copy", ".mcp.json"},
		{"a worktree around earlier hooks", "git config core.hooksPath h", "mkdir -p w/h; echo x >w/h/pre-push",
			"git worktree add -q --no-checkout w2; mv w2/.git w; git worktree repair w", "w/.git"},
		{"a hook in a new worktree", "git config core.hooksPath h", "", "git worktree add -q w; mkdir w/h; echo x >w/h/pre-push", "w/h/pre-push"},
		{"a second pointer", "git worktree add -q w", "", "cp w/.git a/", "a/.git"},
		{"a pointer to the main directory", "", "", "echo gitdir: ../.git >a/.git", "a/.git"},
		{"another common directory", "", "", "git worktree add -q w; echo ../../../a >.git/worktrees/w/commondir", "w/.git"},
		{"a submodule in a held directory", submodule, "", "mv lib .claude; git config -f .git/modules/lib/config core.worktree ../../../.claude", ".git/modules/lib/config"},
		{"a submodule's worktree outside", submodule, "", "git config -f .git/modules/lib/config core.worktree $ROOT", ".git/modules/lib/config"},
		{"a link in place of a submodule", submodule, "rm -r lib", "ln -s .. lib", "lib"},
		{"a submodule's update command", "", "", submodule + "; git config submodule.lib.update '!true'", ".git/config"},
		{"a worktree's own settings", "", "git sparse-checkout set a", "git config --worktree core.pager cat", ".git/config.worktree"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := startGit(t, "project", project+c.owner)
			g.agent(c.earlier)
			equal(t, "held earlier", g.held(), "")
			g.agent(c.agent)
			g.wantHeld(c.held)
		})
	}
}

func TestSwitchingBackToTheOwnersLaterWorkLands(t *testing.T) {
	g := startGit(t, "project", project)
	g.agent("echo 2 >b/y; save")
	g.owner("echo '{  }' >.vscode/settings.json; save")
	g.agent("git switch -q other")
	g.restart()
	g.agent("git switch -q main")
	equal(t, "held", g.held(), "")
	g.wantFile(".vscode/settings.json", "{  }\n")
}

func TestAWorktreeInTheSandboxHoldsNoCommit(t *testing.T) {
	g := startGit(t, "project", project)
	g.agent("git worktree add -q /tmp/fix; cd /tmp/fix; save fix")
	equal(t, "the owner's git", g.owner("git log -1 --format=%s fix; git worktree list | wc -l"), "fix\n1\n")
	g.agent("git worktree remove /tmp/fix")
	equal(t, "held", g.held(), "")
}

func TestGuardsFollowTheOwnersChanges(t *testing.T) {
	g := startGit(t, "project", project)
	g.agent("git status; git init -q early")
	g.owner(`git worktree add -q --detach ../later; cd ../later; save unnamed; echo staged >s; git add s
		git config --global core.hooksPath h; git config --global includeIf.onbranch:x.path $ROOT/project/settings`)

	equal(t, "upkeep", g.agent("git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now"), "")
	g.agent("if rm -rf .git/worktrees/later 2>/dev/null; then exit 1; fi")
	equal(t, "the outside worktree", g.owner("cd ../later; git log -1 --format=%s; git show :s"), "unnamed\nstaged\n")
	g.owner("git worktree remove --force ../later")

	g.agent("git init -q a/new; mkdir h early/h a/new/h; touch settings h/pre-push early/h/pre-push a/new/h/pre-push")
	for _, path := range []string{"settings", "h/pre-push", "early/h/pre-push", "a/new/h/pre-push"} {
		g.wantHeld(path)
	}
	g.agent("mkdir b/h; touch b/h/pre-push")
	g.agent("git init -q b")
	g.wantHeld("b/.git/HEAD")
}
