//go:build linux

package bwrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// Check reports on what can be told without building a sandbox.
func (Backend) Check(ctx context.Context, settings backend.Settings) []backend.Finding {
	findings := []backend.Finding{
		checkProgram(ctx, settings.Owner),
		backend.NewFinding("fuse", "/dev/fuse can be opened", checkFUSE()),
	}
	findings = append(findings, checkLimits(settings.Limits, cgroup.Try)...)
	return append(findings, checkAbstractSockets())
}

func checkProgram(ctx context.Context, owner toolchain.Owner) backend.Finding {
	const name = "bubblewrap"
	cmd, err := owner.Command(ctx, "bwrap", "--version")
	if err != nil {
		return backend.NewFinding(name, "", diagnose(noBwrap))
	}
	var output backend.Complaint
	cmd.Stdout, cmd.Stderr = &output, &output
	err = cmd.Run()
	said := cmp.Or(output.String(), fmt.Sprint("bwrap: ", err))
	var major, minor int
	if _, err := fmt.Sscanf(said, "bubblewrap %d.%d", &major, &minor); err != nil {
		return backend.NewFinding(name, "", diagnose(said))
	}
	if major == 0 && minor < 6 {
		return backend.Finding{Name: name, Detail: said + " is too old", Fix: fixInstall}
	}
	return backend.NewFinding(name, said, nil)
}

func checkFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return diagnose(fmt.Sprintf("%s: %v", cannotOpenFUSE, errors.Unwrap(err)))
	}
	return device.Close()
}

// checkLimits tries each limit alone, since a host may grant some and not others.
// Limits with the same outcome share a finding.
func checkLimits(wanted cgroup.Limits, try func(cgroup.Limits) error) []backend.Finding {
	var findings []backend.Finding
	for _, limit := range []struct {
		option string
		trial  cgroup.Limits
		wanted bool
	}{
		{"--memory", cgroup.Limits{Memory: 1 << 30}, wanted.Memory != 0},
		{"--cpus", cgroup.Limits{CPUs: 0.01}, wanted.CPUs != 0},
		{"--pids", cgroup.Limits{Pids: 1}, wanted.Pids != 0},
	} {
		err := try(limit.trial)
		found := backend.NewFinding("limits", "a cgroup can enforce them", err)
		if refusal, ok := errors.AsType[*cgroup.UnavailableError](err); ok {
			found.Detail, found.Fix = refusal.Cause.Error(), refusal.Fix
		}
		same := slices.IndexFunc(findings, func(f backend.Finding) bool {
			return f.OK == found.OK && f.Fix == found.Fix
		})
		if same < 0 {
			found.Name, found.Optional = "limits ("+limit.option+")", !limit.wanted
			findings = append(findings, found)
			continue
		}
		shared := &findings[same]
		shared.Name = strings.TrimSuffix(shared.Name, ")") + ", " + limit.option + ")"
		shared.Optional = shared.Optional && !limit.wanted
	}
	return findings
}

func checkAbstractSockets() backend.Finding {
	finding := backend.Finding{Name: "host sockets", Optional: true, OK: CanScopeAbstractSockets()}
	if finding.OK {
		finding.Detail = "abstract Unix sockets stay out of reach with --net host"
		return finding
	}
	finding.Detail = "with --net host, commands can reach the host's abstract Unix sockets"
	finding.Fix = "Use --allow-host instead, or Linux 6.12 or later with Landlock"
	return finding
}
