//go:build linux

package git

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mirrored is a mirror on disk, for a real git to read in place of the owner's settings.
type mirrored struct {
	*Mirror
	t           *testing.T
	folder, dir string
}

func mirrorOf(t *testing.T, folder string, missing ...string) mirrored {
	t.Helper()
	r := Mirrorer{Folder: folder, Places: []string{folder}, Dir: t.TempDir(), Missing: map[string]bool{}}
	for _, name := range missing {
		r.Missing[name] = true
	}
	mirror, err := r.Mirror(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range mirror.Files {
		write(t, r.Dir, name, string(file.Content))
	}
	return mirrored{mirror, t, folder, r.Dir}
}

func (m mirrored) expect(script, want string) {
	m.t.Helper()
	got := run(m.t, m.folder, "d="+m.dir+`; unset GIT_CONFIG_NOSYSTEM GIT_CONFIG_COUNT GIT_AUTHOR_NAME
		export HOME=$d GIT_CONFIG_SYSTEM=$d/system GIT_CONFIG_GLOBAL=$d/global
		export GIT_CONFIG_PARAMETERS="'include.path=$d/overrides'"; `+script)
	if got != want {
		m.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (m mirrored) lacks(text string) {
	m.t.Helper()
	for name, file := range m.Files {
		if strings.Contains(string(file.Content), text) {
			m.t.Errorf("%s holds %q:\n%s", name, text, file.Content)
		}
	}
	for _, notice := range m.Notices {
		if strings.Contains(notice.Agent, text) {
			m.t.Errorf("a notice holds %q: %s", text, notice.Agent)
		}
	}
}

// tells checks that a command and its output get a notice with the text, or with "", none.
func (m mirrored) tells(command, output, text string) {
	m.t.Helper()
	told := ""
	for _, notice := range m.Notices {
		if notice.Concerns(command, []byte(output)) {
			told += notice.Agent
		}
	}
	if !strings.Contains(told, text) || text == "" && told != "" {
		m.t.Errorf("%s: told %q, want %q", command, told, text)
	}
}

func TestMirrorAppliesIncludesAsGitDoes(t *testing.T) {
	newHome(t)
	dir := newFolder(t, `git init -q; git init -q a/b/client; git init -qb release/1 rel
		git init -q remote; git -C remote remote add origin https://work.invalid/app
		git init -q local; git -C local config include.path '~/local'; git -C local config user.name Later
		include() { git config --global "includeIf.$1.path" $2; git config -f ~/$2 user.email $2@example.com; }
		git config --global user.name $'Zoë "Z" \\ #\n[core]'
		include "gitdir:$PWD/" top; include gitdir/i:CLIENT/ client; include gitdir:/elsewhere/ other
		include onbranch:release/ release; include 'hasconfig:remote.*.url:https://work.invalid/**' work
		git config -f ~/local user.email local@example.com; git config -f ~/local user.name Earlier`)
	const ask = `for d in . a/b/client rel remote local; do git -C $d config user.name; git -C $d config user.email; done`
	m := mirrorOf(t, dir)
	m.expect(ask, run(t, dir, ask))
	m.expect("git init -q new/client; git -C new/client config user.email", "client@example.com")
	m.lacks("other@example.com")
}

func TestMirrorLeavesOutCredentialsAlone(t *testing.T) {
	newHome(t)
	secret := []string{
		`http.https://git.invalid/.extraHeader 'X-Custom: CANARY'`, `url.https://me:CANARY@git.invalid/.insteadOf w:`,
		`url.https://CANARY@git.invalid/.insteadOf v:`, `github.token canary`, `sendemail.smtpPass canary`,
		`credential.helper '!echo CANARY'`, `unheard.of CANARY-1`, `core.unheard Canary9x`, `unheard.CANARY.on true`,
		`alias.ship '!curl -H "Authorization: Bearer CANARY" x'`, `alias.up '!API_TOKEN=CANARY up'`,
		`alias.post '!curl -u me:CANARY x'`, `alias.hook '!curl x/CANARY1a2b3c4d5e6f7g8h9'`,
		`remote.origin.pushurl https://me:CANARY@git.invalid/`, `filter.crypt.clean 'crypt --password CANARY'`,
		`lfs.url https://me:CANARY@git.invalid/`, `'includeIf.hasconfig:remote.*.url:https://me:CANARY@x/*.path' .gitconfig2`,
	}
	kept := []string{
		`alias.auth 'log --format=%aN -1'`, `author.name 'A. N. OTHER'`, `gitflow.prefix.feature feature/`,
		`delta.syntax-theme Dracula`, `url.https://git.invalid/.insteadOf g:`, `core.autocrlf input`,
		`filter.lfs.process 'git-lfs filter-process'`, `diff.c.xfuncname '^[A-Z]+'`, `http.postBuffer 524288000`,
	}
	dir := newFolder(t, "git config -f ~/.gitconfig2 a.b c; git config --global "+
		strings.Join(slices.Concat(secret, kept), "\ngit config --global "))
	m := mirrorOf(t, dir)
	for _, text := range []string{"CANARY", "Canary", "canary"} {
		m.lacks(text)
	}
	for _, setting := range kept {
		name, _, _ := strings.Cut(setting, " ")
		m.expect("git config "+name, run(t, dir, "git config "+name))
	}
	m.tells("git -C x ship", "", "alias.ship")
	m.tells("git push", "fatal: could not read Username", "credentials")
	m.tells("git status", "", "")
}

func TestMirrorRunsAndFetchesNothingForTheAgent(t *testing.T) {
	home := newHome(t)
	write(t, home, "diary", "CANARY\n")
	write(t, home, "tool.ini", "[tool]\nlogin = canary\n")
	dir := newFolder(t, `git init -q; mkdir bin ../wrapper
		printf '#!/bin/sh\ntouch ~/ran\n' > bin/git; cp bin/git bin/helper; chmod +x bin/*
		printf '#!/bin/sh\nhelper; exec %s "$@"\n' $(command -v git) > ../wrapper/git; chmod +x ../wrapper/git
		ln -s ~/diary ignores; git config --global core.excludesFile $PWD/ignores
		git config core.fsmonitor $PWD/bin/git; git config core.pager $PWD/bin/git
		git config core.attributesFile ~/diary; git config include.path ~/tool.ini`)
	t.Chdir(dir)
	t.Setenv("PATH", "bin:"+dir+"/bin:"+filepath.Dir(dir)+"/wrapper:"+os.Getenv("PATH"))
	m := mirrorOf(t, dir)
	if _, err := os.Stat(home + "/ran"); err == nil {
		t.Error("a program in the folder ran")
	}
	m.lacks("CANARY")
	m.lacks("canary")
	if len(m.Ignores) > 0 || !strings.Contains(string(m.Files[GlobalFile].Content), "owner@example.com") {
		t.Errorf("got the ignores %q and the settings %q", m.Ignores, m.Files[GlobalFile].Content)
	}
}

func TestMirrorCopiesHooksWithoutCredentials(t *testing.T) {
	home := newHome(t)
	write(t, home, "hooks/pre-commit", ". $(dirname $0)/common.sh 4b825dc642cb6eb9a060e54bf8d69288fbee4904")
	write(t, home, "hooks/common.sh", "true")
	write(t, home, "hooks/notes", "CANARY")
	write(t, home, "hooks/post-commit", "SLACK_TOKEN=CANARY notify")
	m := mirrorOf(t, newFolder(t, "git config --global core.hooksPath '~/hooks'"))
	m.expect("ls $(git config core.hooksPath)", "common.sh\npre-commit")
	m.lacks("CANARY")
	m.tells("git commit", "", "post-commit")
}

func TestMirrorLeavesOutMissingPrograms(t *testing.T) {
	newHome(t)
	dir := newFolder(t, `git config --global diff.external 'python3 ~/differ.py'; git config --global core.pager less
		git config --global filter.crypt.clean 'crypt clean'`)
	if needs := mirrorOf(t, dir).Needs; !slices.Equal(needs, []string{"python3", "~/differ.py", "less"}) {
		t.Errorf("it needs %q", needs)
	}
	m := mirrorOf(t, dir, "~/differ.py")
	m.expect("git config diff.external || git config core.pager; git config filter.crypt.clean", "less\ncrypt clean")
	m.tells("git diff", "", "differ.py")
	m.tells("make", "crypt clean: 1: crypt: not found", `filter "crypt"`)
	m.tells("git add .", "", "")
}

func TestMirrorTurnsSigningOff(t *testing.T) {
	for script, told := range map[string]string{
		"git config --global commit.gpgSign true":                                  "unsigned",
		"git config commit.gpgSign true":                                           "unsigned",
		"git config --global commit.gpgSign true; git config commit.gpgSign false": "",
	} {
		newHome(t)
		m := mirrorOf(t, newFolder(t, "git init -q; git config --global alias.ci commit; "+script))
		m.expect("git commit -q --allow-empty -m one; git log --format=%G?", "N")
		m.tells("git ci -q", "", told)
		m.tells("make release", "[main (root-commit) 1234abc] one", told)
		m.tells("git log --grep commit", "", "")
	}
}

func TestMirrorTakesTheEnvironment(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q; git config user.name Local; git config core.abbrev 8")
	for name, value := range map[string]string{
		"GIT_AUTHOR_NAME": "Author", "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.abbrev", "GIT_CONFIG_VALUE_0": "9",
	} {
		t.Setenv(name, value)
	}
	mirrorOf(t, dir).expect("git commit -q --allow-empty -m one; git log --format='%an %cn'; git config core.abbrev",
		"Author Local\n9")
}

func TestMirrorKnowsWhenItIsOutdated(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q; git config --global include.path later; mkdir -p ~/.config/git")
	for _, change := range []string{
		"git config -f ~/later a.b c", "echo x > ~/.config/git/attributes", "git config commit.gpgSign true",
	} {
		m := mirrorOf(t, dir)
		before := m.Outdated()
		run(t, dir, change)
		if before || !m.Outdated() {
			t.Errorf("%s: outdated before is %v, and after %v", change, before, m.Outdated())
		}
	}
}

func TestMirrorTellsOfBorrowedObjects(t *testing.T) {
	home := newHome(t)
	dir := newFolder(t, "git init -q ~/base; git clone -q --shared ~/base .")
	mirrorOf(t, dir).tells("git log", "", "")
	mirrorOf(t, dir, home+"/base/.git/objects").tells("git log", "", "--mount "+home+"/base/.git/objects")
}

func TestIgnoresAboveTheFolderAgreeWithGit(t *testing.T) {
	newHome(t)
	top := newFolder(t, `git init -q; mkdir -p apps/web/{src,dist,gen,src/gen,inner,out} skipped/in
		for d in apps/web{,/src,/dist,/gen,/src/gen,/inner}; do touch $d/{a.js,a.log,keep.log,local,top}; done
		echo local > .git/info/exclude; printf '!keep.log\nweb/top\n' > apps/.gitignore
		printf '%s\n' dist/ '*.log' /top 'apps/*/gen' /apps/CANARY/x /skipped > .gitignore
		echo '!/a.log' > apps/web/.gitignore`)
	dir := top + "/apps/web"
	m := mirrorOf(t, dir)
	ignore := NewIgnore(os.DirFS(dir), m.Ignores)
	ignored := strings.Split(run(t, dir, "git ls-files -zoi --exclude-standard"), "\x00")
	for name, content := range snapshot(t, dir) {
		if content != "directory" && ignore.Ignored(name, false) != slices.Contains(ignored, name) {
			t.Errorf("%q: git says ignored is %v", name, slices.Contains(ignored, name))
		}
	}
	run(t, dir, "git init -q inner")
	if NewIgnore(os.DirFS(dir), m.Ignores).Ignored("inner/a.log", false) {
		t.Error("the ignores from above reach into a nested repository")
	}
	m.lacks("CANARY")
	m.tells("git status", "fatal: not a git repository", "towline up "+top+" --write apps/web")
	if apart := mirrorOf(t, top+"/skipped/in"); len(apart.Ignores) > 0 || len(apart.Notices) > 0 {
		t.Errorf("a folder that the repository ignores gets %q and %v", apart.Ignores, apart.Notices)
	}
}

func TestLinkedWorktreeHonoursItsRepositorysExcludes(t *testing.T) {
	newHome(t)
	dir := newFolder(t, `git init -q; git commit -q --allow-empty -m one; git worktree add -q linked
		echo local > .git/info/exclude`) + "/linked"
	if !NewIgnore(os.DirFS(dir), mirrorOf(t, dir).Ignores).Ignored("local", false) {
		t.Error("the excluded file is not ignored")
	}
}

func TestUpdateConfigKeepsWhatWasAdded(t *testing.T) {
	got := UpdateConfig([]byte("[user]\nemail = old\nname = Agent\n"), []byte("[user]\nemail = old\n"),
		[]byte("[user]\nemail = new\n"))
	if want := "[user]\nemail = new\n[user]\n\tname = Agent\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
