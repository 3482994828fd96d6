package git

import (
	"io/fs"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// target is a held path, with its letter case folded.
type target struct{ path, reason string }

// hookNames matter where core.hooksPath is a directory that holds other things too.
var hookNames = strings.Fields(`applypatch-msg commit-msg prepare-commit-msg update proc-receive push-to-checkout
	reference-transaction sendemail-validate fsmonitor-watchman pre-applypatch pre-auto-gc pre-commit pre-merge-commit
	pre-push pre-rebase pre-receive post-applypatch post-checkout post-commit post-index-change post-merge post-receive
	post-rewrite post-update`)

// covers includes the target's parents, since a link in place of one would move it.
func (t target) covers(folded string) bool {
	return subpath.Within(folded, t.path) || subpath.Within(t.path, folded)
}

// targetFinder follows a repository's settings and links to the files of the
// folder that git would run or take more settings from.
type targetFinder struct {
	fsys   fs.FS
	folder string
	found  []target
	// configs counts the files read, since includes can form a loop.
	configs int
}

const maxConfigs = 100

// findTargets looks at the repository whose worktree is dir, and at dir itself
// if it is a bare one.
func findTargets(fsys fs.FS, folder, dir string, bare bool) []target {
	f := targetFinder{fsys: fsys, folder: folder}
	if f.worktree(dir); bare {
		f.repository(dir, dir)
	}
	return f.found
}

func (f *targetFinder) worktree(dir string) {
	gitDir := path.Join(dir, ".git")
	info, err := fs.Lstat(f.fsys, gitDir)
	if err != nil {
		return
	}
	ok := true
	if !info.IsDir() {
		gitDir, ok = f.follow(gitDir, "")
		if pointer, isPointer := strings.CutPrefix(firstLine(f.fsys, gitDir), "gitdir: "); ok && isPointer {
			gitDir, ok = locate(f.folder, dir, pointer)
		}
	}
	if ok {
		f.repository(dir, gitDir)
	}
}

func (f *targetFinder) repository(worktree, gitDir string) {
	common := gitDir
	if pointer := firstLine(f.fsys, path.Join(gitDir, "commondir")); pointer != "" {
		if dir, ok := locate(f.folder, gitDir, pointer); ok {
			common = dir
		}
	}
	f.config(worktree, path.Join(common, "config"))
	f.config(worktree, path.Join(gitDir, "config.worktree"))
	f.hooks(path.Join(common, "hooks"))
}

func (f *targetFinder) config(worktree, name string) {
	const reason = "git reads settings from it"
	dir := path.Dir(name)
	name, ok := f.follow(name, reason)
	if f.configs++; !ok || f.configs > maxConfigs {
		return
	}
	content, _ := readSmall(f.fsys, name)
	settings, _ := parseConfig(content)
	for _, s := range settings {
		switch {
		case s.value == "":
		case s.isInclude():
			if included, ok := locate(f.folder, dir, s.value); ok {
				f.add(included, reason)
				f.config(worktree, included)
			}
		case s.name() == "core.hookspath":
			if hooks, ok := locate(f.folder, worktree, s.value); ok {
				for _, held := range hookPaths(worktree, hooks) {
					f.add(held, "git runs it as a hook (core.hooksPath)")
				}
				f.hooks(hooks)
			}
		case s.name() == "core.fsmonitor" && strings.Contains(s.value, "/"):
			if program, ok := locate(f.folder, worktree, s.value); ok {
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
	if !ok {
		return
	}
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
		if link, ok = locate(f.folder, resolved, link); err != nil || !ok || links == maxLinks {
			return "", false
		}
		resolved, name, links = ".", path.Join(link, name), links+1
		if reason != "" {
			f.add(name, reason)
		}
	}
	return resolved, true
}

func (f *targetFinder) add(name, reason string) {
	if name != "." {
		f.found = append(f.found, target{pathglob.Fold(name), reason})
	}
}
