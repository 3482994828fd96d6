//go:build linux

package git

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

func TestInspect(t *testing.T) {
	home := newHome(t)
	dir := newFolder(t, `git init -q ../lib; (cd ../lib; echo > lib.key; git add -A; git commit -qm one)
		git init -q; mkdir src; echo > .env; echo > src/a; git add -A; git submodule -q add ../lib vendor/lib; git commit -qm one
		git worktree add -q trees/in; git worktree add -q ../out
		git remote add origin https://user:made-up@example.com/a.git
		git config --global core.hooksPath .hooks; git config --global include.path "$PWD/dotfiles/git"`)
	report := Inspect(t.Context(), Layout{Folder: dir}, isSecret)
	for _, c := range []struct {
		got  []string
		want string
	}{
		{report.HiddenTracked, ".env vendor/lib/lib.key"},
		{report.Held, ".hooks dotfiles/git vendor/lib/.hooks"},
	} {
		if strings.Join(c.got, " ") != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	warnings := strings.Join(report.Warnings(), "\n")
	if report.OutsideGitDir != "" || !strings.Contains(warnings, `".env"`) || !strings.Contains(warnings, "password or token") || strings.Contains(warnings, "made-up") {
		t.Errorf("outside: %q; warnings: %s", report.OutsideGitDir, warnings)
	}
	run(t, dir, "git config core.hooksPath src/hooks")
	for _, folder := range []string{dir + "/src", dir + "/../out"} {
		if report := Inspect(t.Context(), Layout{Folder: folder}, isSecret); report.OutsideGitDir != dir+"/.git" || len(report.Warnings()) != 1 || !slices.ContainsFunc(report.Held, func(name string) bool { return strings.HasSuffix(name, "hooks") }) {
			t.Errorf("%s: %+v", folder, report)
		}
	}
	if warnings := Inspect(t.Context(), Layout{Folder: home}, isSecret).Warnings(); warnings != nil {
		t.Errorf("a folder with no repository: %q", warnings)
	}
}

func TestHiddenInHistory(t *testing.T) {
	newHome(t)
	for _, format := range []string{"sha1", "sha256"} {
		dir := newFolder(t, "git init -q --object-format="+format)
		if paths, complete := HiddenInHistory(t.Context(), Layout{Folder: dir}, isSecret); len(paths) != 0 || !complete {
			t.Errorf("with no commit: %q, %v", paths, complete)
		}
		run(t, dir, `commit() { git add -A; git commit -qm x; }
			mkdir d; echo 1 > d/.env; echo 1 > same; commit; git rm -q d/.env; commit; git gc -q
			echo 2 > $'un\ndone.key'; commit; git reset -q --hard HEAD~
			echo 3 > stashed.key; git stash -qu
			git checkout -qb side; echo > b; commit; git checkout -q main; git merge -q --no-ff --no-commit side; echo 4 > merged.key; commit
			git rm -q merged.key; commit; echo 5 > staged.key; git add -A; echo 6 > untracked.key
			mkdir bin; printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" > bin/git; chmod +x bin/git
			for key in core.fsmonitor core.pager diff.external; do git config $key "$PWD/bin/git"; done`)
		hostPath := os.Getenv("PATH")
		t.Setenv("PATH", dir+"/bin:"+hostPath)
		paths, complete := HiddenInHistory(t.Context(), Layout{Folder: dir}, isSecret)
		t.Setenv("PATH", hostPath)
		if want := []string{"d/.env", "merged.key", "staged.key", "stashed.key", "un\ndone.key"}; !slices.Equal(paths, want) || !complete {
			t.Errorf("%s: %q, %v; want %q", format, paths, complete, want)
		}
		if _, err := os.Stat(dir + "/ran"); err == nil {
			t.Error("a program in the folder ran")
		}
		if warning := HistoryWarning(paths, complete); !strings.Contains(warning, `"d/.env"`) || strings.Contains(warning, "\n") {
			t.Errorf("warning: %q", warning)
		}
		if paths, _ := HiddenInHistory(t.Context(), Layout{Folder: dir}, func(name string) bool { return isSecret(name) || subpath.Within(name, ".git") }); paths != nil {
			t.Errorf("with .git hidden: %q", paths)
		}
		expired, cancel := context.WithCancel(t.Context())
		cancel()
		if warning := HistoryWarning(HiddenInHistory(expired, Layout{Folder: dir}, isSecret)); !strings.Contains(warning, "did not finish") {
			t.Errorf("out of time: %q", warning)
		}
	}
}

func TestOwner(t *testing.T) {
	home := newHome(t)
	dir := newFolder(t, `git init -q; cd ..
		git config --global user.name $'Zoë "Z" \\ #\n[core]'; git config --global credential.helper made-up
		git config --global "includeIf.gitdir:$PWD/.path" work; git config --global "includeIf.gitdir:/elsewhere/.path" other
		git config -f ~/work user.email work@example.com; git config -f ~/other user.email other@example.com`)
	write(t, home, ".config/git/ignore", "*.swp\n")
	m := mirrorOf(t, dir)
	m.expect("git config user.name; git config user.email; git config safe.directory; git check-ignore a.swp",
		"Zoë \"Z\" \\ #\n[core]\nwork@example.com\n*\na.swp")
	m.lacks("made-up")
	m.lacks("other@example.com")
	if string(m.Ignores) != "*.swp\n" {
		t.Errorf("searches get the ignores %q", m.Ignores)
	}
}

func TestIgnoreAgreesWithGit(t *testing.T) {
	home := newHome(t)
	dir := newFolder(t, `git init -q; mkdir -p {.,a,a/b,build,doc/x,logs}/out
		for d in . a a/b build doc doc/x logs out a/out; do touch $d/{f.o,keep.o,f.txt,top,f.swp,keep.swp,local,'#h','!b','s ',build.c,'{x,y}',x}; done`)
	write(t, home, ".config/git/ignore", "*.swp\n")
	write(t, dir, ".git/info/exclude", "local\n!keep.swp\n")
	write(t, dir, ".gitignore", "\ufeff*.o  \r\n# x\n!keep.o\n/top\nbuild/\n!build/f.txt\ndoc/**/*.txt\nlogs/**\n!logs/top\n\\#h\n\\!b\ns\\ \n{x,y}\n[\n/out/*\n!/out/x")
	write(t, dir, "a/.gitignore", "!f.o\n/f.txt\nb/keep.[n-p]\nout\n!local\n")
	ignore := NewIgnore(os.DirFS(dir), mirrorOf(t, dir).Ignores)
	ignored := strings.Split(run(t, dir, "git ls-files -zoi --exclude-standard"), "\x00")
	for name, content := range snapshot(t, dir) {
		if content != "directory" && !subpath.Within(name, ".git") && ignore.Ignored(name, false) != slices.Contains(ignored, name) {
			t.Errorf("%q: git says ignored is %v", name, slices.Contains(ignored, name))
		}
	}
	run(t, dir, "git init -q inner")
	if ignore.Ignored("inner/f.o", false) || !ignore.Ignored("inner/f.swp", false) {
		t.Error("a nested repository should take the global ignores alone")
	}
}
