package hosted

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/archive"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/runtime"
)

// DefaultRuntime is what hosts sandboxes on this system.
const DefaultRuntime = string(runtime.Bwrap)

// The parts of a sandbox's directory.
const (
	workspaceDir = "workspace"
	stateDir     = "state"
)

// Init must be the first call in main.
func Init() { daemon.Init() }

type host struct{ Config }

// New returns a Host. The first Start shows whether the settings work.
func New(config Config) (Host, error) { return host{config}, nil }

type box struct{ *local.Sandbox }

func (b box) Client() *agentlink.Client { return b.Sandbox.Client }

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
	return box{sandbox}, nil
}

func (h host) Create(dir string, content io.Reader) (files int, err error) {
	workspace := filepath.Join(dir, workspaceDir)
	if err := os.MkdirAll(workspace, 0o700); err != nil || content == nil {
		return 0, err
	}
	root, err := beneath.Open(workspace)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	if files, err = archive.Unpack(root, content, h.Disk); err != nil {
		return 0, err
	}
	// The daemon would take what it found there for its own work.
	return files, root.RemoveAll(fsguard.ScratchName)
}

// daemonPath returns the path of something in the state of the sandbox's daemon.
func daemonPath(dir, name string) (string, error) {
	s, err := session.Locate(filepath.Join(dir, stateDir), filepath.Join(dir, workspaceDir), "")
	return s.Path(name), err
}

// What the runtime keeps in the daemon's state.
const (
	homePath  = "sandbox/home"
	tmpPath   = "sandbox/tmp"
	mountPath = "sandbox/mount"
)

func (h host) Fits(dir string) error {
	paths := []string{filepath.Join(dir, workspaceDir)}
	// The history is left out, or deleting a file would free nothing. It has its own bound.
	for _, name := range []string{"workspace", "uploads", homePath, tmpPath} {
		path, err := daemonPath(dir, name)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	var roots []*beneath.Root
	for _, path := range paths {
		root, err := openOwn(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer root.Close()
		roots = append(roots, root)
	}
	return archive.Fits(h.Disk, roots...)
}

func (h host) Trim(ctx context.Context, dir string, policy Policy) error {
	for parent, name := range map[string]string{filepath.Dir(tmpPath): filepath.Base(tmpPath), homePath: ".cache"} {
		path, err := daemonPath(dir, parent)
		if err != nil {
			return err
		}
		root, err := openOwn(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(root.RemoveAll(name), root.Close()); err != nil {
			return err
		}
	}
	running, err := h.Start(ctx, dir, policy, true)
	if err != nil {
		return err
	}
	defer running.Close()
	workspace := running.(box).Daemon.Workspace()
	changes, err := workspace.Owner().Changes()
	changes = slices.DeleteFunc(changes, func(change fsguard.Change) bool { return change.State != fsguard.SetAside })
	if err == nil && len(changes) > 0 {
		err = workspace.Discard(changes)
	}
	return err
}

// openOwn opens a directory whose mode the tenant can change, though not its place.
func openOwn(path string) (*beneath.Root, error) {
	if unix.Access(path, unix.R_OK|unix.X_OK) == unix.EACCES {
		if err := os.Chmod(path, 0o700); err != nil {
			return nil, err
		}
	}
	return beneath.Open(path)
}

func (h host) Remove(dir string) error {
	// A gateway that was killed while it started a container left its mount behind.
	if mount, err := daemonPath(dir, mountPath); err == nil && unix.Statfs(mount, new(unix.Statfs_t)) == unix.ENOTCONN {
		_ = exec.Command("fusermount3", "-u", "-z", "--", mount).Run() // a failure shows below
	}
	parent, err := beneath.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveAll(filepath.Base(dir))
}
