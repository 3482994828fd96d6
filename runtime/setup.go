//go:build linux

package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/bwrap"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/docker"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// resolved checks the Config, and returns it with defaults and without symbolic links.
func (c Config) resolved() (_ Config, err error) {
	c.Kind = cmp.Or(c.Kind, Bwrap)
	c.Network = cmp.Or(c.Network, NetworkNone)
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
		return c, errors.New("--net host reaches every host, so --allow-host and --allow-registries " +
			"would limit nothing; drop one or the other")
	case c.MaxRunning < 0:
		return c, errors.New("the number of running commands cannot be negative")
	}
	if err := c.limits().Validate(); err != nil {
		return c, err
	}
	if err := os.MkdirAll(c.StateDir, 0o700); err != nil {
		return c, err
	}
	c.StateDir, err = beneath.Resolve(c.StateDir)
	if err != nil {
		return c, err
	}
	c.Folder, err = beneath.Resolve(c.Folder)
	if err != nil {
		return c, err
	}
	for _, needed := range append([]string{"/dev", "/proc", "/etc"}, essentialDirs...) {
		if subpath.Within(needed, c.Folder) {
			return c, fmt.Errorf("cannot share %s, since the sandbox needs %s for itself; share a narrower folder",
				c.Folder, needed)
		}
	}
	return c, nil
}

func (c Config) backend() backend.Backend {
	if c.Kind == Docker {
		return docker.Backend{}
	}
	return bwrap.Backend{}
}

func (c Config) settings() backend.Settings {
	return backend.Settings{Owner: c.owner(), Image: c.Image, HostNetwork: c.Network == NetworkHost, Limits: c.limits()}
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
	d := stateDirs{
		home:       root + "/home",
		tmp:        root + "/tmp",
		scratch:    root + "/scratch",
		output:     root + "/output",
		mountpoint: root + "/mount",
		shm:        root + "/shm",
	}
	if err := os.Chmod(root, 0o700); err != nil {
		return d, err
	}
	if err := os.RemoveAll(d.scratch); err != nil {
		return d, err
	}
	for _, dir := range []string{d.home, d.tmp, d.scratch, d.output, d.mountpoint, d.shm} {
		// The mount point may hold a dead mount, which the backend clears.
		err := os.Mkdir(dir, 0o700)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return d, err
		}
	}
	return d, nil
}
