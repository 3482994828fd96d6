package git

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// A worktree or submodule is a pair of pointers: its .git file names a git directory,
// whose gitdir or core.worktree names it back. This file proves such a pair inert. Both
// ends must be where holds apply, and the new worktree must bring no hook to life.

// isInertPair reports whether a worktree and a git directory point at each other, harmlessly.
func (h *Holds) isInertPair(worktree, gitDir string) bool {
	outermost, inside := Dir(gitDir)
	if !h.proving() || !inside || !h.isPlainWorktree(worktree, path.Dir(outermost)) || h.hasLink(gitDir) {
		return false
	}
	pointer, ok := strings.CutPrefix(h.onlyLine(path.Join(worktree, DirName)), "gitdir: ")
	if !ok || !h.names(worktree, pointer, gitDir) {
		return false
	}
	if isRegistration(gitDir) {
		// Any other git directory is judged only while it has a HEAD, which a worktree can do without.
		ok = isGitDirName(path.Dir(path.Dir(gitDir))) && h.onlyLine(gitDir+"/commondir") == "../.." &&
			h.names(gitDir, h.onlyLine(gitDir+"/gitdir"), path.Join(worktree, DirName))
	} else {
		ok = isSubmoduleDir(gitDir) && !mayExist(h.After, gitDir+"/commondir") && h.namesOnly(gitDir, worktree)
	}
	return ok && !h.wakesTargets(worktree)
}

// pointsInertly is isInertPair for a worktree and the git directory that it names.
func (h *Holds) pointsInertly(worktree string) bool {
	return h.proving() && h.isInertPair(worktree, h.openCheckout(h.After, worktree).gitDir)
}

// isNamedInertly is isInertPair for a git directory and the worktree that it names.
func (h *Holds) isNamedInertly(gitDir string) bool {
	worktree, ok := h.layout().Worktree(h.After, gitDir)
	return ok && h.isInertPair(worktree, gitDir)
}

func isSubmoduleDir(gitDir string) bool {
	outermost, inside := Dir(gitDir)
	return inside && strings.Contains(gitDir[len(outermost):], "/modules/") && !isRegistration(gitDir)
}

// isPlainWorktree reports an ordinary directory beneath top. The owner's git will check
// the agent's commits out there, so nothing in it may be held for its sake.
func (h *Holds) isPlainWorktree(dir, top string) bool {
	if dir == top || top != "." && !subpath.Within(dir, top) || inDotGit(pathglob.Fold(dir)) || h.hasLink(dir) {
		return false
	}
	strict := &Holds{Before: h.Before, After: h.After, Folder: h.Folder, Shared: h.Shared}
	strict.Extra, strict.Hooks = h.Extra, h.Hooks
	return strict.WouldHold(dir) == "" && !strict.inGitDir(dir)
}

func (h *Holds) inGitDir(name string) bool {
	for d := h.directory(name); d != nil; d = d.outer {
		if d.isGitDir {
			return true
		}
	}
	return false
}

// namesOnly reports whether a submodule's settings name that worktree, and nothing
// that git would look for relative to it.
func (h *Holds) namesOnly(gitDir, worktree string) bool {
	named := false
	for _, s := range settingsIn(h.After, gitDir+"/config") {
		switch s.name() {
		case "core.worktree":
			if !h.names(gitDir, s.value, worktree) {
				return false
			}
			named = true
		case "core.hookspath", "core.fsmonitor", "include.path", "includeif.*.path":
			return false
		}
	}
	return named
}

// names reports whether text, written in dir, can mean nothing but target. A path that
// is not clean could go through a link and back.
func (h *Holds) names(dir, text, target string) bool {
	if text != path.Clean(text) || text != strings.TrimSpace(text) || text[0] == '~' {
		return false
	}
	located, ok := h.layout().locate(dir, text)
	return ok && located == target
}

// onlyLine returns the content of a plain file of one line, or else "".
func (h *Holds) onlyLine(name string) string {
	content, _ := readSmall(h.After, name)
	line := strings.TrimSuffix(string(content), "\n")
	if strings.ContainsAny(line, "\x00\r\n") || isLink(h.After, name) || h.changes[name].HasOtherNames {
		return ""
	}
	return line
}

// hasLink reports a link at or above a path, on either side.
func (h *Holds) hasLink(name string) bool {
	for ; name != ""; name = parent(name) {
		if isLink(h.Before, name) || isLink(h.After, name) {
			return true
		}
	}
	return false
}

// wakesTargets reports whether git, once run in a new worktree, would find hooks or
// settings that reached the folder as plain files. A relative core.hooksPath does that.
func (h *Holds) wakesTargets(worktree string) bool {
	var targets targetSet
	targets.find(h.finder(h.After), worktree, false)
	// The owner's settings stay in force if a change to them is held.
	c := h.openCheckout(h.After, worktree)
	if c.gitDir != "" {
		old := h.finder(h.Before)
		old.targetSet = &targets
		old.repository(worktree, c.common)
	}
	return slices.ContainsFunc(targets.names, func(name string) bool {
		if worktree != "." && !subpath.Within(name, worktree) {
			return !inDotGit(name) && h.targetReason(name) == ""
		}
		return !h.isExtra(pathglob.Fold(name)) && (mayExist(h.Before, name) || h.hasLink(name))
	})
}

// leadsToWorktree reports whether a git directory names a worktree at or beneath a
// path. A link there would have the owner's git write wherever it points.
func (h *Holds) leadsToWorktree(name string) bool {
	folded := pathglob.Fold(name)
	within := func(worktree string) bool { return subpath.Within(worktree, folded) }
	return slices.ContainsFunc(h.worktreesNamedFrom(path.Dir(name)), within)
}

// worktreesNamedFrom lists, folded, the submodules and linked worktrees of the
// repositories at and above dir.
func (h *Holds) worktreesNamedFrom(dir string) []string {
	worktrees, known := h.named[dir]
	if known {
		return worktrees
	}
	gitDirs := []string{path.Join(dir, DirName)}
	if dir != "." {
		worktrees = slices.Clip(h.worktreesNamedFrom(path.Dir(dir)))
	} else if h.Shared != "" {
		gitDirs = append(gitDirs, SharedDir)
	}
	for _, gitDir := range gitDirs {
		for _, fsys := range []fs.FS{h.Before, h.After} {
			worktrees = h.appendNamed(worktrees, fsys, gitDir+"/modules")
			worktrees = h.appendNamed(worktrees, fsys, gitDir+"/worktrees")
		}
	}
	if h.named == nil {
		h.named = map[string][]string{}
	}
	h.named[dir] = worktrees
	return worktrees
}

// appendNamed adds the worktrees of the git directories beneath dir. A submodule's
// name may have slashes, so they can lie at any depth.
func (h *Holds) appendNamed(worktrees []string, fsys fs.FS, dir string) []string {
	entries, _ := fs.ReadDir(fsys, dir)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		child := path.Join(dir, entry.Name())
		if worktree, ok := h.layout().Worktree(fsys, child); ok {
			worktrees = append(worktrees, pathglob.Fold(worktree))
		}
		isStore := entry.Name() == "objects" && mayExist(fsys, child+"/pack") && !mayExist(fsys, child+"/config")
		if !isStore {
			worktrees = h.appendNamed(worktrees, fsys, child)
		}
	}
	return worktrees
}
