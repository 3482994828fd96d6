//go:build unix

package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxVenvConfig bounds what is read of a pyvenv.cfg.
const maxVenvConfig = 16 << 10

var venvNames = []string{".venv", "venv", "env"}

// A Venv is a virtual environment of Python's.
type Venv struct {
	Dir string
	// Bin is the directory of the Python that it was made from.
	Bin string
	// Shown means that the plan has that Python.
	Shown bool

	written time.Time
}

// readVenv returns a Venv with no Bin if dir is none.
func (s *survey) readVenv(dir string) Venv {
	config := filepath.Join(dir, "pyvenv.cfg")
	text := readSmall(config, maxVenvConfig)
	// The time is taken after the text, so that it is no older. Nobody can set it.
	changed := stampOf(config).changed
	venv := Venv{Dir: dir, written: time.Unix(changed.Unix())}
	if changed.Sec == 0 {
		return venv
	}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(key) == "home" && filepath.IsAbs(strings.TrimSpace(value)) {
			venv.Bin = filepath.Clean(strings.TrimSpace(value))
			break
		}
	}
	return venv
}

// addVenvs is for the folder's virtual environments. Most need nothing, since their Python is the
// system's or a manager's. Any other is shown only for one that is older than the agent's access.
func (s *survey) addVenvs() {
	dirs := slices.Clone(s.layout.Venvs)
	for _, name := range venvNames {
		dirs = append(dirs, filepath.Join(s.folder, name))
	}
	for _, dir := range withoutRepeats(dirs) {
		s.result.watched.add(filepath.Join(dir, "pyvenv.cfg"))
		venv := s.readVenv(dir)
		if venv.Bin == "" {
			continue
		}
		if resolved := RealPath(dir); s.inFolder(resolved) {
			if s.predatesAgent(venv.written) {
				s.addInterpreter(venv)
			}
		} else if !s.addLinkedVenv(dir) && !s.visible(resolved) {
			venv.Bin = resolved + "/bin"
		}
		venv.Shown = s.visible(venv.Bin) && s.visible(RealPath(venv.Bin))
		if s.inSystem(venv.Bin) && venv.Shown || s.hasPython(venv.Bin) {
			s.result.Venvs = append(s.result.Venvs, venv)
		}
	}
}

func (s *survey) predatesAgent(written time.Time) bool {
	return s.layout.Since.IsZero() || !written.After(s.layout.Since)
}

// addLinkedVenv is for a link from the folder to an environment outside it. It must be older than
// the agent's access, and absolute, since moving a relative one changes where it leads.
func (s *survey) addLinkedVenv(link string) bool {
	target, _ := os.Readlink(link)
	var stat unix.Stat_t
	if unix.Lstat(link, &stat) != nil || !s.predatesAgent(time.Unix(stat.Ctim.Unix())) {
		return false
	}
	if !filepath.IsAbs(target) || !s.inFolder(RealPath(filepath.Dir(link))) {
		return false
	}
	target = filepath.Clean(target)
	s.addBin(target + "/bin")
	return s.visible(target + "/bin")
}

func (s *survey) hasPython(bin string) bool {
	_, err := s.allowed(bin)
	return err == nil && slices.ContainsFunc(slices.Concat(find(bin, "python*"), find(bin, "pypy*")), isProgram)
}

// addInterpreter shows the Python that a virtual environment was made from, if that is a real installation.
func (s *survey) addInterpreter(venv Venv) {
	if filepath.Base(venv.Bin) != "bin" {
		return
	}
	root, err := resolve(filepath.Dir(venv.Bin), s.folder)
	if err != nil || s.visible(venv.Bin) && s.visible(root+"/lib") {
		return
	}
	if !s.isCommonPrefix(root) && python.matches(root) {
		s.addBin(venv.Bin)
	}
}

// maxFolderDirs bounds a search for virtual environments, which goes level by level.
const maxFolderDirs = 50_000

// A VenvFinder finds a folder's virtual environments. It remembers each directory's listing, so a
// repeated search costs one stat a directory. The zero value is ready; it is not safe for concurrent use.
type VenvFinder struct{ listings map[string]listing }

type listing struct {
	stamp  stamp
	isVenv bool
	dirs   []string
	links  []string // those named as environments are
}

// Find follows no link, but lists those that are named as environments are.
func (f *VenvFinder) Find(folder string) (venvs []string) {
	listings := make(map[string]listing, len(f.listings))
	for queue := []string{folder}; len(queue) > 0 && len(listings) < maxFolderDirs; queue = queue[1:] {
		dir := queue[0]
		known := f.listings[dir]
		if now := stampOf(dir); now != known.stamp {
			known = list(dir)
			known.stamp = now
		}
		listings[dir] = known
		if known.isVenv && dir != folder {
			venvs = append(venvs, dir)
		} else {
			venvs = append(venvs, known.links...)
			queue = append(queue, known.dirs...)
		}
	}
	f.listings = listings
	return venvs
}

func list(dir string) (found listing) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if name == "pyvenv.cfg" {
			found.isVenv = true
		}
		if entry.Type() == os.ModeSymlink && slices.Contains(venvNames, name) {
			found.links = append(found.links, filepath.Join(dir, name))
		}
		if entry.IsDir() && name != ".git" && name != "node_modules" && name != "__pycache__" {
			found.dirs = append(found.dirs, filepath.Join(dir, name))
		}
	}
	return found
}
