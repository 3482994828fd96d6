//go:build linux

package runtime

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// home is the sandbox's $HOME. It has the owner's path wherever that can be, so that what a tool
// records of its home in the folder is valid on both sides.
func (c Config) home() string {
	home := filepath.Clean(os.Getenv("HOME"))
	if c.Hosted || !filepath.IsAbs(home) {
		return c.plainHome()
	}
	for _, path := range []string{home, toolchain.RealPath(home)} {
		absentFromSystem := subpath.WithinAny(path, systemDirs) && !isDir(path)
		if !c.canMountAt(path) || absentFromSystem || overlaps(path, c.plainHome()) {
			return c.plainHome()
		}
	}
	return home
}

// plainHome is a path of the private home with no toolchain mounted on it.
func (c Config) plainHome() string {
	const usual = "/home/towline"
	if overlaps(c.Folder, usual) {
		return "/towline-home"
	}
	return usual
}

// homes are all the paths of the private home.
func (c Config) homes() []string {
	home := c.home()
	if home == c.plainHome() {
		return []string{home}
	}
	return slices.Compact([]string{home, toolchain.RealPath(home), c.plainHome()})
}

// canMountAt reports whether the sandbox can spare a path of the owner's choosing.
func (c Config) canMountAt(path string) bool {
	taken := append([]string{workspace, "/dev", "/proc", "/sys", "/etc", "/var/tmp"}, essentialDirs...)
	isTaken := slices.ContainsFunc(taken, func(dir string) bool { return overlaps(path, dir) })
	return !isTaken && path != "/tmp" && !subpath.Within(path, c.Folder)
}

// workspaces are all the paths of the workspace. An alias in a directory that is shown is there
// already, as the link that it is.
func (c Config) workspaces(shown []mount) []string {
	paths := slices.Compact([]string{workspace, c.dir()})
	if c.Hosted {
		return paths
	}
	aliases := slices.Clone(c.Aliases)
	if rest, inHome := subpath.Relative(c.Folder, toolchain.RealPath(c.home())); inHome {
		aliases = append(aliases, filepath.Join(c.home(), rest))
	}
	for _, alias := range aliases {
		alias = filepath.Clean(alias)
		inShown := slices.ContainsFunc(shown, func(m mount) bool {
			return subpath.Within(alias, m.target) && !subpath.Within(c.home(), m.target)
		})
		holdsOwn := slices.ContainsFunc(slices.Concat(paths, c.homes()), func(own string) bool {
			return subpath.Within(own, alias)
		})
		if filepath.IsAbs(alias) && c.canMountAt(alias) && !inShown && !holdsOwn {
			paths = append(paths, alias)
		}
	}
	return paths
}

// inEveryHome returns a mount that the owner aimed at one path of the private home, for all of them.
func (c Config) inEveryHome(m mount) (mounts []mount) {
	homes := c.homes()
	index := slices.IndexFunc(homes, func(home string) bool { return subpath.Within(m.target, home) })
	if index < 0 || m.target == m.source {
		return []mount{m}
	}
	rest := strings.TrimPrefix(m.target, homes[index])
	for _, home := range homes {
		m.target = home + rest
		mounts = append(mounts, m)
	}
	return mounts
}

func overlaps(a, b string) bool { return subpath.Within(a, b) || subpath.Within(b, a) }

// copySettings brings the owner's settings into the private home, by their paths in the sandbox.
// They are copies, so that `npm config set` works. Empty text removes one.
func (s *Sandbox) copySettings(settings map[string][]byte) error {
	// Commands may be running, and can put a link at any path in there.
	home, err := os.OpenRoot(s.dirs.home)
	if err != nil {
		return err
	}
	defer home.Close()
	records := s.config.StateDir + "/settings"
	if err := os.MkdirAll(records, 0o700); err != nil {
		return err
	}
	var errs []error
	homes := s.config.homes()
	for target, text := range settings {
		index := slices.IndexFunc(homes, func(home string) bool { return subpath.Within(target, home) })
		mountedOver := slices.ContainsFunc(s.host.mounts, func(m mount) bool { return m.target == target })
		if index >= 0 && !mountedOver {
			name, _ := subpath.Relative(target, homes[index])
			errs = append(errs, copySetting(home, name, text, backend.DirFor(records, name)))
		}
	}
	return errors.Join(errs...)
}

// copySetting writes a file only when the owner's differs from record, their last. So a command's
// own version stands until the owner changes theirs, and is then kept beside it.
func copySetting(home *os.Root, name string, text []byte, record string) error {
	last, err := os.ReadFile(record)
	first := errors.Is(err, fs.ErrNotExist)
	_, err = home.Lstat(name)
	present := err == nil
	if !first && bytes.Equal(last, text) && (present || text == nil) {
		return nil
	}
	current := readPrefix(home, name, len(last)+1)
	switch {
	case first && len(current) > 0:
		return os.WriteFile(record, text, 0o600)
	case present && bytes.Equal(current, last):
		err = home.Remove(name)
	case present:
		err = home.Rename(name, name+".moved-"+rand.Text()[:6])
	default:
		err = home.MkdirAll(filepath.Dir(name), 0o755)
	}
	if err == nil && text != nil {
		err = writeNew(home, name, text)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(record, text, 0o600)
}

// readPrefix returns nil for anything but a regular file.
func readPrefix(root *os.Root, name string, limit int) []byte {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	return text
}

func writeNew(root *os.Root, name string, text []byte) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
