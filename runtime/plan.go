//go:build linux

package runtime

import (
	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// backendPlan says what the backend is to build. For the first launch it surveys the host.
func (s *Sandbox) backendPlan(serve func(device int) error) (_ *backend.Plan, err error) {
	if s.current.Load() == nil {
		s.host, err = surveyHost(s.network.withFiles(s.config), s.dirs)
		if err != nil {
			return nil, err
		}
	}
	mounts, err := s.layout()
	if err != nil {
		return nil, err
	}
	plan := &backend.Plan{
		Settings:   s.config.settings(),
		StateDir:   s.config.StateDir,
		Mountpoint: s.dirs.mountpoint,
		Shm:        s.dirs.shm,
		SystemDirs: systemDirs,
		Hostname:   hostname,
		Serve:      serve,
	}
	for _, m := range mounts {
		plan.Mounts = append(plan.Mounts, m.forBackend())
	}
	tools := s.host.tools
	tools.mounted = treesOf(mounts)
	for _, tree := range tools.mounted {
		plan.Trees = append(plan.Trees, tree.Tree)
	}
	plan.Updates = !s.config.Hosted
	// This fails where a command has put something in a file's way, which is its own choice of settings.
	_ = s.copySettings(tools.plan.Load().Settings)
	if plan.Limits.Pids > 0 {
		plan.Limits.Pids += helper.Threads + 1 // and bubblewrap
	}
	return plan, nil
}
