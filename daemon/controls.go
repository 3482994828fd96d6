//go:build linux

package daemon

import "github.com/towline-dev/towline/internal/state/controls"

type options = controls.Options[Config]

func init() {
	controls.SetOptions = func(config, from any) { config.(*Config).options = from.(options) }
	controls.Of = func(daemon any) controls.Controls {
		d := daemon.(*Daemon)
		return controls.Controls{
			Config:   func() any { return d.configWithGrants() },
			Settings: d.settings, ChangeSettings: d.changeSettings,
			Ports: d.ports, Dial: d.dial, Desktop: d.desktop.Running,
		}
	}
}
