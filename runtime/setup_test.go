//go:build linux

package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// testNested puts what must stay hidden inside what is shown: a system directory
// such as /opt, and a --mount.
func testNested(f *fixture) {
	opt, data := toolchain.RealPath(f.TempDir()), toolchain.RealPath(f.TempDir())
	defer func(original []string) { systemDirs = original }(systemDirs)
	systemDirs = append(slices.Clone(systemDirs), opt)
	f.config.Folder, f.config.StateDir = opt+"/state/projects/one", opt+"/state/sandbox"
	f.config.Hide, f.config.Mounts = []string{opt + "/state", opt + "/later"}, []string{data + ":/data"}
	f.Setenv("HOME", data+"/home")
	for _, path := range []string{f.config.Folder + "/.env", opt + "/state/pairing", data + "/home/notes"} {
		f.write(path, "CANARY\n")
	}
	f.write(opt+"/public", "public\n")
	f.write(data+"/public", "public\n")
	f.start()
	f.write(opt+"/later/settings", "CANARY\n")
	f.expect(f.Sandbox, "cat /data/public; touch made; grep -rs CANARY /data /tmp "+shellescape.Quote(opt)+"; true",
		"public\n")
	if f.config.Kind == Bwrap {
		f.expect(f.Sandbox, "cat "+shellescape.Quote(opt+"/public"), "public\n")
	}
}

func testHosted(f *fixture) {
	home, opt := toolchain.RealPath(f.TempDir()), toolchain.RealPath(f.TempDir())
	defer func(original []string) { systemDirs = original }(systemDirs)
	systemDirs = append(slices.Clone(systemDirs), opt)
	f.config.Hosted, f.config.Folder, f.config.Hide = true, opt+"/state/tenant-folder", []string{opt + "/state"}
	f.write(f.config.Folder+"/.env", "CANARY\n")
	f.write(home+"/.nvm/bin/tool", "#!/bin/sh\n")
	f.Setenv("HOME", home)
	f.Setenv("PATH", home+"/.nvm/bin:"+os.Getenv("PATH"))
	f.start()
	f.expect(f.Sandbox, "pwd; command -v tool; grep -rs CANARY /tmp "+shellescape.Quote(opt)+"; true", workspace+"\n")
	seen := f.run("env; cat /proc/self/mountinfo").stdout
	if strings.Contains(seen, "tenant-folder") || strings.Contains(seen, home) || f.Dir() != workspace ||
		f.Notes() != nil {
		f.Errorf("it starts in %s, notes %q, and shows:\n%s", f.Dir(), f.Notes(), seen)
	}
}

func TestSecretsInEtcAreFound(t *testing.T) {
	f := newFixture(t, Config{})
	for _, name := range []string{"public", "key", "private/inner"} {
		f.write(f.backing+"/"+name, "")
	}
	f.must(os.Chmod(f.backing+"/key", 0o640))
	f.must(os.Chmod(f.backing+"/private", 0o700))
	got, want := notPublic(f.backing), []string{f.backing + "/key", f.backing + "/private"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadConfig(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for want, spoil := range map[string]func(*Config){
		"needs a Folder":         func(c *Config) { c.Folder = "" },
		`no runtime "podman"`:    func(c *Config) { c.Kind = "podman" },
		`no network "bridge"`:    func(c *Config) { c.Network = "bridge" },
		"needs --runtime docker": func(c *Config) { c.Image = "debian" },
		"would limit nothing":    func(c *Config) { c.Network, c.AllowHosts = NetworkHost, []string{"example.com"} },
		"share a narrower":       func(c *Config) { c.Folder = "/" },
		"whole home directory":   func(c *Config) { c.Mounts = []string{home} },
		"shared folder":          func(c *Config) { c.Mounts = []string{c.Folder + ":/unguarded"} },
		"absolute path":          func(c *Config) { c.Files = map[string][]byte{"gitconfig": nil} },
		"serve the workspace": func(c *Config) {
			c.ServeMount = func(device int) (func(), error) {
				os.NewFile(uintptr(device), "").Close()
				return nil, os.ErrInvalid
			}
		},
	} {
		config := newFixture(t, Config{}).config
		spoil(&config)
		if _, err := Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHostRestriction(t *testing.T) {
	f := newFixture(t, Config{})
	stubs := t.TempDir()
	const complaint = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
	f.write(stubs+"/bwrap", "#!/bin/sh\necho '"+complaint+"' >&2\nexit 1\n")
	// One that the agent could have written is never a candidate.
	f.write(f.config.Folder+"/bwrap", "#!/bin/sh\necho planted >&2\nexit 1\n")
	for path, words := range map[string][]string{
		stubs:           {complaint, "AppArmor", "--runtime docker"},
		f.config.Folder: {"not on the PATH", "install bubblewrap", "--runtime docker"},
	} {
		t.Setenv("PATH", path)
		_, err := Start(f.ctx(), f.config)
		first := Check(f.ctx(), f.config)[0]
		for _, word := range words {
			if err == nil || !strings.Contains(err.Error(), word) || first.OK ||
				!strings.Contains(first.Detail+first.Fix, word) {
				t.Errorf("want %q in both %v and %+v", word, err, first)
			}
		}
	}
}

func TestCheckPasses(t *testing.T) {
	testenv.Need(t, "bwrap")
	findings := Check(t.Context(), Config{})
	if slices.ContainsFunc(findings, func(f Finding) bool { return !f.OK && !f.Optional }) || len(findings) == 0 {
		t.Errorf("got %+v", findings)
	}
}

func TestFolderBeneathWorkspace(t *testing.T) {
	f := newFixture(t, Config{})
	f.config.Folder = workspace + "/project"
	f.start()
	f.expect(f.Sandbox, "pwd; ls -A", workspace+"\n")
}

func TestGoBuildsWithPrivateCache(t *testing.T) {
	testenv.Need(t, "go")
	f := newFixture(t, Config{})
	home := t.TempDir()
	t.Setenv("HOME", home)
	f.write(f.backing+"/go.mod", "module hello\n")
	// A library, since a program would have to compile Go's runtime first.
	f.write(f.backing+"/hello.go", "package hello\n\nfunc Hello() string { return `hello` }\n")
	f.start()
	f.expect(f.Sandbox, "go build && ls ~/.cache", "go-build\n")
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("the owner's home got %v", made)
	}
}

func TestVirtualEnvironmentsWorkOnBothSides(t *testing.T) {
	testenv.Need(t, "python3")
	f := newFixture(t, Config{})
	f.config.Folder = f.backing
	onHost := func(script string) string {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir = f.config.Folder
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, output)
		}
		return string(output)
	}
	// Installing pip takes many seconds. What breaks it is its launcher, which names
	// the environment's interpreter by an absolute path, so the test writes one alike.
	const create = `python3 -m venv --without-pip %[1]s && chmod +x $(%[1]s/bin/python -c "import sys
open('%[1]s/bin/tool', 'w').write('#!' + sys.executable + '\nimport sys; print(sys.prefix)'); print('%[1]s/bin/tool')")`
	onHost(fmt.Sprintf(create, ".venv"))
	f.start()
	f.expect(f.Sandbox, fmt.Sprintf(create, "inside")+" && .venv/bin/tool", f.config.Folder+"/.venv\n")
	if got := onHost("inside/bin/tool"); got != f.config.Folder+"/inside\n" {
		t.Errorf("the sandbox's environment gave %s", got)
	}
}
