//go:build linux

package daemon

import (
	"cmp"
	"slices"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/runtime"
)

func (d *Daemon) sandboxConfig() runtime.Config {
	config := d.config.Sandbox
	config.Kind = cmp.Or(config.Kind, runtime.Bwrap)
	config.Network = cmp.Or(config.Network, runtime.NetworkNone)
	config.MaxRunning = cmp.Or(config.MaxRunning, runtime.DefaultMaxRunning)
	config.Folder = d.session.Folder
	config.StateDir = d.session.Path("sandbox")
	config.Hosted = d.config.Hosted
	config.Hide = append(slices.Clone(config.Hide), d.session.Root)
	if settings, err := statefile.SettingsDir(); err == nil {
		config.Hide = append(config.Hide, settings)
	}
	config.AskHost = nil
	if slices.Contains(d.config.Approve, ApproveHosts) {
		config.AskHost = d.approveHost
	}
	config.OnPanic = func(value any, stack []byte) { d.panicked("The sandbox", value, stack) }
	config.ServeMount = d.workspace.Serve
	config.Echoes = d.workspace.Echoes
	return config
}
