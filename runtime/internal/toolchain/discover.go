//go:build unix

package toolchain

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

const (
	// maxLoosePrograms bounds the mounts made for a PATH entry that is not a bin.
	maxLoosePrograms = 64
	// maxVenvConfig bounds what is read of a pyvenv.cfg.
	maxVenvConfig = 16 << 10
	standardPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// Layout describes the sandbox that a [Plan] is for.
type Layout struct {
	System  []string // host directories that it shows already, such as /usr
	Image   bool     // an image's own files stand in for those directories
	Tenant  bool     // the folder is not the owner's, so it has no say in what is shown
	Home    string   // its private $HOME, as seen inside
	Scratch string   // a host directory for Discover's own files, out of the sandbox's reach
}

// Plan makes the owner's toolchains work in a sandbox. Their caches need no
// setting: they follow the private $HOME.
type Plan struct {
	Mounts []Mount  // read-only; to be made in this order
	Env    []string // PATH, and what tells each tool where it lives
}

// Discover plans for the toolchains on the owner's PATH, and for the interpreters
// behind the virtual environments at the top of the shared folder.
func (o Owner) Discover(layout Layout) (Plan, error) {
	s := newSurvey(o, layout)
	var path []string
	for _, dir := range filepath.SplitList(o.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		dir = filepath.Clean(dir)
		shown := s.addPathEntry(dir)
		if shown {
			path = append(path, dir)
		}
	}
	if !layout.Tenant {
		for _, venv := range []string{".venv", "venv", "env"} {
			s.addBaseInterpreter(filepath.Join(s.folder, venv))
		}
	}
	path = append(path, filepath.SplitList(standardPath)...)
	if layout.Home != "" {
		// Where pip, go and cargo install programs inside.
		path = append(path, layout.Home+"/.local/bin", layout.Home+"/go/bin", layout.Home+"/.cargo/bin")
	}
	s.env["PATH"] = strings.Join(withoutRepeats(path), ":")
	for _, name := range selectors {
		if value := o.Getenv(name); value != "" {
			s.env[name] = value
		}
	}
	for _, name := range locators {
		root := o.Getenv(name)
		replacedByImage := layout.Image && s.inSystem(root)
		if root != "" && s.visible(filepath.Join(root, "bin")) && !replacedByImage {
			s.env[name] = root
		}
	}
	return s.plan()
}

// A survey gathers a plan.
type survey struct {
	owner        Owner
	layout       Layout
	home, folder string            // without symbolic links
	private      []string          // likewise
	shown        map[string]string // target to source
	blanks       []string          // directories that only have to exist
	visited      map[string]bool
	env          map[string]string
}

func newSurvey(o Owner, layout Layout) *survey {
	s := &survey{
		owner: o, layout: layout, home: RealPath(o.Getenv("HOME")), folder: RealPath(o.Folder),
		shown: map[string]string{}, visited: map[string]bool{}, env: map[string]string{},
		private: []string{"/proc", "/sys", "/dev"},
	}
	for _, dir := range o.Private {
		s.private = append(s.private, RealPath(dir))
	}
	for _, dir := range secretDirs {
		s.private = append(s.private, RealPath(filepath.Join(s.home, dir)))
	}
	return s
}

// addPathEntry shows one directory of the PATH, and reports whether it is there
// inside.
func (s *survey) addPathEntry(dir string) bool {
	resolved, err := resolve(dir, s.folder)
	switch {
	case errors.Is(err, ErrInFolder):
		// The sandbox has it already, under the rules.
		s.addBaseInterpreter(filepath.Dir(dir))
		return true
	case err != nil || subpath.Within(s.home, resolved):
		return false
	case s.inSystem(dir) && s.inSystem(resolved):
		return true
	case slices.Contains(binNames, filepath.Base(dir)):
		s.addBin(dir)
		return s.visible(dir)
	}
	// Any other directory may hold documents too, so it shows only its programs.
	count := 0
	for _, path := range find(dir, "*") {
		if count == maxLoosePrograms {
			break
		}
		if !isProgram(path) || matchesAny(filepath.Base(path), credentialNames...) {
			continue
		}
		shown := s.show(path)
		if shown {
			count++
		}
	}
	return count > 0
}

// addBin shows a directory of programs, its installation, and what its links need.
func (s *survey) addBin(dir string) {
	if s.visited[dir] {
		return
	}
	shown := s.show(dir)
	if !shown {
		return
	}
	s.visited[dir] = true
	s.addInstallation(filepath.Dir(dir))
	if resolved, err := resolve(dir, s.folder); err == nil && resolved != dir {
		s.addBin(resolved)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() == "rustup" {
			s.addRustup()
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			s.followLink(filepath.Join(dir, entry.Name()))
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
	if s.visible(target) || !isProgram(target) {
		return
	}
	dir := filepath.Dir(target)
	if filepath.Base(dir) == "bin" {
		known := s.addInstallation(filepath.Dir(dir))
		if known {
			s.addBin(dir)
			return
		}
	}
	s.show(target)
}

// addInstallation shows the installation at root, if it is of a known kind.
func (s *survey) addInstallation(root string) bool {
	resolved, err := resolve(root, s.folder)
	if err != nil {
		return false
	}
	if s.isCommonPrefix(resolved) {
		s.show(filepath.Join(root, "lib/node_modules"))
		for _, dir := range find(root, "lib/python3*") {
			// Programs from `pip install --user` look for their code under $HOME.
			shown := s.show(dir)
			if shown && !subpath.Within(s.home, resolved) {
				s.env["PYTHONUSERBASE"] = root
			}
		}
		return false
	}
	index := slices.IndexFunc(kits, func(k kit) bool { return k.matches(resolved) })
	if index < 0 {
		return false
	}
	if s.visited[root] {
		return true
	}
	s.visited[root] = true
	for _, part := range kits[index].parts {
		s.show(filepath.Join(root, part))
	}
	if name := kits[index].variable; name != "" {
		s.env[name] = root
	}
	s.addBaseInterpreter(root)
	return true
}

// isCommonPrefix reports whether root is one that tools share with the owner's
// data, so that its share and lib are not a toolchain's alone.
func (s *survey) isCommonPrefix(root string) bool {
	return subpath.Within(s.home, root) || root == RealPath(filepath.Join(s.home, ".local"))
}

// addRustup shows the compilers that the programs in ~/.cargo/bin hand over to.
func (s *survey) addRustup() {
	root := cmp.Or(s.owner.Getenv("RUSTUP_HOME"), filepath.Join(s.home, ".rustup"))
	shown := s.show(filepath.Join(root, "toolchains"))
	if shown {
		s.show(filepath.Join(root, "settings.toml"))
		// rustup makes these if they are missing, which it cannot do inside.
		s.blanks = []string{root + "/downloads", root + "/tmp", root + "/update-hashes"}
		s.env["RUSTUP_HOME"] = root
	}
}

// addBaseInterpreter shows the Python that a virtual environment was made from.
// The agent may have written the pyvenv.cfg, so it is believed only when it names
// a real Python installation.
func (s *survey) addBaseInterpreter(venv string) {
	const flags = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	file, err := os.OpenFile(filepath.Join(venv, "pyvenv.cfg"), flags, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxVenvConfig))
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		key, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(key) != "home" {
			continue
		}
		bin := filepath.Clean(strings.TrimSpace(value))
		root, err := resolve(filepath.Dir(bin), s.folder)
		if err != nil || filepath.Base(bin) != "bin" {
			return
		}
		if !s.inSystem(root) && !s.isCommonPrefix(root) && python.matches(root) {
			s.addBin(bin)
		}
		return
	}
}

// show plans a mount of path unless that would reveal too much, and reports
// whether path is there inside.
func (s *survey) show(path string) bool {
	source, err := resolve(path, s.folder)
	if err != nil || subpath.Within(s.home, source) || subpath.Within(s.folder, source) {
		return false
	}
	revealsPrivate := slices.ContainsFunc(s.private, func(dir string) bool { return overlaps(source, dir) })
	if revealsPrivate || overlaps(path, "/workspace") {
		return false
	}
	if !s.visible(path) {
		s.shown[path] = source
	} else if !s.visible(source) {
		s.shown[source] = source // path is there, but as a link that leads out
	}
	return true
}

func (s *survey) inSystem(path string) bool { return subpath.WithinAny(path, s.layout.System) }

func (s *survey) visible(path string) bool {
	return s.inSystem(path) || subpath.Within(path, s.folder) || subpath.Within(path, s.owner.Folder) || s.mounted(path)
}

func (s *survey) mounted(path string) bool {
	for ; len(path) > 1; path = filepath.Dir(path) {
		if _, ok := s.shown[path]; ok {
			return true
		}
	}
	return false
}

func (s *survey) plan() (Plan, error) {
	var plan Plan
	for _, target := range slices.Sorted(maps.Keys(s.shown)) {
		if s.mounted(filepath.Dir(target)) {
			continue
		}
		mounts, err := withoutCredentials(Mount{Source: s.shown[target], Target: target}, s.layout.Scratch)
		if err != nil {
			return Plan{}, err
		}
		plan.Mounts = append(plan.Mounts, mounts...)
	}
	for _, target := range slices.DeleteFunc(s.blanks, s.visible) {
		blank, err := makeBlank(s.layout.Scratch, true)
		if err != nil {
			return Plan{}, err
		}
		plan.Mounts = append(plan.Mounts, Mount{Source: blank, Target: target})
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		plan.Env = append(plan.Env, name+"="+s.env[name])
	}
	return plan, nil
}

func withoutRepeats(list []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, item := range list {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}
