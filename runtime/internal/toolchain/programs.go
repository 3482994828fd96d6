//go:build unix

package toolchain

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

const (
	// maxLoosePrograms bounds the mounts made for a PATH entry that is not a bin.
	maxLoosePrograms = 64
	// maxLauncher is the size above which a script is a program itself, and not a way to one.
	maxLauncher = 4 << 10
)

// addPathEntry shows one directory of the PATH.
func (s *survey) addPathEntry(dir string) {
	resolved, err := resolve(dir, s.folder)
	switch {
	case errors.Is(err, ErrInFolder):
		// The sandbox has it already, under the rules.
		s.layout.Venvs = append(slices.Clip(s.layout.Venvs), filepath.Dir(dir))
		return
	case err == nil && s.visible(dir) && s.visible(resolved) && s.inSystem(dir):
		// The system's own links stay within it, but one in /usr/local/bin may lead to the home.
		if !s.layout.Image && !slices.Contains([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, dir) {
			s.followPrograms(dir, false)
		}
		return
	}
	s.result.watched.add(dir)
	switch {
	case err != nil:
	case slices.Contains(binNames, filepath.Base(dir)) && !subpath.Within(s.home, resolved):
		s.addBin(dir)
	default:
		s.addLoosePrograms(dir, subpath.Within(s.home, resolved))
	}
}

// addLoosePrograms is for a directory that may hold documents too, so only its programs are shown.
// One that holds the home shows nothing.
func (s *survey) addLoosePrograms(dir string, holdsHome bool) {
	room := maxLoosePrograms
	if holdsHome {
		room = 0
	} else {
		s.addInstallation(dir)
	}
	for _, path := range find(dir, "*") {
		if !isProgram(path) || matchesAny(filepath.Base(path), credentialNames...) || s.visible(path) {
			continue
		}
		if room == 0 || !s.show(path) {
			s.noteMissing(path)
			continue
		}
		room--
		s.followLink(path)
		s.followScript(path)
	}
}

// addBin shows a directory of programs, its installation, and what its programs lead to.
func (s *survey) addBin(dir string) {
	if s.visited[dir] {
		return
	}
	s.visited[dir] = true
	if !s.show(dir) {
		for _, path := range find(dir, "*") {
			s.noteMissing(path)
		}
		return
	}
	known := s.addInstallation(filepath.Dir(dir))
	if resolved, err := resolve(dir, s.folder); err == nil && resolved != dir {
		s.addBin(resolved)
	}
	// The shims of pyenv and its relatives are many, and lead nowhere new.
	oddShims := filepath.Base(dir) == "shims" && !isDir(filepath.Dir(dir)+"/versions")
	s.followPrograms(dir, !known || oddShims)
}

// followPrograms shows what the links in dir lead to, and if asked what its scripts run.
func (s *survey) followPrograms(dir string, scripts bool) {
	s.result.watched.add(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Name() == "rustup" {
			s.addRustup()
		}
		if entry.Type() == fs.ModeSymlink {
			s.followLink(path)
		} else if scripts && entry.Type().IsRegular() {
			s.followScript(path)
		}
	}
}

// followLink shows the program behind a link, as pipx and uv leave in ~/.local/bin.
func (s *survey) followLink(link string) {
	target, err := os.Readlink(link)
	if err != nil {
		return
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(link), target)
	}
	target = filepath.Clean(target)
	if s.visible(target) || !isProgram(target) || s.addInstallationOf(target) {
		return
	}
	if !s.show(target) {
		s.noteMissing(link)
		return
	}
	s.followScript(target)
}

// mentionedPath matches an absolute path in a script, up to any variable after its start.
var mentionedPath = lazy.Regexp(`(?:\$HOME|\$\{HOME\}|~|[\s"'=!-])"?(?:/[\w.@+-]+)+`)

// followScript shows the installations that a launcher names, as in its first line. A path that
// is part of none stays out, since the owner's scripts also name their data.
func (s *survey) followScript(script string) {
	if s.visited[script] {
		return
	}
	s.visited[script] = true
	text := readSmall(script, maxLauncher)
	if !bytes.HasPrefix(text, []byte("#!")) {
		return
	}
	for _, mention := range mentionedPath().FindAllString(string(text), -1) {
		start, rest, _ := strings.Cut(mention, "/")
		path := filepath.Clean("/" + rest)
		if strings.ContainsAny(start, "$~") {
			path = filepath.Join(s.ownersHome(), rest)
		}
		if s.visited[path] || s.visible(path) {
			continue
		}
		if isDir(path) {
			s.addManagerAbove(path)
		} else if isProgram(path) || matchesAny(filepath.Base(path), "*.jar", "*.js") {
			s.addInstallationOf(path)
		}
	}
}

// addInstallationOf shows the installation that a program belongs to, if there is one.
func (s *survey) addInstallationOf(program string) bool {
	dir := filepath.Dir(program)
	if prefix, _, isPackage := strings.Cut(program, "/lib/node_modules/"); isPackage {
		s.addInstallation(prefix)
	} else if !matchesAny(filepath.Base(dir), "bin", "libexec", "lib") {
		s.addInstallation(dir)
	} else if s.addInstallation(filepath.Dir(dir)) {
		s.addBin(filepath.Join(filepath.Dir(dir), "bin"))
	}
	return s.visible(program)
}

// noteMissing records a program that is not shown, unless an earlier one on the PATH has its name.
func (s *survey) noteMissing(program string) {
	name := filepath.Base(program)
	if _, noted := s.result.Missing[name]; noted || s.layout.Tenant || matchesAny(name, credentialNames...) {
		return
	}
	if found, err := s.owner.LookPath(name); err == nil && found == program {
		s.result.Missing[name] = program
	}
}
