//go:build linux

package daemon

import (
	"cmp"
	"maps"
	"slices"
	"sync"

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
	config.OnSecretUse = d.secretReporter()
	config.OnPanic = func(value any, stack []byte) { d.panicked("The sandbox", value, stack) }
	config.ServeMount = d.serveMount
	config.Echoes = d.workspace.Echoes
	config.Warming, config.Idle = d.workspace.Warming, d.idle
	if d.config.Hosted {
		config.Idle = nil // a server's many sandboxes must cost nothing until they are used
	}
	return config
}

// serveMount also begins the search of git's history. The rest of the sandbox's start leaves a core
// free for it, whereas later it would compete with the first request.
func (d *Daemon) serveMount(device int) (wait func(), err error) {
	d.beginInspecting()
	return d.workspace.Serve(device)
}

// secretReporter returns a function that logs each use of a secret. All but the first for a host are routine.
func (d *Daemon) secretReporter() func(runtime.SecretUse) {
	const maxRemembered = 1000 // a wildcard has hosts without end
	var mu sync.Mutex
	seen := map[string]bool{}
	return func(use runtime.SecretUse) {
		key := use.Name + "@" + use.Host
		mu.Lock()
		routine := seen[key] || len(seen) == maxRemembered
		if !routine {
			seen[key] = true
		}
		mu.Unlock()
		d.emit(Event{
			Kind: EventSecret, Op: use.Method, Subject: use.Host + use.Path, Message: use.Name, Routine: routine,
		})
	}
}
