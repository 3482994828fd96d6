//go:build unix

package toolchain

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

const standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Layout describes the sandbox that a [Plan] is for.
type Layout struct {
	System  []string // host directories that it shows already, such as /usr
	Given   []string // more that it shows at their own paths, because the owner named them
	Image   bool     // an image's own files stand in for the System directories
	Tenant  bool     // the folder is not the owner's: it has no say, and gets none of the owner's settings
	Caches  bool     // the owner's downloaded dependencies are shown
	Home    string   // a path of its private $HOME that no toolchain covers
	Scratch string   // a host directory for Discover's own files, out of the sandbox's reach

	// Venvs are the folder's virtual environments, besides those at its top and on the PATH.
	Venvs []string
	// Since is when an agent could first write the folder. What was written later chooses no mount.
	// Zero means that none has yet.
	Since time.Time
}

// Plan makes the owner's toolchains work in a sandbox.
type Plan struct {
	Mounts []Mount  // none changes the host's files; to be made in this order
	Env    []string // PATH, what tells each tool where it lives, and the tools' settings
	// Settings are the tools' files of settings, less credentials, by their paths in the owner's home.
	Settings map[string][]byte
	// Private are directories outside the home that tools write, so the sandbox needs its own there.
	Private []string
	// Missing has, by name, the path of each program that the owner would run and the sandbox lacks.
	Missing map[string]string
	// Withheld are the owner's settings that it goes without.
	Withheld []Withheld
	// Venvs are the folder's virtual environments whose Python the owner has.
	Venvs []Venv

	watched watchList
}

// Stale reports whether anything that the plan was made from has changed.
func (p Plan) Stale() bool { return p.watched.changed() }

// Discover plans for the toolchains on the owner's PATH, the versions that their managers keep,
// their settings, and the interpreters behind the folder's virtual environments.
func (o Owner) Discover(layout Layout) (Plan, error) {
	s := newSurvey(o, layout)
	if !layout.Tenant {
		s.addPlaces()
	}
	s.addPath()
	if !layout.Tenant {
		s.addLibraryPath()
		s.addVenvs()
		s.addSettings()
	}
	s.addVariables()
	return s.plan()
}

// A survey gathers a plan.
type survey struct {
	owner        Owner
	layout       Layout
	home, folder string   // without symbolic links
	homes        []string // the home, and the name by which $HOME has it
	private      []string // without symbolic links

	shown   map[string]string // target to source
	layered map[string]bool   // targets that take writes
	stores  map[string]bool   // targets that hold installations
	hidden  []Mount           // directories to cover in what is shown
	visited map[string]bool
	path    []string
	env     map[string]string
	result  Plan
}

func newSurvey(o Owner, layout Layout) *survey {
	s := &survey{
		owner: o, layout: layout, home: RealPath(o.Getenv("HOME")), folder: RealPath(o.Folder),
		shown: map[string]string{}, layered: map[string]bool{}, stores: map[string]bool{},
		visited: map[string]bool{}, env: map[string]string{},
		private: []string{"/proc", "/sys", "/dev"},
		result:  Plan{Settings: map[string][]byte{}, Missing: map[string]string{}, watched: watchList{}},
	}
	if s.home != "" {
		s.homes = []string{filepath.Clean(o.Getenv("HOME")), s.home}
	}
	for _, dir := range o.Private {
		s.private = append(s.private, RealPath(dir))
	}
	for _, dir := range secretDirs {
		s.private = append(s.private, RealPath(filepath.Join(s.home, dir)))
	}
	return s
}

// addPath shows the directories of the PATH. One that is absent stays on it, since it may appear.
func (s *survey) addPath() {
	for _, dir := range filepath.SplitList(s.owner.Getenv("PATH")) {
		dir = s.owner.expandHome(dir) // as bash does
		if !filepath.IsAbs(dir) {
			// One such as node_modules/.bin shows nothing, and is searched from where a command runs.
			if dir != "" && !s.layout.Tenant {
				s.path = append(s.path, dir)
			}
			continue
		}
		dir = filepath.Clean(dir)
		s.addPathEntry(dir)
		if s.visible(dir) || !s.layout.Tenant && !subpath.Within(s.home, RealPath(dir)) {
			s.path = append(s.path, dir)
		}
	}
	path := slices.Concat(s.path, filepath.SplitList(standardPath))
	// Where pip, go, cargo and pnpm install programs inside.
	for _, home := range []string{s.ownersHome(), s.layout.Home} {
		if home != "" {
			path = append(path, home+"/.local/bin", home+"/go/bin", home+"/.cargo/bin", home+"/.local/share/pnpm")
		}
	}
	s.env["PATH"] = strings.Join(withoutRepeats(path), ":")
}

// addLibraryPath shows the libraries that the owner has the linker look for.
func (s *survey) addLibraryPath() {
	for _, dir := range filepath.SplitList(s.owner.Getenv("LD_LIBRARY_PATH")) {
		if matchesAny(filepath.Base(dir), "lib", "lib32", "lib64") && len(find(dir, "*.so*")) > 0 {
			s.show(filepath.Clean(dir))
		}
	}
}

// show plans a mount of path unless that would reveal too much, and reports
// whether path is there inside.
func (s *survey) show(path string) bool {
	if !s.inSystem(path) {
		s.result.watched.add(filepath.Dir(path))
	}
	source, err := s.allowed(path)
	if err != nil {
		return false
	}
	if !s.visible(path) {
		s.shown[path] = source
	} else if !s.visible(source) {
		s.shown[source] = source // path is there, but as a link that leads out
	}
	return true
}

var errRevealing = errors.New("it would reveal too much")

// allowed resolves a path that the sandbox may see.
func (s *survey) allowed(path string) (source string, err error) {
	source, err = resolve(path, s.folder)
	if err != nil {
		return "", err
	}
	revealsPrivate := slices.ContainsFunc(s.private, func(dir string) bool { return overlaps(source, dir) })
	if revealsPrivate || subpath.Within(s.home, source) || subpath.Within(s.folder, source) ||
		overlaps(path, "/workspace") {
		return "", errRevealing
	}
	return source, nil
}

// ownersHome is $HOME as the owner's tools write it, or "" if the sandbox does not take it.
func (s *survey) ownersHome() string {
	if s.layout.Tenant || len(s.homes) == 0 {
		return ""
	}
	return s.homes[0]
}

func (s *survey) inHome(path string) bool { return subpath.WithinAny(path, s.homes) }

func (s *survey) inSystem(path string) bool { return subpath.WithinAny(path, s.layout.System) }

func (s *survey) inFolder(path string) bool {
	return subpath.Within(path, s.folder) || subpath.Within(path, s.owner.Folder)
}

func (s *survey) visible(path string) bool {
	// A home beneath a system directory is covered.
	covered := s.inHome(path) && s.inSystem(s.home)
	inSystem := s.inSystem(path) && !covered
	return inSystem || s.inFolder(path) || s.mounted(path) || subpath.WithinAny(path, s.layout.Given)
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
	plan := s.result
	filter := credentialFilter{scratch: s.layout.Scratch, stores: s.stores, watched: plan.watched}
	for _, target := range slices.Sorted(maps.Keys(s.shown)) {
		if s.mounted(filepath.Dir(target)) {
			continue
		}
		mounts, err := filter.apply(Mount{Source: s.shown[target], Target: target, Layered: s.layered[target]})
		if err != nil {
			return Plan{}, err
		}
		plan.Mounts = append(plan.Mounts, mounts...)
	}
	for _, dir := range s.hidden {
		if !s.mounted(dir.Target) {
			continue
		}
		blank, err := makeBlank(s.layout.Scratch, dir.Source, true)
		if err != nil {
			return Plan{}, err
		}
		plan.Mounts = append(plan.Mounts, Mount{Source: blank, Target: dir.Target, Layered: true})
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
