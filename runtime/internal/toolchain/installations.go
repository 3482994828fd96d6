//go:build unix

package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

const (
	// maxStoreDepth is how far beneath a store an installation may lie, as in tools/image/node/20.
	maxStoreDepth = 3
	// maxStoreDirs bounds the directories read to tell whether one is a store.
	maxStoreDirs = 256
)

// versioned matches a name with a version in it, such as v20, 3.12.1 or zig-0.13.
var versioned = lazy.Regexp(`^v?\d+$|\d\.\d`)

// addInstallation shows the installation at root, and reports whether it is one. That takes
// evidence, because the directory above a bin may be somebody's project: the files of a known kind,
// a place among the hidden directories that tools keep in the home, or a version in its name.
func (s *survey) addInstallation(root string) bool {
	resolved, err := resolve(root, s.folder)
	if err != nil {
		return false
	}
	if s.isCommonPrefix(resolved) {
		s.addCommonPrefix(root, resolved)
		return false
	}
	parts, variable := s.partsOf(resolved)
	if parts == nil {
		return false
	}
	if s.visited[root] {
		return true
	}
	s.visited[root] = true
	s.result.watched.add(root)
	entries, _ := os.ReadDir(root)
	for _, part := range parts {
		if part == "." || strings.Contains(part, "/") {
			s.show(filepath.Join(root, part))
		}
	}
	for _, entry := range entries {
		if matchesAny(entry.Name(), parts...) {
			s.show(filepath.Join(root, entry.Name()))
		}
	}
	if variable != "" {
		s.env[variable] = root
	}
	if s.isManager(resolved) {
		s.addManager(root)
	}
	s.addInterpreter(s.readVenv(root))
	return true
}

// partsOf returns what to show of an installation and any variable that names it, or nil if
// root is none.
func (s *survey) partsOf(root string) (parts []string, variable string) {
	if index := slices.IndexFunc(kits, func(k kit) bool { return k.matches(root) }); index >= 0 {
		return kits[index].parts, kits[index].variable
	}
	isVersion := versioned().MatchString(filepath.Base(root))
	switch {
	case isDir(root + "/shims"):
		return managerParts, ""
	case isDir(root + "/.git"):
		return nil, ""
	case isVersion && s.keptByTools(root):
		return []string{"."}, ""
	case isVersion || s.keptByTools(root):
		return prefixParts, ""
	}
	return nil, ""
}

// keptByTools reports whether dir lies in a hidden directory of the home.
func (s *survey) keptByTools(dir string) bool {
	rest, inHome := subpath.Relative(dir, s.home)
	shared := slices.Contains([]string{".", ".local", ".local/share", ".local/state", ".config", ".cache"}, rest)
	return s.home != "" && inHome && !shared && strings.HasPrefix(rest, ".")
}

// isCommonPrefix reports whether root is one that tools share with the owner's
// data, so that its share and lib are not a toolchain's alone.
func (s *survey) isCommonPrefix(root string) bool {
	return subpath.Within(s.home, root) || root == RealPath(filepath.Join(s.home, ".local"))
}

func (s *survey) addCommonPrefix(root, resolved string) {
	if s.visited[root] {
		return
	}
	s.visited[root] = true
	s.show(filepath.Join(root, "lib/node_modules"))
	for _, library := range find(root, "lib/*.so*") {
		s.show(library)
	}
	for _, dir := range find(root, "lib/python3*") {
		// Programs from `pip install --user` look for their code under $HOME.
		shown := s.show(dir)
		if shown && !subpath.Within(s.home, resolved) {
			s.env["PYTHONUSERBASE"] = root
			s.layered[dir] = true
		}
	}
}

// isManager reports whether root may be where a version manager keeps its files.
func (s *survey) isManager(root string) bool {
	isInstallation := versioned().MatchString(filepath.Base(root)) || isDir(root+"/conda-meta")
	return isDir(root+"/shims") || s.keptByTools(root) && !isInstallation
}

// addManager shows a version manager's versions, whatever it calls their directory. Any program may
// have a hidden directory, so one without versions or shims has nothing else taken from it.
func (s *survey) addManager(root string) {
	entries, _ := os.ReadDir(root)
	hasVersions := isDir(root + "/shims")
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(root, entry.Name())
		switch {
		case s.mounted(path) || matchesAny(name, notStores...) || matchesAny(name, prefixParts...):
		case holdsGlobalPackages(path):
			s.show(path)
		case entry.IsDir():
			s.addStore(path)
		case entry.Type() == os.ModeSymlink && matchesAny(name, choiceNames...):
			s.addInstallation(path) // a link to the chosen version
		}
		hasVersions = hasVersions || s.stores[path] || entry.IsDir() && isVersionWithPrograms(path)
	}
	if hasVersions {
		s.addChoices(root, entries)
	}
}

// holdsGlobalPackages reports whether dir is where pnpm or Yarn keeps the packages behind its programs.
func holdsGlobalPackages(dir string) bool {
	if filepath.Base(dir) != "global" {
		return filepath.Base(dir) == ".tools"
	}
	return slices.ContainsFunc(find(dir, "*"), func(path string) bool {
		name := filepath.Base(path)
		return name == "node_modules" || versioned().MatchString(name)
	})
}

// addChoices is for the files in which a manager says which version is chosen.
func (s *survey) addChoices(root string, entries []os.DirEntry) {
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(root, entry.Name())
		switch {
		case s.mounted(path):
		case matchesAny(name, aliasNames...):
			s.show(path)
		case entry.Type().IsRegular() && matchesAny(name, choiceNames...):
			s.copySettings(path, path, formatOf(name))
		}
	}
	if name := strings.TrimPrefix(filepath.Base(root), "."); s.ownersHome() != "" {
		for _, file := range []string{"config.toml", "settings.toml", "version", "default"} {
			source, target := s.locate(place{"XDG_CONFIG_HOME", ".config", filepath.Join(name, file)})
			s.copySettings(source, target, formatOf(file))
		}
	}
}

// addManagerAbove is for a directory that a launcher names, such as ~/.tool/versions.
func (s *survey) addManagerAbove(dir string) {
	s.visited[dir] = true
	for _, root := range []string{dir, filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		resolved, err := s.allowed(root)
		if err == nil && s.keptByTools(resolved) && !s.keptByTools(filepath.Dir(resolved)) {
			s.addManager(root)
		}
	}
}

// addStore shows dir if it holds installations.
func (s *survey) addStore(dir string) {
	if _, err := s.allowed(dir); err != nil {
		return
	}
	budget := maxStoreDirs
	if s.holdsVersions(dir, maxStoreDepth, &budget) {
		s.show(dir)
	}
}

// holdsVersions looks for a directory that is named for a version and has programs. It marks
// those on the way as stores.
func (s *survey) holdsVersions(dir string, depth int, budget *int) (found bool) {
	if depth == 0 || *budget == 0 {
		return false
	}
	*budget--
	s.result.watched.add(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !entry.IsDir() || matchesAny(entry.Name(), notStores...) {
			continue
		}
		if isVersionWithPrograms(path) || s.holdsVersions(path, depth-1, budget) {
			found = true
		}
	}
	s.stores[dir] = found
	return found
}

func isVersionWithPrograms(dir string) bool {
	name := filepath.Base(dir)
	isVersion := versioned().MatchString(name) || matchesAny(name, "stable*", "nightly*", "latest")
	return isVersion && (isDir(dir+"/bin") || slices.ContainsFunc(find(dir, "*"), isProgram))
}

// addRustup shows the compilers that the programs in ~/.cargo/bin hand over to.
func (s *survey) addRustup() {
	root := cmp.Or(s.owner.Getenv("RUSTUP_HOME"), filepath.Join(s.home, ".rustup"))
	if !s.show(filepath.Join(root, "toolchains")) {
		return
	}
	s.env["RUSTUP_HOME"] = root
	settings := filepath.Join(root, "settings.toml")
	if s.inHome(root) {
		s.copySettings(settings, settings, redactTOML)
		return
	}
	s.show(settings)
	if !s.inSystem(root) {
		s.result.Private = append(s.result.Private, root) // rustup makes its tmp and downloads there
	}
}
