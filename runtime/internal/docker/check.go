//go:build linux

package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// engineInfo is the part of `docker info` that matters here.
type engineInfo struct {
	ServerVersion, OperatingSystem      string
	ServerErrors, SecurityOptions       []string
	MemoryLimit, CPUCfsQuota, PidsLimit bool
	// Host is set only by Podman, whose package podman-docker installs it as docker.
	Host struct{ BuildahVersion string }
}

// Check reports on each thing that the Docker runtime needs. It starts nothing.
func (Backend) Check(ctx context.Context, settings backend.Settings) []backend.Finding {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	owner := clientOwner(settings)
	engine, info := checkEngine(ctx, owner)
	findings := []backend.Finding{engine, checkSharedMount(owner)}
	if engine.OK {
		findings = append(findings, checkImage(ctx, owner, settings.Image), checkEngineLimits(info, settings))
	}
	return findings
}

// explain adds to a failed launch the first thing that is amiss, and its fix.
func explain(ctx context.Context, settings backend.Settings, cause error) error {
	for _, finding := range (Backend{}).Check(ctx, settings) {
		if !finding.OK && !finding.Optional {
			return fmt.Errorf("%s: %s; %s", finding.Name, finding.Detail, finding.Fix)
		}
	}
	return cause
}

func checkEngine(ctx context.Context, owner toolchain.Owner) (backend.Finding, engineInfo) {
	var info engineInfo
	failed := func(detail, fix string) (backend.Finding, engineInfo) {
		return backend.Finding{Name: "Docker engine", Detail: detail, Fix: fix}, info
	}
	const useNative = "use --runtime bwrap, or an engine that runs as root on this machine (see `docker context ls`)"
	if _, err := owner.LookPath("docker"); err != nil {
		return failed("docker is not on the PATH", "install Docker (the package docker.io), or use --runtime bwrap")
	}
	text, err := runOutside(ctx, owner, "docker", "info", "--format={{json .}}")
	parseErr := json.Unmarshal([]byte(text), &info)
	if info.Host.BuildahVersion != "" || err != nil && strings.Contains(err.Error(), "using podman") {
		return failed("this docker is Podman, which Towline does not support", "use --runtime bwrap, or install Docker")
	}
	if parseErr != nil || info.ServerVersion == "" {
		detail := strings.Join(info.ServerErrors, "; ")
		if detail == "" && err == nil {
			return failed("what `docker info` prints is not a Docker engine's answer", useNative)
		}
		if detail == "" {
			detail = fmt.Sprintf("it does not answer (%v)", err)
		}
		if strings.Contains(detail, "permission denied") {
			return failed(detail, "join the group that may use it (`sudo usermod -aG docker $USER`) and log in again")
		}
		return failed(detail, "start it (`sudo systemctl start docker`), or check DOCKER_HOST")
	}
	host := owner.Getenv("DOCKER_HOST")
	switch {
	case host != "" && !strings.HasPrefix(host, "unix://"), strings.Contains(info.OperatingSystem, "Docker Desktop"):
		return failed("it runs on another machine or in a virtual one, and cannot see the workspace's mount", useNative)
	case slices.Contains(info.SecurityOptions, "name=rootless"):
		return failed("it is rootless, so a container cannot run under your own user id", useNative)
	}
	return backend.Finding{Name: "Docker engine", OK: true, Detail: "version " + info.ServerVersion}, info
}

func checkSharedMount(owner toolchain.Owner) backend.Finding {
	const name = "FUSE for Docker"
	path, err := owner.LookPath("fusermount3")
	if err != nil {
		return backend.Finding{Name: name, Detail: "fusermount3 is not on the PATH", Fix: fixFusermount}
	}
	conf, err := os.ReadFile("/etc/fuse.conf")
	// Only fusermount3 may be able to read the file, and a start will then tell.
	allowed := os.Geteuid() == 0 || os.IsPermission(err)
	for line := range strings.Lines(string(conf)) {
		setting, _, _ := strings.Cut(line, "#")
		allowed = allowed || strings.TrimSpace(setting) == "user_allow_other"
	}
	if !allowed {
		return backend.Finding{Name: name, Detail: "user_allow_other is not set", Fix: fixAllowOther}
	}
	return backend.Finding{Name: name, OK: true, Detail: path}
}

func checkImage(ctx context.Context, owner toolchain.Owner, image string) backend.Finding {
	const name = "Docker image"
	if image == "" {
		return backend.Finding{Name: name, Optional: true, Detail: "none is named", Fix: errNoImage.Error()}
	}
	if _, err := runOutside(ctx, owner, "docker", "image", "inspect", "--format={{.Id}}", "--", image); err != nil {
		fix := fmt.Sprintf("check the name, and run `docker pull %s`", image)
		return backend.Finding{Name: name, Detail: err.Error(), Fix: fix}
	}
	return backend.Finding{Name: name, OK: true, Detail: image}
}

func checkEngineLimits(info engineInfo, settings backend.Settings) backend.Finding {
	finding := backend.Finding{Name: "Docker limits", OK: true, Optional: true}
	finding.Detail = "--memory, --cpus and --pids are available"
	var lacking []string
	for _, limit := range []struct {
		option          string
		offered, wanted bool
	}{
		{"--memory", info.MemoryLimit, settings.Limits.Memory != 0},
		{"--cpus", info.CPUCfsQuota, settings.Limits.CPUs != 0},
		{"--pids", info.PidsLimit, settings.Limits.Pids != 0},
	} {
		if !limit.offered {
			lacking = append(lacking, limit.option)
			finding.OK = false
			finding.Optional = finding.Optional && !limit.wanted
			finding.Detail = "the engine cannot enforce " + strings.Join(lacking, " or ")
			finding.Fix = "enable the cgroup controllers that `docker info` warns about"
		}
	}
	return finding
}
