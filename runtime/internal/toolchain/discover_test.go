//go:build linux

package toolchain

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

var system = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"}

// newHome makes a home that holds the shared folder ~/project and the state
// directory. In files, "-> target" is a link and "#!" starts a program; ~ is the home.
func newHome(t *testing.T, path string, files map[string]string) (Owner, string) {
	t.Helper()
	home := RealPath(t.TempDir())
	expand := strings.NewReplacer("~", home).Replace
	check(t, os.Mkdir(home+"/project", 0o755))
	create(t, home, files)
	return Owner{
		Environ: []string{"HOME=" + home, "PATH=" + expand(path) + ":/usr/bin:/bin", "TOKEN=CANARY"},
		Folder:  home + "/project", Private: []string{home + "/.local/state/towline"},
	}, home
}

func create(t *testing.T, home string, files map[string]string) {
	t.Helper()
	expand := strings.NewReplacer("~", home).Replace
	for name, content := range files {
		file, mode := filepath.Join(home, name), os.FileMode(0o644)
		check(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			check(t, os.Symlink(expand(target), file))
			continue
		}
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		check(t, os.WriteFile(file, []byte(expand(content)), mode))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func discover(t *testing.T, owner Owner) Plan {
	t.Helper()
	plan, err := owner.Discover(Layout{System: system, Home: "/private", Scratch: t.TempDir()})
	check(t, err)
	return plan
}

// inside runs a script in a real sandbox that shows the system and the plan.
func inside(t *testing.T, plan Plan, script string) string {
	t.Helper()
	testenv.Need(t, "bwrap")
	args := []string{"--unshare-all", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/private",
		"--chdir", "/private"}
	for _, dir := range system {
		args = append(args, "--ro-bind-try", dir, dir)
	}
	scratch := t.TempDir()
	for target, text := range plan.Settings {
		if len(text) == 0 {
			continue
		}
		source := filepath.Join(scratch, url.PathEscape(target))
		check(t, os.WriteFile(source, text, 0o600))
		args = append(args, "--bind", source, target)
	}
	for _, mount := range plan.Mounts {
		if mount.Writable {
			t.Errorf("%s is writable", mount.Target)
		}
		args = append(args, "--ro-bind", mount.Source, mount.Target)
	}
	cmd := exec.Command("bwrap", append(args, "--remount-ro", "/", "/bin/bash", "-ec", script)...)
	cmd.Env = append([]string{"HOME=/private"}, plan.Env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s\nplan: %+v", script, err, output, plan)
	}
	return strings.TrimSpace(string(output))
}

func TestToolsWorkAndSecretsStayOut(t *testing.T) {
	const node, reads = ".nvm/versions/node/v20", "#!/bin/sh\ncat "
	files := map[string]string{
		node + "/bin/npm":                       "-> ../lib/node_modules/npm/cli",
		node + "/lib/node_modules/npm/cli":      "#!/bin/sh\necho npm",
		".pyenv/shims/python":                   reads + "$PYENV_ROOT/versions/3.12/lib/name",
		".pyenv/versions/3.12/lib/name":         "pyenv\n",
		".cargo/bin/rustup":                     reads + "$RUSTUP_HOME/toolchains/stable/name",
		".cargo/bin/cargo":                      "-> rustup",
		".rustup/toolchains/stable/name":        "cargo\n",
		".local/bin/black":                      "-> ~/.local/share/pipx/black/bin/black",
		".local/share/pipx/black/bin/black":     reads + "~/uv/python/lib/python3.13/os.py",
		".local/share/pipx/black/pyvenv.cfg":    "home = ~/uv/python/bin\n",
		"uv/python":                             "-> python-3.13.1",
		"uv/python-3.13.1/bin/python3":          "#!/bin/sh",
		"uv/python-3.13.1/lib/python3.13/os.py": "pipx\n",
		".local/bin/single":                     "-> ../../Downloads/single",
		".local/bin/user":                       reads + "$PYTHONUSERBASE/lib/python3.12/name",
		".local/lib/python3.12/name":            "user\n",
		"Downloads/single":                      "#!/bin/sh\necho single",
		"scripts/loose":                         "#!/bin/sh\necho loose",
		"work/bin/other":                        "#!/bin/sh\necho other",
		"sdk/current":                           "-> 21",
		"sdk/21/bin/java":                       reads + "~/sdk/current/lib/modules",
		"sdk/21/lib/modules":                    "java\n",
		"sdk/21/release":                        "",
		".local/bin/key":                        "-> ~/.ssh/id_rsa",
		"at-home":                               "#!/bin/sh\necho CANARY",
	}
	for _, secret := range []string{
		".ssh/id_rsa", ".ssh/bin/tool", ".netrc", ".cargo/credentials", ".cargo/credentials.toml",
		".cargo/config.toml", node + "/etc/npmrc", ".pyenv/versions/3.12/pip.conf",
		".pyenv/versions/3.12/etc/npmrc", ".pyenv/.git/config",
		".local/share/keyrings/login", ".local/share/app/data", ".local/state/towline/pairing", ".local/bin/.env",
		".local/bin/.git/config",
		".local/share/pipx/black/pip.conf", "Downloads/taxes", "scripts/notes", "scripts/deep/notes",
		"work/lib/source", "project/.env",
	} {
		files[secret] = "CANARY"
	}
	// These two are copied in, less their credentials.
	files[".npmrc"] = "//registry.test/:_authToken=CANARY\n"
	files[".config/pip/pip.conf"] = "[global]\nindex-url = https://me:CANARY@registry.test/simple\n"
	owner, home := newHome(t, "~:~/..:.:bin::~/"+node+"/bin:~/.pyenv/shims:~/.cargo/bin/:~/.cargo:~/.local/bin:"+
		"~/.local:"+
		"~/scripts:~/work/bin:~/sdk/current/bin:~/.ssh:~/.ssh/bin:~/.local/state/towline:~/missing/bin", files)
	plan := discover(t, owner)
	got := inside(t, plan, "npm; python; cargo; black; user; single; loose; other; java")
	if want := "npm\npyenv\ncargo\npipx\nuser\nsingle\nloose\nother\njava"; got != want {
		t.Errorf("the tools printed %q, want %q", got, want)
	}
	leaks := inside(t, plan, "env | grep CANARY || true; grep -Rls CANARY "+filepath.Dir(home)+" || true")
	if leaks != "" {
		t.Errorf("the sandbox sees:\n%s", leaks)
	}
	for dir := range strings.SplitSeq(inside(t, plan, "echo $PATH"), ":") {
		if dir == "" || filepath.IsAbs(dir) && subpath.Within(home, dir) {
			t.Errorf("the PATH inside holds %q", dir)
		}
	}
}

func TestManyVersionsAreMountedWholeAndCovered(t *testing.T) {
	files := map[string]string{
		".pyenv/shims/python": "#!/bin/sh", ".pyenv/versions/0/etc/npmrc": "CANARY",
		".pyenv/versions/0/envs/web/pip.conf": "CANARY",
	}
	for i := range maxStandInMounts + 1 {
		files[fmt.Sprintf(".pyenv/versions/%d/bin/python", i)] = "#!/bin/sh\necho works"
	}
	owner, _ := newHome(t, "~/.pyenv/shims", files)
	plan := discover(t, owner)
	if len(plan.Mounts) != 4 {
		t.Errorf("got %d mounts, want shims, versions and two covers", len(plan.Mounts))
	}
	if got := inside(t, plan, "cd $PYENV_ROOT; versions/0/bin/python; grep -Rls CANARY . || true"); got != "works" {
		t.Errorf("got %q", got)
	}
}

func TestTheFolderCannotChooseMounts(t *testing.T) {
	owner, home := newHome(t, "~/project/bin:~/bin:~/tools/bin", map[string]string{
		"private/bin/tool":           "#!/bin/sh",
		"private/lib/data":           "",
		"project/bin":                "-> ~/private/bin",
		"bin":                        "-> project/bin",
		"project/tool":               "-> ~/private/bin/tool",
		"tools/bin/tool":             "-> ~/project/tool",
		"project/.venv/pyvenv.cfg":   "home = ~/private/bin",
		"project/venv/pyvenv.cfg":    "home = ~/.local/bin",
		".local/bin/python3":         "#!/bin/sh",
		".local/lib/python3.9/os.py": "",
		"project/env/keep":           "",
	})
	check(t, syscall.Mkfifo(home+"/project/env/pyvenv.cfg", 0o644))
	plan := discover(t, owner)
	if want := []Mount{{Source: home + "/tools/bin", Target: home + "/tools/bin"}}; !slices.Equal(plan.Mounts, want) {
		t.Errorf("mounts are %+v, want %+v", plan.Mounts, want)
	}
	if !strings.HasPrefix(plan.Env[0], "PATH="+home+"/project/bin:") {
		t.Errorf("the folder's own bin is not first in %s", plan.Env[0])
	}

	owner.Folder = home
	if mounts := discover(t, owner).Mounts; mounts != nil {
		t.Errorf("with the home itself shared, mounts are %+v", mounts)
	}
}

func TestAVirtualEnvironmentBringsItsInterpreter(t *testing.T) {
	owner, home := newHome(t, "", map[string]string{
		"project/.venv/pyvenv.cfg":    "\ufeffhome = ~/python/bin\r\nversion = 3.13\r\n",
		"python/bin/python3":          "#!/bin/sh\nls ~/python",
		"python/lib/python3.13/os.py": "",
		"python/pip.conf":             "CANARY",
	})
	if got := inside(t, discover(t, owner), home+"/python/bin/python3"); got != "bin\nlib" {
		t.Errorf("the installation shows %q", got)
	}
}

func TestAnImageIsNotToldOfTheHostsSystem(t *testing.T) {
	owner, _ := newHome(t, "", nil)
	owner.Environ = append(owner.Environ, "JAVA_HOME=/usr/lib/jvm/17")
	for _, image := range []bool{false, true} {
		plan, err := owner.Discover(Layout{System: system, Image: image, Scratch: t.TempDir()})
		check(t, err)
		if slices.Contains(plan.Env, "JAVA_HOME=/usr/lib/jvm/17") == image {
			t.Errorf("with image %v, the environment is %v", image, plan.Env)
		}
	}
}

// The toolchains of the machine that runs the test, whichever they are.
func TestRealToolchainsBuild(t *testing.T) {
	plan := discover(t, Owner{Environ: os.Environ(), Folder: t.TempDir()})
	for program, script := range map[string]string{
		"go": `echo 'package p' >p.go; go mod init p 2>/dev/null; go build; ` +
			`test -d /private/.cache/go-build; echo built`,
		"python3": `python3 -c 'import json; print("built")'`,
		"cargo":   `cargo new -q --vcs none --lib c; cd c; cargo check -q --offline; echo built`,
		"npm":     `npm init -y >/dev/null; test "$(npm config get cache)" = /private/.npm; echo built`,
	} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skipf("this machine has no %s", program)
			}
			if got := inside(t, plan, script); !strings.HasSuffix(got, "built") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestCommandTakesNothingFromTheFolder(t *testing.T) {
	const planted = "#!/bin/sh\necho planted"
	owner, home := newHome(t, ".:~/project/bin:~/linked:~/mixed:~/bin", map[string]string{
		"project/tool": planted, "project/bin/tool": planted, "linked": "-> project/bin",
		"mixed/tool": "-> ../project/tool", "mixed/node": "-> ../project/tool",
		"bin/tool": "#!/bin/sh\necho $PWD $PATH $TOKEN $NODE_OPTIONS $PYTHONPATH",
	})
	owner.Environ = append(owner.Environ, "NODE_OPTIONS=--require="+home+"/project/x.js",
		"PYTHONPATH=/usr/lib:"+home+"/linked")
	t.Chdir(owner.Folder)
	cmd, err := owner.Command(context.Background(), "tool")
	check(t, err)
	output, err := cmd.Output()
	if want := "/ " + home + "/bin:/usr/bin:/bin CANARY\n"; err != nil || string(output) != want {
		t.Errorf("got %q, %v; want %q", output, err, want)
	}
}

func BenchmarkDiscover(b *testing.B) {
	owner, layout := Owner{Environ: os.Environ(), Folder: b.TempDir()}, Layout{System: system, Scratch: b.TempDir()}
	for b.Loop() {
		if _, err := owner.Discover(layout); err != nil {
			b.Fatal(err)
		}
	}
}
