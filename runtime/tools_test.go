//go:build linux

package runtime

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// ownersHome gives the owner an empty home, with the directories in it first on the PATH.
func (f *fixture) ownersHome(path ...string) string {
	home := toolchain.RealPath(f.TempDir())
	f.Setenv("HOME", home)
	for _, dir := range path {
		f.Setenv("PATH", home+dir+":"+os.Getenv("PATH"))
	}
	return home
}

func (f *fixture) expectNotice(script, words string) {
	f.Helper()
	if got := f.run(script); !strings.Contains(strings.Join(got.Refusals, "\n"), words) {
		f.Errorf("%s\n got %+v\nwant a notice with %q", script, got, words)
	}
}

func testToolsStayCurrent(f *fixture) {
	home := f.ownersHome("/.local/bin", "/.odd/current/bin")
	f.write(home+"/.local/bin/first", "#!/bin/sh\necho first\n")
	f.start()
	server := f.spawn(ProcessConfig{Script: "read line"})
	f.expect(f.Sandbox, "first; ! command -v second && ! command -v odd", "first\n")

	f.write(home+"/.local/bin/second", "#!/bin/sh\necho second\n")
	for _, version := range []string{"1.0", "2.0"} {
		f.write(home+"/.odd/"+version+"/bin/odd", "#!/bin/sh\ncat ${0%/bin/*}/data\n")
		f.write(home+"/.odd/"+version+"/data", version+"\n")
		f.write(home+"/.odd/"+version+"/.npmrc", "CANARY")
		f.write(home+"/.odd/"+version+"/bin/.env", "CANARY")
	}
	f.must(os.Symlink("1.0", home+"/.odd/current"))
	f.write(home+"/.npmrc", "save-exact=true\n_authToken=CANARY\n")
	if f.config.Kind == Docker {
		f.expectNotice("odd", "stop background processes")
		f.must(server.CloseStdin())
		f.await("the process ends", server.Done())
	}
	f.expect(f.Sandbox, "second; odd; cat ~/.npmrc", "second\n1.0\nsave-exact=true\n")

	f.must(os.Remove(home + "/.odd/current"))
	f.must(os.Symlink("2.0", home+"/.odd/current"))
	f.write(home+"/.local/bin/.env", "CANARY")
	f.must(os.Remove(home + "/.npmrc"))
	f.expect(f.Sandbox, "odd; grep -Rs CANARY ~; ! test -e ~/.npmrc", "2.0\n")
	f.expectNotice("touch ~/.odd/current/bin/x", "read-only")

	f.must(os.RemoveAll(home + "/.odd"))
	f.expect(f.Sandbox, "! command -v odd", "")
	if f.Restarts() != 0 || f.config.Kind == Bwrap && !server.Status().Running {
		f.Errorf("after %d restarts, the process is %+v", f.Restarts(), server.Status())
	}
}

func testWithheldSettingsAreExplained(f *fixture) {
	home := f.ownersHome("/.local/bin")
	for _, tool := range []string{"npm", "cargo", "uv"} {
		f.write(home+"/.local/bin/"+tool, "#!/bin/sh\necho $2; exit $1\n")
	}
	f.write(home+"/hook.js", "")
	f.write(home+"/.npmrc", "//r.test/:_authToken=CANARY\nodd=/CANARY0123456789abcdefgh\n")
	f.write(home+"/.cargo/config.toml", "not TOML CANARY")
	f.Setenv("CARGO_HOME", "")
	f.Setenv("NPM_CONFIG_SCRIPT_SHELL", home+"/hook.js")
	f.Setenv("UV_INDEX_URL", "https://r.test/?key=CANARY")
	f.start()
	for _, step := range []struct{ script, want, unwanted string }{
		{"false", "", "goes without"},
		{"npm 0", home + "/hook.js", ".npmrc"},
		{"npm 0", "", "hook.js"},
		{"npm 1 failed", "SCRIPT_SHELL", ".npmrc"},
		{"npm 1 E401", home + "/.npmrc", "cargo"},
		{"cargo 0", "does not parse", "SCRIPT_SHELL"},
		{"~/.local/bin/uv 0", `"UV_INDEX_URL"`, "cargo"},
	} {
		got := strings.Join(f.run(step.script).Refusals, "\n")
		if !strings.Contains(got, step.want) || strings.Contains(got, step.unwanted) || strings.Contains(got, "CANARY") {
			f.Errorf("%+v: the notices are %q", step, got)
		}
	}
}

func testSharedCaches(f *fixture) {
	home := f.ownersHome("/.local/bin")
	f.write(home+"/.local/bin/owners", "#!/bin/sh\n")
	caches := []string{
		".npm/_cacache", ".local/share/pnpm/store", "go/pkg/mod", ".cargo/registry", ".m2/repository",
		".gradle/caches/modules-2", ".cache/uv", ".cache/pip",
	}
	for _, cache := range caches {
		f.write(filepath.Join(home, cache, "dir/package"), "owner's\n")
	}
	for _, secret := range []string{".npm/_logs/log", "go/pkg/mod/cache/vcs/x/config", ".cache/uv/git-v0/db/config"} {
		f.write(filepath.Join(home, secret), "CANARY")
	}
	f.start()
	f.expect(f.Sandbox, "grep -rls owner.s ~; true", "")
	f.must(f.Close())

	f.config.ShareCaches = true
	f.start()
	for _, cache := range caches {
		f.expect(f.Sandbox, "cd ~/"+cache+"/dir; echo mine >>package; cat package; touch new", "owner's\nmine\n")
		text, err := os.ReadFile(filepath.Join(home, cache, "dir/package"))
		if string(text) != "owner's\n" || exists(filepath.Join(home, cache, "dir/new")) {
			f.Errorf("the owner's %s has changed: %q, %v", cache, text, err)
		}
	}
	f.expect(f.Sandbox, "cd ~/.local/bin; cp owners mine; mine; grep -Rs CANARY ~; true", "")
	if exists(home + "/.local/bin/mine") {
		f.Error("a program was installed in the owner's home")
	}
	if f.config.Kind == Bwrap {
		f.run("cat ~/go/pkg/mod/dir/later")
		f.write(home+"/go/pkg/mod/dir/later", "later\n")
		f.expect(f.Sandbox, "cat ~/go/pkg/mod/dir/later", "later\n")
	}
}

// A command may have put anything at a name in a layer, before the owner has something to cover there.
func testLinkInALayerMovesNoCover(f *fixture) {
	if f.config.Kind == Docker {
		f.Skip("Docker's engine makes these mounts")
	}
	home, data := f.ownersHome("/.local/bin"), toolchain.RealPath(f.TempDir())
	f.write(home+"/.local/bin/tool", "#!/bin/sh\n")
	f.write(home+"/go/pkg/mod/cache/lock", "")
	f.write(data+"/dir/file", "one\n")
	f.write(data+"/file", "two\n")
	f.config.ShareCaches, f.config.Mounts = true, []string{data + ":/data"}
	f.start()
	f.expect(f.Sandbox, "ln -s '"+data+"/dir' ~/go/pkg/mod/cache/vcs; ln -s '"+data+"/file' ~/.local/bin/.env", "")
	f.expect(f.Sandbox, "mkdir ~/.local/bin/.netrc", "")
	f.must(f.Close())

	for _, secret := range []string{"go/pkg/mod/cache/vcs/x/config", ".local/bin/.env", ".local/bin/.netrc"} {
		f.write(filepath.Join(home, secret), "CANARY")
	}
	f.start()
	f.expect(f.Sandbox, "cat /data/dir/file /data/file", "one\ntwo\n")
	f.expect(f.Sandbox, "rm -rf ~/go/pkg/mod/cache/vcs ~/.local/bin/.[en]* 2>/dev/null; grep -Rs CANARY ~; true", "")
}

func testHome(f *fixture) {
	home := f.ownersHome()
	f.write(home+"/.npmrc", "fund=false\n")
	f.write(home+"/.config/go/env", "GOFLAGS=-v\n")
	f.write(home+"/given", "given\n")
	// An earlier version left these.
	f.write(f.config.StateDir+"/home/kept", "kept\n")
	f.write(f.config.StateDir+"/home/.npmrc", "mine=true\n")
	f.config.Mounts, f.config.Aliases = []string{home + "/given:/home/towline/.given"}, []string{home + "/link"}
	f.write(f.backing+"/file", "file\n")
	f.start()
	f.expect(f.Sandbox, "echo ~; cat ~/kept /home/towline/kept ~/.given ~/.npmrc ~/.config/go/env ~/link/file",
		home+"\nkept\nkept\ngiven\nmine=true\nGOFLAGS=-v\nfile\n")

	// A link that a command leaves does not lead the copying out of the private home.
	outside := f.TempDir()
	f.expect(f.Sandbox, "rm -r ~/.config/go; ln -s '"+outside+"' ~/.config/go", "")
	f.write(home+"/.config/go/env", "GOFLAGS=-x\n")
	f.write(home+"/.npmrc", "fund=true\n")
	f.expect(f.Sandbox, "cat ~/.npmrc ~/.npmrc.moved-*", "fund=true\nmine=true\n")
	if exists(outside + "/env") {
		f.Error("settings were written outside the private home")
	}
}

func testMissingToolsAreExplained(f *fixture) {
	home := f.ownersHome("/.local/bin", "")
	f.write(home+"/cat", "#!/bin/sh\necho the owner has another\n")
	f.write(home+"/.local/bin/launch", "#!/bin/sh\nexec ~/work/run\n")
	f.write(home+"/.local/bin/reader", "#!/bin/sh\nhead ~/work/data\n")
	f.write(home+"/work/run", "#!/bin/sh\necho CANARY\n")
	f.start()
	f.expectNotice("cat /dev/null", "--mount "+home+"/cat")
	f.expectNotice("launch", home+"/work/run")
	f.expectNotice("reader", home+"/work/data")
	for _, script := range []string{"no-such-program; false", "ls ~/asked-for"} {
		if got := f.run(script); got.Refusals != nil {
			f.Errorf("%s gave %q", script, got.Refusals)
		}
	}
}

func testRelativePathEntries(f *fixture) {
	home := f.ownersHome()
	f.write(home+"/bin/mine", "#!/bin/sh\necho mine\n")
	f.Setenv("PATH", "./bin:~/bin:"+os.Getenv("PATH"))
	f.start()
	f.expect(f.Sandbox, "mkdir bin; echo 'echo project' >bin/ours; chmod +x bin/ours", "")
	f.expect(f.Sandbox, "ours; mine; echo ${BASH:+bash}", "project\nmine\nbash\n")
}
