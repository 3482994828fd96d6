package git

import (
	"io/fs"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// targetSet holds the paths that a repository takes programs or settings from, with
// their letter case folded. Each maps to the reason for holding it.
type targetSet struct {
	paths map[string]string
	// parents are held too, since a link in place of one would move what is in it.
	parents map[string]string
	// names has the paths as they are spelt.
	names []string
}

func (s *targetSet) empty() bool { return len(s.paths) == 0 }

func (s *targetSet) add(name, reason string) {
	if s.empty() {
		s.paths, s.parents = map[string]string{}, map[string]string{}
	}
	if name == "." || s.paths[pathglob.Fold(name)] != "" {
		return
	}
	s.names = append(s.names, name)
	name = pathglob.Fold(name)
	s.paths[name] = reason
	for dir := parent(name); dir != "" && s.parents[dir] == ""; dir = parent(dir) {
		s.parents[dir] = reason
	}
}

// reason says why a folded path is held, or returns "".
func (s *targetSet) reason(folded string) string {
	for name := folded; name != "" && !s.empty(); name = parent(name) {
		if reason := s.paths[name]; reason != "" {
			return reason
		}
	}
	return s.parents[folded]
}

// parent returns "" for a name at the top of the folder.
func parent(name string) string { return name[:max(0, strings.LastIndexByte(name, '/'))] }

// hookNames matter where core.hooksPath is a directory that holds other things too.
var hookNames = strings.Fields(`applypatch-msg commit-msg prepare-commit-msg update proc-receive push-to-checkout
	reference-transaction sendemail-validate fsmonitor-watchman pre-applypatch pre-auto-gc pre-commit pre-merge-commit
	pre-push pre-rebase pre-receive post-applypatch post-checkout post-commit post-index-change post-merge post-receive
	post-rewrite post-update`)

// overlaps reports whether either path is, or lies in, the other.
func overlaps(a, b string) bool { return subpath.Within(a, b) || subpath.Within(b, a) }

// targetFinder follows a repository's settings and links to the files of the
// folder that git would run or take more settings from.
type targetFinder struct {
	*targetSet
	fsys   fs.FS
	layout Layout
	// hooksPaths are the owner's own, for every repository.
	hooksPaths []string
	// listed holds the hooks directories that have been read, which many settings may name.
	listed map[string]bool
	// configs counts the files read, since includes can form a loop.
	configs int
}

const maxConfigs = 100

// find adds the targets of the repository whose worktree is dir, and of dir itself
// if it is a bare one.
func (s *targetSet) find(f targetFinder, dir string, bare bool) {
	f.targetSet = s
	f.worktree(dir)
	if bare {
		f.repository(dir, dir)
	}
}

func (f *targetFinder) worktree(dir string) {
	gitDir := path.Join(dir, DirName)
	info, err := fs.Lstat(f.fsys, gitDir)
	if err != nil {
		return
	}
	ok := true
	if !info.IsDir() {
		gitDir, ok = f.follow(gitDir, "")
		if pointer, isPointer := strings.CutPrefix(firstLine(f.fsys, gitDir), "gitdir: "); ok && isPointer {
			gitDir, ok = f.layout.locate(dir, pointer)
		}
	}
	if ok {
		f.repository(dir, gitDir)
	}
}

func (f *targetFinder) repository(worktree, gitDir string) {
	common := gitDir
	if pointer := firstLine(f.fsys, path.Join(gitDir, "commondir")); pointer != "" {
		if dir, ok := f.layout.locate(gitDir, pointer); ok {
			common = dir
		}
	}
	f.config(worktree, path.Join(common, "config"))
	f.config(worktree, path.Join(gitDir, "config.worktree"))
	f.hooks(path.Join(common, "hooks"))
	for _, hooks := range f.hooksPaths {
		f.hooksPath(worktree, hooks)
	}
}

func (f *targetFinder) hooksPath(worktree, value string) {
	hooks, ok := f.layout.locate(worktree, value)
	if !ok {
		return
	}
	for _, held := range hookPaths(worktree, hooks) {
		f.add(held, "git runs it as a hook (core.hooksPath)")
	}
	f.hooks(hooks)
}

func (f *targetFinder) config(worktree, name string) {
	const reason = "git reads settings from it"
	dir := path.Dir(name)
	name, ok := f.follow(name, reason)
	f.configs++
	if !ok || f.configs > maxConfigs {
		return
	}
	for _, s := range settingsIn(f.fsys, name) {
		switch {
		case s.value == "":
		case s.isInclude():
			if included, ok := f.layout.locate(dir, s.value); ok {
				f.add(included, reason)
				f.config(worktree, included)
			}
		case s.name() == "core.hookspath":
			f.hooksPath(worktree, s.value)
		case s.name() == "core.fsmonitor" && strings.Contains(s.value, "/"):
			if program, ok := f.layout.locate(worktree, s.value); ok {
				f.add(program, "git runs it (core.fsmonitor)")
			}
		}
	}
}

// hookPaths returns what to hold for a hooks directory: all of it, unless that
// would be the whole worktree.
func hookPaths(worktree, hooks string) (paths []string) {
	if !subpath.Within(worktree, hooks) {
		return []string{hooks}
	}
	for _, name := range hookNames {
		paths = append(paths, path.Join(hooks, name))
	}
	return paths
}

// hooks finds the scripts that a hooks directory links to.
func (f *targetFinder) hooks(dir string) {
	const reason = "a git hook links to it"
	dir, ok := f.follow(dir, reason)
	if !ok || f.listed[dir] {
		return
	}
	f.listed[dir] = true
	entries, _ := fs.ReadDir(f.fsys, dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			f.follow(path.Join(dir, entry.Name()), reason)
		}
	}
}

// follow resolves the links in a path, as long as they stay in the folder. With
// a reason, it holds each path that a link leads to.
func (f *targetFinder) follow(name, reason string) (resolved string, ok bool) {
	resolved = "."
	for links := 0; name != ""; {
		var first string
		first, name, _ = strings.Cut(name, "/")
		next := path.Join(resolved, first)
		if !isLink(f.fsys, next) {
			resolved = next
			continue
		}
		link, err := fs.ReadLink(f.fsys, next)
		if err != nil || links == maxLinks {
			return "", false
		}
		link, ok = f.layout.locate(resolved, link)
		if !ok {
			return "", false
		}
		resolved, name = ".", path.Join(link, name)
		links++
		if reason != "" {
			f.add(name, reason)
		}
	}
	return resolved, true
}
