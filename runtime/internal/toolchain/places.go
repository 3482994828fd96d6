//go:build unix

package toolchain

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A place is where a tool keeps something: at path, beneath the directory that variable names, or
// else beneath dir in the home.
type place struct{ variable, dir, path string }

func inData(path string) place   { return place{"XDG_DATA_HOME", ".local/share", path} }
func inCache(path string) place  { return place{"XDG_CACHE_HOME", ".cache", path} }
func inConfig(path string) place { return place{"XDG_CONFIG_HOME", ".config", path} }
func inHome(path string) place   { return place{"", ".", path} }

// versionPlaces hold versions that nothing on the PATH leads to. They are shown whatever the folder
// says, so a virtual environment anywhere in it finds its Python. Commands may add versions.
var versionPlaces = []place{
	inData("uv/python"), {"UV_PYTHON_INSTALL_DIR", "", ""},
	inData("pdm/python"), inData("pypoetry/python"), inData("hatch/pythons"), {"RYE_HOME", ".rye", "py"},
	inCache("node/corepack"), {"COREPACK_HOME", "", ""}, inData("pnpm/.tools"),
}

// managerPlaces are managers that a shell runs as a function, so the PATH has one version and not them.
var managerPlaces = []place{
	{"NVM_DIR", ".nvm", ""}, {"FNM_DIR", "", ""}, inData("fnm"), {"MISE_DATA_DIR", "", ""}, inData("mise"),
	{"PYENV_ROOT", ".pyenv", ""}, {"VOLTA_HOME", ".volta", ""},
}

// installPlaces are where both sides install programs.
var installPlaces = []place{
	inHome(".local/bin"), inHome("bin"), {"GOPATH", "go", "bin"}, {"GOBIN", "", ""}, {"CARGO_HOME", ".cargo", "bin"},
}

// cachePlaces hold downloaded dependencies, and none of their tools' credentials. That leaves out
// cargo's git and Go's cache/vcs, whose clones keep the addresses they came from.
var cachePlaces = []place{
	{"npm_config_cache", ".npm", "_cacache"}, inCache("pnpm"), inCache("yarn"), inHome(".yarn/berry/cache"),
	{"CARGO_HOME", ".cargo", "registry"}, inHome(".m2/repository"), inHome(".m2/wrapper"),
	{"GRADLE_USER_HOME", ".gradle", "caches/modules-2"}, {"GRADLE_USER_HOME", ".gradle", "wrapper"},
	{"GRADLE_USER_HOME", ".gradle", "jdks"},
}

// locate returns where the owner has a place, and where the tool looks for it in the sandbox. They
// differ if a variable names a directory outside the home, since the sandbox goes without that variable.
func (s *survey) locate(p place) (source, target string) {
	if p.dir != "" {
		target = filepath.Join(s.ownersHome(), p.dir, p.path)
	}
	dir := s.owner.Getenv(p.variable)
	if dir == "" {
		dir = s.owner.Getenv(strings.ToUpper(p.variable))
	}
	dir, _, _ = strings.Cut(dir, ":") // GOPATH is a list
	if p.variable == "" || !filepath.IsAbs(dir) {
		return target, target
	}
	source = filepath.Join(dir, p.path)
	if s.inHome(source) || target == "" {
		return source, source
	}
	return source, target
}

func (s *survey) addPlaces() {
	if s.ownersHome() == "" {
		return
	}
	for _, p := range installPlaces {
		source, _ := s.locate(p)
		s.layered[source] = true
	}
	for _, p := range versionPlaces {
		source, target := s.locate(p)
		s.showLayered(source, source)
		s.showLayered(source, target)
		s.stores[source], s.stores[target] = true, true
	}
	for _, p := range managerPlaces {
		root, _ := s.locate(p)
		s.result.watched.add(root)
		if !isDir(root) {
			continue
		}
		s.addInstallation(root)
		s.addManager(root)
		for _, script := range []string{"nvm.sh", "nvm-exec"} {
			s.show(filepath.Join(root, script))
		}
	}
	if s.layout.Caches {
		s.addCaches()
	}
}

func (s *survey) addCaches() {
	for _, p := range cachePlaces {
		s.showLayered(s.locate(p))
	}
	for _, tool := range []string{"uv", "pip"} {
		source, target := s.locate(inCache(tool))
		if own, _ := s.locate(place{variable: strings.ToUpper(tool) + "_CACHE_DIR"}); own != "" {
			source = own
		}
		if s.inHome(source) {
			target = source
		}
		s.showCache(source, target, "git-v*")
	}
	source, target := s.locate(place{"GOPATH", "go", "pkg/mod"})
	for _, own := range []string{s.setting(inConfig("go/env"), "GOMODCACHE"), s.owner.Getenv("GOMODCACHE")} {
		if filepath.IsAbs(own) {
			source = own
		}
	}
	if s.inHome(source) {
		target = source
	}
	s.showCache(source, target, "cache/vcs")
	if cache := s.setting(npmrc, "cache"); s.inHome(cache) {
		s.showLayered(cache+"/_cacache", cache+"/_cacache")
	}
	store := s.pnpmStore()
	s.showLayered(store, store)
}

// showCache shows a cache without the clones in it.
func (s *survey) showCache(source, target, clones string) {
	s.showLayered(source, target)
	for _, dir := range find(source, clones) {
		s.hidden = append(s.hidden, Mount{Source: dir, Target: target + strings.TrimPrefix(dir, source)})
	}
	s.result.watched.add(filepath.Dir(filepath.Join(source, clones)))
}

// showLayered shows a directory in such a way that commands can write in it.
func (s *survey) showLayered(path, target string) {
	if path == "" {
		return
	}
	s.result.watched.add(filepath.Dir(path))
	source, err := s.allowed(path)
	if err == nil && isDir(source) && !s.inFolder(target) {
		s.shown[target] = source
		s.layered[target] = true
	}
}

// pnpmStore returns the owner's store. pnpm records it in node_modules, and refuses to work there
// with another. Left to itself, it picks one on the project's filesystem, which in the sandbox
// would be the workspace.
func (s *survey) pnpmStore() string {
	for _, dir := range []string{
		s.owner.Getenv("npm_config_store_dir"), s.setting(npmrc, "store-dir"),
		s.setting(inConfig("pnpm/rc"), "store-dir"),
	} {
		if filepath.IsAbs(dir) {
			return filepath.Clean(dir)
		}
	}
	dir, _ := s.locate(inData("pnpm/store"))
	if home := s.owner.Getenv("PNPM_HOME"); filepath.IsAbs(home) {
		dir = filepath.Join(home, "store")
	}
	if sameFilesystem(s.folder, s.home) {
		return dir
	}
	top := s.folder
	for parent := filepath.Dir(top); parent != top && sameFilesystem(parent, top); parent = filepath.Dir(top) {
		top = parent
	}
	// It takes the highest directory of that filesystem that the owner can write.
	for top != s.folder && !canWrite(top) {
		next, _, _ := strings.Cut(strings.TrimPrefix(s.folder[len(top):], "/"), "/")
		top = filepath.Join(top, next)
	}
	if top == s.folder {
		return "" // it makes the same choice inside
	}
	return filepath.Join(top, ".pnpm-store")
}

func sameFilesystem(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) != nil || unix.Stat(b, &second) != nil || first.Dev == second.Dev
}

func canWrite(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }
