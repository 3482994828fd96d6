//go:build linux

package runtime

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// engineInfo is the part of `docker info` that matters here.
type engineInfo struct {
	ServerVersion, OperatingSystem      string
	ServerErrors, SecurityOptions       []string
	MemoryLimit, CPUCfsQuota, PidsLimit bool
}

// checkDocker reports on each thing that the Docker runtime needs. It starts nothing.
func checkDocker(ctx context.Context, cfg Config) []Finding {
	ctx, cancel := context.WithTimeout(ctx, dockerGrace)
	defer cancel()
	owner := dockerOwner(cfg)
	engine, info := checkEngine(ctx, owner)
	findings := []Finding{engine, checkSharedMount(owner)}
	if engine.OK {
		findings = append(findings, checkImage(ctx, owner, cfg.Image), checkEngineLimits(info, cfg))
	}
	return findings
}

// explainDocker adds to a failed launch the first thing that is amiss, and its fix.
func explainDocker(ctx context.Context, cfg Config, cause error) error {
	for _, finding := range checkDocker(ctx, cfg) {
		if !finding.OK && !finding.Optional {
			return fmt.Errorf("%s: %s; %s", finding.Name, finding.Detail, finding.Fix)
		}
	}
	return cause
}

func checkEngine(ctx context.Context, owner toolchain.Owner) (Finding, engineInfo) {
	var info engineInfo
	failed := func(detail, fix string) (Finding, engineInfo) {
		return Finding{Name: "Docker engine", Detail: detail, Fix: fix}, info
	}
	const useNative = "use --runtime bwrap, or an engine that runs as root on this machine (see `docker context ls`)"
	if _, err := owner.LookPath("docker"); err != nil {
		return failed("docker is not on the PATH", "install Docker (the package docker.io), or use --runtime bwrap")
	}
	text, err := runOutside(ctx, owner, "docker", "info", "--format={{json .}}")
	if json.Unmarshal([]byte(text), &info) != nil || info.ServerVersion == "" {
		detail := strings.Join(info.ServerErrors, "; ")
		if detail == "" {
			detail = fmt.Sprintf("it does not answer (%v)", err)
		}
		if strings.Contains(detail, "permission denied") {
			return failed(detail, "join the group that may use it (`sudo usermod -aG docker $USER`) and log in again")
		}
		return failed(detail, "start it (`sudo systemctl start docker`), or check DOCKER_HOST")
	}
	switch host := owner.Getenv("DOCKER_HOST"); {
	case host != "" && !strings.HasPrefix(host, "unix://"), strings.Contains(info.OperatingSystem, "Docker Desktop"):
		return failed("it runs on another machine or in a virtual one, and cannot see the workspace's mount", useNative)
	case slices.Contains(info.SecurityOptions, "name=rootless"):
		return failed("it is rootless, so a container cannot run under your own user id", useNative)
	}
	return Finding{Name: "Docker engine", OK: true, Detail: "version " + info.ServerVersion}, info
}

func checkSharedMount(owner toolchain.Owner) Finding {
	const name = "FUSE for Docker"
	path, err := owner.LookPath("fusermount3")
	if err != nil {
		return Finding{Name: name, Detail: "fusermount3 is not on the PATH", Fix: fixFusermount}
	}
	settings, err := os.ReadFile("/etc/fuse.conf")
	// Only fusermount3 may be able to read the file, and a start will then tell.
	allowed := os.Geteuid() == 0 || os.IsPermission(err)
	for line := range strings.Lines(string(settings)) {
		setting, _, _ := strings.Cut(line, "#")
		allowed = allowed || strings.TrimSpace(setting) == "user_allow_other"
	}
	if !allowed {
		return Finding{Name: name, Detail: "user_allow_other is not set", Fix: fixAllowOther}
	}
	return Finding{Name: name, OK: true, Detail: path}
}

func checkImage(ctx context.Context, owner toolchain.Owner, image string) Finding {
	const name = "Docker image"
	if image == "" {
		return Finding{Name: name, Optional: true, Detail: "none is named", Fix: errNoImage.Error()}
	}
	if _, err := runOutside(ctx, owner, "docker", "image", "inspect", "--format={{.Id}}", "--", image); err != nil {
		return Finding{Name: name, Detail: err.Error(), Fix: fmt.Sprintf("check the name, and run `docker pull %s`", image)}
	}
	return Finding{Name: name, OK: true, Detail: image}
}

func checkEngineLimits(info engineInfo, cfg Config) Finding {
	finding := Finding{Name: "Docker limits", OK: true, Optional: true, Detail: "--memory, --cpus and --pids are available"}
	var lacking []string
	for _, limit := range []struct {
		option          string
		offered, wanted bool
	}{
		{"--memory", info.MemoryLimit, cfg.Memory != 0},
		{"--cpus", info.CPUCfsQuota, cfg.CPUs != 0},
		{"--pids", info.PidsLimit, cfg.Pids != 0},
	} {
		if !limit.offered {
			lacking = append(lacking, limit.option)
			finding.OK, finding.Optional = false, finding.Optional && !limit.wanted
			finding.Detail = "the engine cannot enforce " + strings.Join(lacking, " or ")
			finding.Fix = "enable the cgroup controllers that `docker info` warns about"
		}
	}
	return finding
}
