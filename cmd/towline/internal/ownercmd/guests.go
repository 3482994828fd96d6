//go:build linux

package ownercmd

import (
	"fmt"
	"strings"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/runtime"
)

// Offer returns a daemon as its local guests see it.
func Offer(d *daemon.Daemon) guest.Session {
	return guest.Session{Do: d.Do, Terms: func() guest.Terms { return Terms(d.Config()) }}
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
