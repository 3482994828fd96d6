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

func (c Config) withDefaults() Config {
	c.Kind = cmp.Or(c.Kind, Bwrap)
	c.Network = cmp.Or(c.Network, NetworkNone)
	c.MaxRunning = cmp.Or(c.MaxRunning, DefaultMaxRunning)
	return c
}

// checkOptions finds those that make no sense, alone or together.
func (c Config) checkOptions() error {
	switch {
	case c.Kind != Bwrap && c.Kind != Docker:
		return fmt.Errorf("there is no runtime %q; use bwrap or docker", c.Kind)
	case c.Kind == Bwrap && c.Image != "":
		return errors.New("--image needs --runtime docker")
	case c.Network != NetworkNone && c.Network != NetworkHost:
		return fmt.Errorf("there is no network %q; use none or host", c.Network)
	case c.Network == NetworkHost && (len(c.AllowHosts) > 0 || c.AllowRegistries):
		return errors.New("--net host reaches every host, so --allow-host and --allow-registries " +
			"would limit nothing; drop one or the other")
	case c.Network == NetworkHost && len(c.Secrets) > 0:
		return errors.New("--secret needs the sandbox's proxy, which --net host goes around; " +
			"use --allow-host and --host-port instead of --net host")
	case c.MaxRunning < 0:
		return errors.New("the number of running commands cannot be negative")
	}
	return c.limits().Validate()
}

// resolved checks the Config, and returns it with defaults and without symbolic links.
func (c Config) resolved() (_ Config, err error) {
	c = c.withDefaults()
	if c.Folder == "" || c.StateDir == "" || c.ServeMount == nil {
		return c, errors.New("a sandbox needs a Folder, a StateDir and ServeMount")
	}
	if err := c.checkOptions(); err != nil {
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

// access is shown as accessDir.
func (d stateDirs) access() string { return d.scratch + "/access" }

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
	for _, dir := range []string{d.home, d.tmp, d.scratch, d.access(), d.output, d.mountpoint, d.shm} {
		// The mount point may hold a dead mount, which the backend clears.
		err := os.Mkdir(dir, 0o700)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return d, err
		}
	}
	return d, nil
}
