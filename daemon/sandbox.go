//go:build linux

package daemon

import (
	"cmp"
	"maps"
	"slices"

	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/runtime"
)

func (d *Daemon) sandboxConfig() runtime.Config { return d.sandboxConfigUnder(d.inForce.Load()) }

func (d *Daemon) sandboxConfigUnder(f *inForce) runtime.Config {
	config := f.config.Sandbox
	config.Kind = cmp.Or(config.Kind, runtime.Bwrap)
	config.Network = cmp.Or(config.Network, runtime.NetworkNone)
	config.MaxRunning = cmp.Or(config.MaxRunning, runtime.DefaultMaxRunning)
	config.Folder = d.session.Folder
	config.StateDir = d.session.Path("sandbox")
	config.Hosted = d.config.Hosted
	config.Hide = slices.Concat(config.Hide, f.config.SecretsFiles, []string{d.session.Root})
	if settings, err := statefile.SettingsDir(); err == nil {
		config.Hide = append(config.Hide, settings)
	}
	if d.gitDir != "" {
		// Commands find it where the folder's .git file says it is.
		config.Binds = map[string]string{d.gitDir: git.SharedDir}
		maps.Copy(config.Binds, f.config.Sandbox.Binds)
	}
	for _, g := range f.grants {
		if g.Host != "" && config.Network != runtime.NetworkHost {
			config.AllowHosts = append(slices.Clip(config.AllowHosts), g.Host)
		}
		if g.Port != 0 && !slices.Contains(config.HostPorts, g.Port) {
			config.HostPorts = append(slices.Clip(config.HostPorts), g.Port)
		}
	}
	config.AskHost = nil
	if slices.Contains(f.config.Approve, ApproveHosts) {
		config.AskHost = d.approveHost
	}
	config.RequestAccess = f.config.AccessRequests
	config.OnSecretUse = func(use runtime.SecretUse) {
		d.emit(Event{Kind: EventSecret, Op: use.Method, Subject: use.Host + use.Path, Message: use.Name, Routine: true})
	}
	config.OnPanic = func(value any, stack []byte) { d.panicked("The sandbox", value, stack) }
	config.ServeMount = d.workspace.Serve
	config.Echoes = d.workspace.Echoes
	return config
}
