package hosted

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/archive"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/runtime"
)

// DefaultRuntime is what hosts sandboxes on this system.
const DefaultRuntime = string(runtime.Bwrap)

// Init must be the first call in main.
func Init() { daemon.Init() }

type host struct{ Config }

// New returns a Host. The first Start shows whether the settings work.
func New(config Config) (Host, error) { return host{config}, nil }

type box struct {
	*local.Sandbox
	closeOnce func() error
}

func (b box) Close() error { return b.closeOnce() }

func (b box) Client() *agentlink.Client { return b.Sandbox.Client }

func (b box) Handler() agentlink.Handler { return b.Daemon }

func (b box) Err() error { return b.Daemon.Err() }

func (h host) Start(ctx context.Context, dir string, policy Policy, lazy bool) (Box, error) {
	parsed, err := policy.parse()
	if err != nil {
		return nil, err
	}
	sandbox, err := local.Start(ctx, daemon.Config{
		Folder: filepath.Join(dir, workspaceDir), StateDir: filepath.Join(dir, stateDir),
		Preset: policy.Preset, Rules: parsed, MaxDelta: h.Disk, Lazy: lazy, Hosted: true,
		OnEvent: func(event daemon.Event) {
			if event.Kind == daemon.EventWarning {
				// As a field, since it may hold a tenant's text.
				h.Log.Warn().Str("sandbox", filepath.Base(dir)).Str("warning", event.Message).Msg("a daemon warns")
			}
		},
		Sandbox: runtime.Config{
			Kind: runtime.Kind(h.Runtime), Image: h.Image, Hide: h.Hide, Mounts: h.Mounts, Env: h.Env,
			Network: runtime.Network(h.Network), AllowHosts: h.AllowHosts,
			Memory: h.Memory, CPUs: h.CPUs, Pids: h.Pids,
		},
	})
	if err != nil {
		return nil, err
	}
	return box{sandbox, sync.OnceValue(sandbox.Close)}, nil
}

func (h host) Create(dir string, content io.Reader) (files int, err error) {
	workspace := filepath.Join(dir, workspaceDir)
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return 0, err
	}
	if content == nil {
		return 0, nil
	}
	root, err := beneath.Open(workspace)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	files, err = archive.Unpack(root, content, h.Disk)
	if err != nil {
		return 0, err
	}
	s, err := locate(dir)
	if err != nil {
		return 0, err
	}
	return files, s.Adopt("")
}

func (h host) Fits(dir string) error {
	s, err := locate(dir)
	if err != nil {
		return err
	}
	return s.Measure(h.Disk)
}

func (h host) Trim(ctx context.Context, dir string, policy Policy) error {
	s, err := locate(dir)
	if err != nil {
		return err
	}
	if err := s.DropCaches(); err != nil {
		return err
	}
	running, err := h.Start(ctx, dir, policy, true)
	if err != nil {
		return err
	}
	defer running.Close()
	return s.DropSetAside(running.(box).Daemon.Workspace())
}

func (h host) Remove(dir string) error {
	// What a crash left may have no workspace, and then it has no session either.
	if s, err := locate(dir); err == nil {
		if err := s.Remove(); err != nil {
			return err
		}
	}
	parent, err := beneath.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveAll(filepath.Base(dir))
}
