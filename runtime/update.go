//go:build linux

package runtime

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/towline-dev/towline/runtime/internal/egress"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// Validate reports an option that Start and Update would refuse. It starts nothing, and needs no ServeMount.
func (c Config) Validate() error {
	c = c.withDefaults()
	if err := c.checkOptions(); err != nil {
		return err
	}
	if _, err := c.parseMounts(); err != nil {
		return err
	}
	if _, err := c.variables(); err != nil {
		return err
	}
	if c.Network == NetworkHost {
		return nil
	}
	return c.egress().Validate()
}

// Update gives a running sandbox the AllowHosts, AllowRegistries, AskHost, HostPorts, Secrets, RequestAccess
// and Env of next, without disturbing what runs. After an error, nothing has changed.
//
// What is no longer allowed is cut at once, open connections included. Variables reach the commands that
// start later, in open shells too. A secret keeps its placeholder when its value or hosts change.
//
// waiting names the options in which next differs that only a new Sandbox can take, such as "--mount".
func (s *Sandbox) Update(ctx context.Context, next Config) (waiting []string, err error) {
	s.updating.Lock()
	defer s.updating.Unlock()
	next = next.withDefaults()
	next.Folder, next.StateDir = s.config.Folder, s.config.StateDir
	if err := next.Validate(); err != nil {
		return nil, err
	}
	waiting = s.config.fixedDifferences(next)
	next.Network = s.config.Network
	// A mount stays until a new Sandbox, so it must not show what is hidden from now on.
	shown := s.config
	shown.Hide = next.Hide
	if _, err := shown.parseMounts(); err != nil && !slices.Equal(next.Hide, s.config.Hide) {
		return nil, err
	}
	var settings *egress.Settings
	if s.network.egress != nil {
		settings, err = s.network.egress.Prepare(ctx, next.egress())
		if err != nil {
			return nil, err
		}
	} else {
		next.Secrets = nil // they wait for the network that has a proxy
	}
	if err := s.apply(next, settings); err != nil {
		return nil, s.explain(err)
	}
	if s.network.egress != nil && !maps.EqualFunc(s.network.files, s.network.egress.Files(), bytes.Equal) {
		waiting = append(waiting, "--allow-registries (the settings of cargo and Maven)")
	}
	return waiting, nil
}

// apply does first what can fail. settings is nil on the host's network.
func (s *Sandbox) apply(next Config, settings *egress.Settings) error {
	s.life.Lock()
	defer s.life.Unlock()
	if s.open.Err() != nil {
		return ErrClosed
	}
	box := s.current.Load()
	previous := s.access.Load()
	if settings != nil {
		defer s.network.closeUnusedPorts(box)
		// The sandbox that replaces a dead one opens them itself.
		if err := s.network.openPorts(box, settings); err != nil && !errors.Is(err, helper.ErrGone) {
			return err
		}
	}
	granted, err := s.grant(next, settings, previous.trusting)
	if err != nil {
		return err
	}
	if granted.trusting && !previous.trusting {
		box.lastUntrusting.Store(uint64(box.latestTag))
	}
	if settings != nil {
		s.network.egress.Apply(settings)
	}
	s.access.Store(granted)
	box.env = s.environment(box)
	return nil
}

// fixedDifferences names the options that differ, among those that a sandbox is built with.
func (c Config) fixedDifferences(next Config) (options []string) {
	for option, same := range map[string]bool{
		"--runtime":      c.Kind == next.Kind,
		"--image":        c.Image == next.Image,
		"--net":          c.Network == next.Network,
		"--mount":        slices.Equal(c.Mounts, next.Mounts),
		"--share-caches": c.ShareCaches == next.ShareCaches,
		"--memory":       c.Memory == next.Memory,
		"--cpus":         c.CPUs == next.CPUs,
		"--pids":         c.Pids == next.Pids,
		"--max-commands": c.MaxRunning == next.MaxRunning,
	} {
		if !same {
			options = append(options, option)
		}
	}
	slices.Sort(options)
	return options
}
