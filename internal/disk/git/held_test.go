//go:build linux

package git

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			files[name] = "directory"
		case entry.Type().IsRegular():
			files[name] = "file " + string(read(t, dir, name))
		default:
			files[name], _ = os.Readlink(dir + "/" + name)
			files[name] += entry.Type().String()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestHolds(t *testing.T) {
	newHome(t)
	const repo = "git init -q; git commit -q --allow-empty -m one; "
	const origin = repo + "git remote add origin https://example.com/a.git; "
	for _, c := range []struct{ name, before, change, held string }{
		{"init", "", "git init -q; git init -q sub; git init -q --bare b.git; git init -q --object-format=sha256 new", ""},
		{"everyday work", repo, "echo > config; mkdir hooks; echo > hooks/use.js; echo text > HEAD; git add -A; git commit -qm two; git branch hooks/config; git gc -q", ""},
		{"clone", repo + "git branch config; git branch hooks/x", "git clone -q . sub", ""},
		{"removing a clone", repo + "git clone -q . sub", "rm -rf sub", ""},
		{"branch tracking", origin + "git config alias.x '!true'; git update-ref refs/remotes/origin/main HEAD",
			"git checkout -qb t --track origin/main; git config user.name 'A # \"B\"'", ""},
		{"hook", repo, "echo x > .git/hooks/pre-commit; echo x > .git/hooks/new.sample", ".git/hooks/pre-commit"},
		{"removing a hook", repo + "echo x > .git/hooks/pre-push", "rm .git/hooks/pre-push", ".git/hooks/pre-push"},
		{"hooks as a link", repo, "rm -r .git/hooks; ln -s ../x .git/hooks", ".git/hooks"},
		{"active key", repo, "git config core.fsmonitor ./x", ".git/config"},
		{"key on a header's line", repo, `echo '[user] name = a \\' >> .git/config; echo '[CORE]Pager=x' >> .git/config`, ".git/config"},
		{"key after a comment", repo, `printf '[core]\nbare = false # \\\npager = x\n' >> .git/config`, ".git/config"},
		{"malformed config", repo, "echo '[core' >> .git/config", ".git/config"},
		{"config as a FIFO", repo, "rm .git/config; mkfifo .git/config", ".git/config"},
		{"another remote", origin, "git remote set-url origin https://example.com/b.git", ".git/config"},
		{"removing the config", origin, "rm .git/config", ".git/config"},
		{"tracking an address", repo, "git config branch.main.remote https://example.com/b.git", ".git/config"},
		{"remote helper", "", "git init -q; git remote add origin 'ext::sh -c x'", ".git/config"},
		{"nested and renamed", "mkdir -p x/hooks; echo x > x/hooks/post-checkout", "mkdir -p node_modules/p; mv x node_modules/p/.git", "node_modules/p/.git/hooks/post-checkout"},
		{"letter case", "", "mkdir -p .GIT/Hooks .VSCode; echo x > .GIT/Hooks/a; echo '[core]pager=x' > .GIT/CONFIG; echo > .VSCode/Tasks.json",
			".GIT/CONFIG .GIT/Hooks/a .VSCode/Tasks.json"},
		{"bare", "git init -q --bare b", "echo x > b/hooks/update; git -C b config core.pager x", "b/config b/hooks/update"},
		{"bare, HEAD last", "mkdir a b c b/hooks; echo '[core]pager=x' > a/config; echo x > b/hooks/update",
			"for d in a b c; do echo 'ref: refs/heads/main' > $d/HEAD; done", "a/HEAD b/HEAD"},
		{"submodule", repo + "mkdir .git/modules; git init -q --separate-git-dir .git/modules/m m; git -C m config core.hooksPath h",
			"echo x > .git/modules/m/hooks/a; git -C m config core.pager x; mkdir m/h; echo x > m/h/a; echo > m/code",
			".git/modules/m/config .git/modules/m/hooks/a m/h/a"},
		{"worktree", repo, "git worktree add -q w; echo '[core]pager=x' > .git/worktrees/w/config.worktree",
			".git/worktrees/w/HEAD .git/worktrees/w/commondir .git/worktrees/w/config.worktree .git/worktrees/w/gitdir w/.git"},
		{"redirects", repo, "echo ../x > .git/commondir; echo /x > .git/objects/info/alternates; mkdir a; ln -s ../x a/.git; ln -s ../x .git/modules",
			".git/commondir .git/modules .git/objects/info/alternates a/.git"},
		{"rebase steps", repo, "mkdir .git/rebase-merge; echo 'exec x' > .git/rebase-merge/git-rebase-todo", ".git/rebase-merge/git-rebase-todo"},
		{"hooksPath", repo + "git config core.hooksPath tools/hooks/", "mkdir -p tools/hooks; echo x > tools/hooks/a; echo > tools/b", "tools/hooks/a"},
		{"hooksPath, new", repo, "git config core.hooksPath h; mkdir h; echo x > h/a", ".git/config h/a"},
		{"hooksPath, unset", repo + "git config core.hooksPath h", "git config --unset core.hooksPath; mkdir h; echo x > h/a", ".git/config h/a"},
		{"hooksPath, absolute", repo + `git config core.hooksPath "$PWD/h"`, "mkdir h; echo x > h/a", "h/a"},
		{"hooksPath, the worktree", repo + "git config core.hooksPath .", "echo x > pre-commit; echo > code", "pre-commit"},
		{"link above hooksPath", repo + "git config core.hooksPath tools/hooks", "ln -s x tools", "tools"},
		{"linked hook", repo + "mkdir s; ln -s s t; ln -s ../../t/check .git/hooks/pre-commit", "echo x > s/check; echo > s/other", "s/check"},
		{"includes", repo + `git config include.path ../a; printf '[includeIf "onbranch:x"]\npath = d/b\n[include]\npath = a\n' > a`,
			"mkdir d; echo > d/b; echo > d/c; echo >> a", "a d/b"},
		{"tools", "", "mkdir -p a/.vscode .claude/hooks node_modules/p/.vscode; touch a/.vscode/{tasks,extensions}.json .claude/hooks/x .mcp.json node_modules/p/.vscode/tasks.json; ln -s x .cursor",
			".claude/hooks/x .cursor .mcp.json a/.vscode/tasks.json"},
		{"extra", "", "mkdir extra; touch extra/a extras", "extra/a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := newFolder(t, c.before)
			run(t, dir, "cp -a . ../before\n"+c.change)
			before, after := snapshot(t, dir+"/../before"), snapshot(t, dir)
			holds := &Holds{Before: os.DirFS(dir + "/../before"), After: os.DirFS(dir), Folder: dir, Extra: []string{"extra"}}
			all := maps.Clone(before)
			maps.Copy(all, after)
			var held []string
			for _, name := range slices.Sorted(maps.Keys(all)) {
				if before[name] != after[name] && holds.Reason(name) != "" {
					held = append(held, name)
				}
			}
			if got := strings.Join(held, " "); got != c.held {
				t.Errorf("held %q, want %q", got, c.held)
			}
		})
	}
}

func TestConfigReadsAsInGit(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "")
	write(t, dir, "config", "\ufeff; note\r\n[A] k = \" a\" b\\\r\n c # d\n[a.B]\n\tK-1=\\\"x\\n\\\\ \n[a \"B.\\\"c\"]k=\"#;\"\ne =\n[b] [c]k=1")
	settings, ok := parseConfig(read(t, dir, "config"))
	got := ""
	for _, s := range settings {
		got += strings.Replace(s.name(), "*", s.subsection, 1) + "\n" + s.value + "\x00"
	}
	if want := run(t, dir, "git config -f config -lz"); !ok || got != want {
		t.Errorf("read %q, %v; want %q", got, ok, want)
	}
}
