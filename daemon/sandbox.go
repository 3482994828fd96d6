//go:build linux

package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// sandboxSlot holds the session's sandbox, which may not have started yet.
type sandboxSlot struct {
	starting sync.Mutex
	current  atomic.Pointer[runtime.Sandbox]
	// restartsTold counts the replacements that the agent has heard of.
	restartsTold atomic.Int64
}

func (s *sandboxSlot) active() bool {
	sandbox := s.current.Load()
	return sandbox != nil && sandbox.Active()
}

// ifStarted calls do with the sandbox, if there is one.
func (s *sandboxSlot) ifStarted(do func(*runtime.Sandbox) error) error {
	s.starting.Lock()
	defer s.starting.Unlock()
	if sandbox := s.current.Load(); sandbox != nil {
		return do(sandbox)
	}
	return nil
}

func (s *sandboxSlot) close() error { return s.ifStarted((*runtime.Sandbox).Close) }

func (d *Daemon) startedSandbox(ctx context.Context) (*runtime.Sandbox, error) {
	if sandbox := d.sandbox.current.Load(); sandbox != nil {
		return sandbox, nil
	}
	d.sandbox.starting.Lock()
	defer d.sandbox.starting.Unlock()
	if sandbox := d.sandbox.current.Load(); sandbox != nil {
		return sandbox, nil
	}
	sandbox, err := runtime.Start(ctx, d.sandboxConfig())
	if err != nil {
		return nil, err
	}
	d.sandbox.current.Store(sandbox)
	for _, note := range sandbox.Notes() {
		d.emit(Event{Kind: EventWarning, Message: note})
	}
	// A pause that came while it started found nothing to freeze.
	if d.gate.paused() != nil {
		return sandbox, sandbox.Pause()
	}
	return sandbox, nil
}

// sandboxFor is startedSandbox on behalf of a request.
func (d *Daemon) sandboxFor(ctx context.Context) (*runtime.Sandbox, error) {
	sandbox, err := d.startedSandbox(ctx)
	if err != nil && ctx.Err() == nil {
		err = protocol.Errorf(protocol.Unavailable, "the sandbox cannot start, so nothing ran; the owner must fix this: %v", err)
	}
	return sandbox, err
}

func (d *Daemon) sandboxConfig() runtime.Config {
	const gitIgnores = "/etc/towline/gitignore"
	config := d.config.Sandbox
	config.Kind, config.Network = cmp.Or(config.Kind, runtime.Bwrap), cmp.Or(config.Network, runtime.NetworkNone)
	config.MaxRunning = cmp.Or(config.MaxRunning, runtime.DefaultMaxRunning)
	config.Folder, config.StateDir = d.session.Folder, d.session.Path("sandbox")
	config.Hosted = d.config.Hosted
	config.Hide = append(slices.Clone(config.Hide), d.session.Root)
	if settings, err := statefile.SettingsDir(); err == nil {
		config.Hide = append(config.Hide, settings)
	}
	config.Files = map[string][]byte{"/etc/gitconfig": d.gitOwner.Config(gitIgnores), gitIgnores: d.gitOwner.Ignores}
	maps.Copy(config.Files, d.config.Sandbox.Files)
	config.AskHost = nil
	if slices.Contains(d.config.Approve, ApproveHosts) {
		config.AskHost = d.approveHost
	}
	config.ServeMount = d.workspace.Serve
	return config
}

// noticeRestart tells the agent, once, that its sandbox died and was replaced.
func (d *Daemon) noticeRestart(c *call, sandbox *runtime.Sandbox) {
	if restarts := int64(sandbox.Restarts()); d.sandbox.restartsTold.Swap(restarts) < restarts {
		c.notice("The sandbox died and was replaced: its shells and background processes are gone, and its files are as they were.")
	}
}
