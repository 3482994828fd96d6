//go:build linux

package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// resolved checks the Config, and returns it with defaults and without symbolic links.
func (c Config) resolved() (_ Config, err error) {
	c.Kind, c.Network = cmp.Or(c.Kind, Bwrap), cmp.Or(c.Network, NetworkNone)
	c.MaxRunning = cmp.Or(c.MaxRunning, DefaultMaxRunning)
	switch {
	case c.Folder == "" || c.StateDir == "" || c.ServeMount == nil:
		return c, errors.New("a sandbox needs a Folder, a StateDir and ServeMount")
	case c.Kind != Bwrap && c.Kind != Docker:
		return c, fmt.Errorf("there is no runtime %q; use bwrap or docker", c.Kind)
	case c.Kind == Bwrap && c.Image != "":
		return c, errors.New("--image needs --runtime docker")
	case c.Network != NetworkNone && c.Network != NetworkHost:
		return c, fmt.Errorf("there is no network %q; use none or host", c.Network)
	case c.Network == NetworkHost && (len(c.AllowHosts) > 0 || c.AllowRegistries):
		return c, errors.New("--net host reaches every host, so --allow-host and --allow-registries would limit nothing; drop one or the other")
	case c.MaxRunning < 0:
		return c, errors.New("the number of running commands cannot be negative")
	}
	if err := cmp.Or(c.limits().Validate(), os.MkdirAll(c.StateDir, 0o700)); err != nil {
		return c, err
	}
	c.StateDir, c.Folder = canonical(c.StateDir), canonical(c.Folder)
	for _, needed := range append([]string{"/dev", "/proc", "/etc"}, essentialDirs...) {
		if subpath.Within(needed, c.Folder) {
			return c, fmt.Errorf("cannot share %s, since the sandbox needs %s for itself; share a narrower folder", c.Folder, needed)
		}
	}
	return c, nil
}

func (c Config) limits() cgroup.Limits {
	return cgroup.Limits{Memory: c.Memory, CPUs: c.CPUs, Pids: c.Pids}
}

func (c Config) owner() toolchain.Owner {
	return toolchain.Owner{Environ: os.Environ(), Folder: c.Folder, Private: append([]string{c.StateDir}, c.Hide...)}
}

// dir is the workspace's second path in the sandbox. Beneath /workspace it would
// need a mount point among the owner's files.
func (c Config) dir() string {
	if c.Hosted || subpath.Within(c.Folder, workspace) {
		return workspace
	}
	return c.Folder
}

// home is the sandbox's $HOME.
func (c Config) home() string {
	const usual = "/home/towline"
	if subpath.Within(c.Folder, usual) || subpath.Within(usual, c.Folder) {
		return "/towline-home"
	}
	return usual
}

// stateDirs are the parts of Config.StateDir.
type stateDirs struct {
	// home and tmp persist, and the sandbox writes them.
	home, tmp string
	// scratch is made afresh by Start, for the files and masks that the sandbox is shown.
	scratch                 string
	output, mountpoint, shm string
}

// etc is bubblewrap's /etc.
func (d stateDirs) etc() string { return d.scratch + "/etc" }

func makeStateDirs(root string) (stateDirs, error) {
	d := stateDirs{root + "/home", root + "/tmp", root + "/scratch", root + "/output", root + "/mount", root + "/shm"}
	if err := cmp.Or(os.Chmod(root, 0o700), os.RemoveAll(d.scratch)); err != nil {
		return d, err
	}
	for _, dir := range []string{d.home, d.tmp, d.scratch, d.output, d.mountpoint, d.shm} {
		// The mount point may hold a dead mount, which the backend clears.
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return d, err
		}
	}
	return d, nil
}

// canonical makes a path absolute, and resolves as much of it as exists.
func canonical(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(canonical(parent), filepath.Base(path))
	}
	return path
}
