//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const module = "github.com/towline-dev/towline"

// publish puts the working tree in a git repository, and makes the machine's go
// fetch the module from there into a module cache of its own.
func (m *machine) publish() {
	testenv.Need(m.t, "git", "tar")
	repository := m.t.TempDir()
	m.run("bash", "-euc", `git -C "$1" ls-files -zco --exclude-standard | tar -C "$1" --null --ignore-failed-read -T - -c | tar -C "$2" -x
		cd "$2"; git init -qb main; git add .; git -c user.name=test -c user.email=test@example.com commit -qm release; git tag v0.0.1`, "-", checkout, repository)
	goEnv := strings.Fields(m.run("go", "env", "GOMODCACHE", "GOPROXY"))
	m.env = append(m.env,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPRIVATE="+module, "GONOSUMDB=*", "GOMODCACHE="+m.t.TempDir(), "GOPROXY=file://"+goEnv[0]+"/cache/download,"+goEnv[1],
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0")
}

func TestGoInstallAndImportFromAnotherModule(t *testing.T) {
	m := newMachine(t)
	m.publish()
	installed, other := t.TempDir(), t.TempDir()
	m.env = append(m.env, "GOBIN="+installed)
	m.run("go", "install", module+"/cmd/towline@v0.0.1")
	m.towline = filepath.Join(installed, "towline")
	contains(t, m.run(m.towline, "--version"), "v0.0.1")

	source, err := os.ReadFile(filepath.Join(checkout, "cmd/towline/internal/demo/scripted-agent/main.go"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(other, "main.go"), source, 0o644))
	m.run("go", "-C", other, "mod", "init", "example.com/agent")
	m.run("go", "-C", other, "get", module+"/agentlink@v0.0.1")
	m.run("go", "-C", other, "build", "-o", "agent")
	m.agent = filepath.Join(other, "agent")
	m.mainJob()

	for _, heavy := range []string{"go-fuse", "creack/pty", module + "/runtime", module + "/fsguard"} {
		if strings.Contains(m.run("go", "-C", other, "list", "-deps"), heavy) {
			t.Errorf("agentlink pulls in %s", heavy)
		}
	}
}

func TestReleaseArchive(t *testing.T) {
	testenv.Need(t, "make", "tar")
	m, dist := newMachine(t), t.TempDir()
	m.run("make", "-C", checkout, "dist", "DIST="+dist, "VERSION=v0.0.1", "PLATFORMS=linux/"+runtime.GOARCH)
	name := "towline-v0.0.1-linux-" + runtime.GOARCH
	m.run("sh", "-c", `cd "$0" && sha256sum -c SHA256SUMS && tar xzf "$1.tar.gz" && test -s "$1/LICENSE"`, dist, name)
	m.towline = filepath.Join(dist, name, "towline")
	contains(t, m.run(m.towline, "--version"), "v0.0.1")
	m.mainJob()
}
