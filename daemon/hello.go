//go:build linux

package daemon

import (
	"context"
	goruntime "runtime"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/version"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

func (d *Daemon) hello(ctx context.Context, c *family.Call) error {
	c.Result.Hello = d.describe()
	c.Result.Features = append(c.Result.Features, d.programs.Features(ctx, d.sandboxConfig())...)
	return nil
}

func (d *Daemon) describe() *protocol.Hello {
	sandbox := d.sandboxConfig()
	// What waits for a new sandbox is not in force yet.
	if built := d.sandbox.Built(); built != nil {
		sandbox.Kind, sandbox.Network, sandbox.MaxRunning = built.Kind, built.Network, built.MaxRunning
		sandbox.Memory, sandbox.Pids, sandbox.CPUs = built.Memory, built.Pids, built.CPUs
	}
	hello := &protocol.Hello{
		Protocol: protocol.Version, Daemon: version.String(), OS: goruntime.GOOS, Arch: goruntime.GOARCH,
		Runtime: string(sandbox.Kind), Folder: d.session.Folder, CommitMode: string(d.current().Commit),
		Network: string(sandbox.Network), AllowedHosts: sandbox.AllowHosts, Operations: protocol.Operations(),
		Features: []string{"charset", "output", "multiline"},
		Limits: map[string]int64{
			"message_bytes": protocol.MaxMessage, "content_bytes": protocol.MaxContent,
			"output_bytes": protocol.DefaultOutput, "batch_steps": protocol.MaxBatch,
			"timeout_seconds": protocol.MaxTimeout, "commands": int64(sandbox.MaxRunning),
			"shells": runtime.MaxShells, "processes": runtime.MaxProcesses,
		},
	}
	for _, name := range hello.Operations {
		if ops.Of(name).SelectsByTask {
			hello.TaskSelects = append(hello.TaskSelects, name)
		}
	}
	if sandbox.RequestAccess {
		hello.Features = append(hello.Features, "access")
	}
	if d.config.Hosted {
		hello.Folder = protocol.Workspace
	}
	if running := d.sandbox.Current(); running != nil {
		hello.AllowedHosts = running.AllowedHosts()
	}
	someHosts := len(sandbox.AllowHosts)+len(sandbox.Secrets) > 0 || sandbox.AllowRegistries || sandbox.AskHost != nil
	if sandbox.Network == runtime.NetworkNone && someHosts {
		hello.Network = "proxy"
	}
	for name, limit := range map[string]int64{
		"delta_bytes": d.config.MaxDelta, "memory_bytes": sandbox.Memory,
		"pids": int64(sandbox.Pids), "millicpus": int64(sandbox.CPUs * 1000),
	} {
		if limit > 0 {
			hello.Limits[name] = limit
		}
	}
	return hello
}
