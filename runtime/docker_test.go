//go:build linux

package runtime

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/docker"
)

// The suite that both backends share covers what commands can do. These tests
// cover what is Docker's alone.

func newDockerFixture(t *testing.T) *fixture {
	return newFixture(t, Config{Kind: Docker, Image: testenv.Docker(t)})
}

func (f *fixture) docker(args ...string) string {
	f.Helper()
	output, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		f.Fatalf("docker %v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (f *fixture) containers() string {
	if f.config.Kind != Docker {
		return ""
	}
	return f.docker("ps", "--all", "--quiet", "--filter=label=towline.folder="+f.config.Folder)
}

func (f *fixture) mountedOnHost() bool {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	f.must(err)
	// A mount point follows a space. The engine's own layers name the directory too, but in their options.
	return strings.Contains(string(mounts), " "+f.config.StateDir)
}

func (f *fixture) expectNoTrace() {
	f.Helper()
	if left := f.containers(); left != "" || f.mountedOnHost() {
		f.Errorf("left behind: containers %q, a mount %v", left, f.mountedOnHost())
	}
}

func TestDockerContainerIsConfinedAndRemoved(t *testing.T) {
	f := newDockerFixture(t)
	settings, odd := t.TempDir(), filepath.Join(t.TempDir(), `a,"b",readonly=false`)
	f.write(settings+"/config.json", `{"proxies":{"default":{"httpProxy":"http://owner:CANARY@proxy.test"}}}`)
	f.write(odd+"/file", "mounted")
	t.Setenv("DOCKER_CONFIG", settings)
	t.Setenv("https_proxy", "http://owner:CANARY@proxy.test")
	f.config.Mounts = []string{odd + ":/data"}
	f.config.StateDir += "/" + strings.Repeat("longer-than-a-socket-address", 5)
	f.start()

	f.expect(f, `echo $FROM_IMAGE; env | grep -ci proxy; cat /data/file; touch /data/new /usr/new 2>&1 | `+
		`grep -c Read-only`, "yes\n0\nmounted2\n")
	f.expect(f, `grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\t'; echo made >made`,
		"CapBnd:0000000000000000\nNoNewPrivs:1\nSeccomp:2\n")
	f.expect(f, "id -u", fmt.Sprintln(os.Geteuid()))
	info, err := os.Stat(f.backing + "/made")
	f.must(err)
	if uid := info.Sys().(*syscall.Stat_t).Uid; int(uid) != os.Geteuid() {
		t.Errorf("the file belongs to %d", uid)
	}
	if f.containers() == "" || f.mountedOnHost() {
		t.Errorf("while it runs: containers %q, a mount on the host %v", f.containers(), f.mountedOnHost())
	}

	f.docker("kill", f.containers())
	testenv.Eventually(t, "a new container answers", func() bool { return f.run("cat made").stdout == "made\n" })
	f.must(f.Close())
	f.expectNoTrace()
}

func TestDockerKilledWhileStarting(t *testing.T) {
	f := newDockerFixture(t)
	f.killDaemon("starting")
	if !f.mountedOnHost() {
		t.Fatal("there is no dead mount to clear")
	}
	// An engine that crashed would leave the container too.
	f.docker("create", "--name="+docker.ContainerName(f.config.StateDir), "--label=towline.folder="+f.config.Folder,
		"--network=none", f.config.Image)
	f.start().expect(f, "echo again >file; cat file", "again\n")
	f.must(f.Close())
	f.expectNoTrace()
}

func TestDockerStartThatFailsLeavesNothing(t *testing.T) {
	f := newDockerFixture(t)
	for image, want := range map[string]string{"": "needs --image", "absent:1": "docker pull absent:1",
		"--privileged": "check the name"} {
		config := f.config
		config.Image = image
		if _, err := Start(f.ctx(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("image %q: got %v, want %q", image, err, want)
		}
		f.expectNoTrace()
	}

	ctx, cancel := context.WithCancel(f.ctx())
	f.config.ServeMount = func(device int) (func(), error) {
		cancel()
		return loopback(f.backing)(device)
	}
	if _, err := Start(ctx, f.config); err == nil {
		t.Fatal("a cancelled start succeeded")
	}
	f.expectNoTrace()
	for _, finding := range Check(f.ctx(), f.config) {
		if !finding.OK {
			t.Errorf("a working engine has the finding %+v", finding)
		}
	}
}

func TestDockerFindingsNameTheFix(t *testing.T) {
	f := newFixture(t, Config{Kind: Docker, Image: "any", Memory: 1 << 30})
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("DOCKER_HOST", "")
	expectFix := func(want string) {
		t.Helper()
		findings := Check(f.ctx(), f.config)
		for _, finding := range findings {
			if !finding.OK && !finding.Optional && strings.Contains(finding.Fix, want) {
				return
			}
		}
		t.Errorf("no fix with %q in %+v", want, findings)
	}
	expectFix("install Docker")
	expectFix("fuse3")
	for info, want := range map[string]string{
		`{"ServerErrors":["permission denied while trying to connect"]}`: "usermod",
		`{"ServerErrors":["Cannot connect to the Docker daemon"]}`:       "systemctl start docker",
		`{"ServerVersion":"28","OperatingSystem":"Docker Desktop"}`:      "--runtime bwrap",
		`{"ServerVersion":"28","SecurityOptions":["name=rootless"]}`:     "--runtime bwrap",
		`{"ServerVersion":"28","CpuCfsQuota":true,"PidsLimit":true}`:     "cgroup controllers",
		`{"host":{"buildahVersion":"1.28.2"}}`:                           "or install Docker",
		`{"Unheard":"of"}`:                                               "docker context ls",
	} {
		f.write(bin+"/docker", "#!/bin/sh\necho '"+info+"'")
		expectFix(want)
	}
}
