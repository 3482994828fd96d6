//go:build linux

package runtime

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// workspace is where the sandbox always finds the shared folder.
const workspace = "/workspace"

// mount is one entry of the sandbox's file tree.
type mount struct {
	// source is a resolved host path. A directory is hidden by mounting over it an
	// empty one from the state directory, so every entry is a plain bind mount.
	source, target string
	writable       bool
	// fixed marks a file for which a copy would do.
	fixed bool
	// tool marks a toolchain, which may come and go while the sandbox runs.
	tool, layered bool
}

func (m mount) forBackend() toolchain.Mount {
	return toolchain.Mount{Source: m.source, Target: m.target, Writable: m.writable, Layered: m.layered}
}

// layout lists the sandbox's mounts, parents first, and makes their mount points.
func (s *Sandbox) layout() ([]mount, error) {
	c := s.config
	guarded := []string{c.Folder, c.StateDir}
	for _, dir := range c.Hide {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		guarded = append(guarded, toolchain.RealPath(absolute))
	}
	home := toolchain.RealPath(os.Getenv("HOME"))
	own := []mount{{source: s.dirs.tmp, target: "/tmp", writable: true}}
	for _, target := range c.homes() {
		own = append(own, mount{source: s.dirs.home, target: target, writable: true})
	}
	var shown []mount
	var secrets []string
	if c.Kind == Bwrap {
		shown, secrets = systemMounts(c.Network)
		shown = slices.DeleteFunc(shown, func(m mount) bool {
			return subpath.WithinAny(m.source, guarded) || m.source == home
		})
		if err := makeEtc(s.dirs.etc()); err != nil {
			return nil, err
		}
		own = append(own, mount{source: s.dirs.etc(), target: "/etc"})
	}
	// No toolchain holds a hidden path.
	given := s.host.mounts
	masks, err := s.mask(slices.Concat(shown, given), slices.Concat(guarded, secrets, []string{home}))
	if err != nil {
		return nil, err
	}
	s.host.tools.fixed = fixedMounts{
		below:      slices.Concat(masks, shown, own),
		workspaces: c.workspaces(slices.Concat(shown, given)),
	}
	mounts, err := s.arrange(s.host.tools.fixed)
	if err != nil {
		return nil, err
	}
	return s.makeMountPoints(mounts)
}

// fixedMounts is what stays the same while a sandbox runs.
type fixedMounts struct {
	below      []mount // those that a toolchain or the owner's own may replace
	workspaces []string
}

// arrange puts all mounts in order.
func (s *Sandbox) arrange(fixed fixedMounts) ([]mount, error) {
	tools, err := s.toolMounts()
	if err != nil {
		return nil, err
	}
	c, workspaces := s.config, fixed.workspaces
	// Nothing is mounted inside the workspace.
	mounts := slices.Concat(fixed.below, tools, s.host.mounts)
	mounts = slices.DeleteFunc(mounts, func(m mount) bool { return subpath.WithinAny(m.target, workspaces) })
	for _, target := range workspaces {
		mounts = append(mounts, mount{source: s.dirs.mountpoint, target: target, writable: true})
	}
	for target, name := range c.Binds {
		mounts = append(mounts, mount{source: s.dirs.mountpoint + "/" + name, target: target, writable: true})
	}
	// Of two mounts at one place the last counts, and CompactFunc keeps the first.
	slices.Reverse(mounts)
	slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(a.target, b.target) })
	return slices.CompactFunc(mounts, func(a, b mount) bool { return a.target == b.target }), nil
}

// makeEtc makes the directory that bubblewrap shows as /etc, afresh.
func makeEtc(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Symlink("../proc/self/mounts", dir+"/mtab")
}

// mask covers with something empty each hidden path that a mount would show.
func (s *Sandbox) mask(shown []mount, hidden []string) (masks []mount, err error) {
	slices.Sort(hidden)
	for _, m := range shown {
		var covered []string
		for _, path := range hidden {
			if path == m.source || !subpath.Within(path, m.source) || subpath.WithinAny(path, covered) {
				continue
			}
			covered = append(covered, path)
			// A directory that is made later could not be covered then.
			_ = os.MkdirAll(path, 0o700) // it may be a file, or not this user's to make
			if !exists(path) {
				continue
			}
			empty := fmt.Sprintf("%s/mask%d", s.dirs.scratch, len(masks))
			err := os.RemoveAll(empty)
			if err == nil {
				err = makeEmpty(empty, isDir(path))
			}
			if err != nil {
				return nil, fmt.Errorf("hide %s: %w", path, err)
			}
			target := filepath.Join(m.target, strings.TrimPrefix(path, m.source))
			masks = append(masks, mount{source: empty, target: target})
		}
	}
	return masks, nil
}

// makeMountPoints makes the targets that lie in a directory of the sandbox's own.
// An earlier sandbox may have left anything there, and bubblewrap and Docker would
// follow its symbolic links from outside.
//
// It returns the mounts that are still needed. Fixed files in /etc are copied
// instead, since bubblewrap rereads the whole mount table for each mount.
func (s *Sandbox) makeMountPoints(mounts []mount) (needed []mount, err error) {
	for _, m := range mounts {
		var parent mount
		for _, earlier := range needed {
			if subpath.Within(m.target, earlier.target) {
				parent = earlier
			}
		}
		rest := strings.TrimPrefix(m.target, parent.target)
		// The workspace is not mounted yet, and has its mount points already.
		// So has a toolchain, for its own parts.
		isOwn := subpath.Within(parent.source, s.config.StateDir) && !subpath.Within(parent.source, s.dirs.mountpoint)
		isToolsPart := parent.tool && m.tool
		if isOwn && !isToolsPart {
			err = makeMountPoint(parent.source, rest, subpath.Within(m.source, s.dirs.mountpoint) || isDir(m.source))
		}
		if err == nil && m.fixed && parent.source == s.dirs.etc() {
			err = copyContent(m.source, parent.source+rest)
		} else {
			needed = append(needed, m)
		}
		if err != nil {
			return nil, fmt.Errorf("prepare the sandbox's %s: %w", m.target, err)
		}
	}
	return needed, nil
}

// copyContent fills an empty file. Truncating it would make ext4 write it out at once.
func copyContent(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	closeErr := file.Close()
	return cmp.Or(err, closeErr)
}

// makeMountPoint makes rest, which starts with a slash, beneath dir. Whatever is in
// the way is renamed. No sandbox is running, so nothing changes meanwhile.
func makeMountPoint(dir, rest string, wantDir bool) error {
	names := strings.Split(rest, "/")[1:]
	for i, name := range names {
		path, needDir := filepath.Join(dir, name), wantDir || i < len(names)-1
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
		dir = path
		if info, err := os.Lstat(path); err == nil {
			if needDir && info.IsDir() || !needDir && info.Mode().IsRegular() {
				continue
			}
			if err := os.Rename(path, path+".moved-"+rand.Text()[:6]); err != nil {
				return err
			}
		}
		if err := makeEmpty(path, needDir); err != nil {
			return err
		}
	}
	return nil
}

func makeEmpty(path string, dir bool) error {
	if dir {
		return os.Mkdir(path, 0o755)
	}
	return os.WriteFile(path, nil, 0o644)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
