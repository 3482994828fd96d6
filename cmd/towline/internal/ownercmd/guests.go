//go:build linux

package ownercmd

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/runtime"
)

// Offer returns a daemon as its local guests see it.
func Offer(d *daemon.Daemon) guest.Session {
	config := controls.Of(d).Config
	return guest.Session{Do: d.Do, Terms: func() guest.Terms { return Terms(config().(daemon.Config)) }}
}

// takeOver ends the session if --local started it, and it is idle. Its guests then join this process.
func takeOver(ctx context.Context, s session.Session) (taken bool, err error) {
	pid, running := owner.Process(s)
	if !running || pid == 0 {
		return false, nil
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false, err
	}
	defer process.Release() //nolint:errcheck // it only closes a descriptor
	taken, err = guest.AskToYield(s)
	if err != nil {
		return false, fmt.Errorf("an agent started this session with --local, and %w. `towline status`, `set` and "+
			"`review` work on it as it is. To take it over, try again when that has ended, or interrupt it with "+
			"`towline stop`; the agent then joins `towline up`", err)
	}
	if !taken {
		return false, nil
	}
	return true, awaitStop(ctx, s, process)
}

// Terms returns what a daemon with this configuration lets its agent do.
func Terms(c daemon.Config) guest.Terms {
	box := c.Sandbox
	terms := guest.Terms{
		Preset: c.Preset, Write: c.Write, Review: c.Commit == daemon.CommitReview,
		Limits: map[string]float64{
			"--max-delta": float64(c.MaxDelta), "--memory": float64(box.Memory),
			"--cpus": box.CPUs, "--pids": float64(box.Pids),
		},
	}
	for _, rule := range c.Rules {
		// What the owner grants at the agent's own request must not lock that agent out.
		if strings.HasPrefix(rule.Source, "granted ") {
			terms.Grants = append(terms.Grants, "--rule "+rule.String())
		} else {
			terms.Rules = append(terms.Rules, rule)
		}
	}
	for _, kind := range c.Approve {
		// Being asked about a host loosens nothing and guards nothing: otherwise it is refused.
		if kind != daemon.ApproveHosts {
			terms.Approvals = append(terms.Approvals, string(kind))
		}
	}
	for _, variable := range box.Env {
		name, _, _ := strings.Cut(variable, "=")
		terms.Grants = append(terms.Grants, "--env "+name)
	}
	terms.Grants = appendGrants(terms.Grants, "--allow-host", box.AllowHosts)
	terms.Grants = appendGrants(terms.Grants, "--host-port", box.HostPorts)
	terms.Grants = appendGrants(terms.Grants, "--mount", box.Mounts)
	terms.Grants = appendGrants(terms.Grants, "--secret", box.Secrets)
	if box.Network == runtime.NetworkHost {
		terms.Grants = append(terms.Grants, "--net host")
	}
	if box.AllowRegistries {
		terms.Grants = append(terms.Grants, "--allow-registries")
	}
	if box.ShareCaches {
		terms.Grants = append(terms.Grants, "--share-caches")
	}
	return terms
}

func appendGrants[T any](grants []string, option string, values []T) []string {
	for _, value := range values {
		grants = append(grants, fmt.Sprintf("%s %v", option, value))
	}
	return grants
}
