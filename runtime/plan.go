//go:build linux

package runtime

import (
	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// backendPlan says what the backend is to build, except for how the mount is served.
func (s *Sandbox) backendPlan() (*backend.Plan, error) {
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
