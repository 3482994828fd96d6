package git

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

// Holds judges the paths of one commit. It remembers what it has read, so make
// one for each commit. It is not safe for concurrent use.
type Holds struct {
	// Before is the folder, and After is the folder with the agent's changes.
	// Neither is filtered by the rules. Some of those changes may stay behind, so
	// what either calls for is held.
	Before, After fs.FS
	// Folder is the folder's absolute path, which config files may use.
	Folder string
	// Shared is that of [Layout].
	Shared string
	// Extra lists more paths to hold, with all in them; see [Report.Held].
	Extra []string
	// Hooks are the owner's values of core.hooksPath for every repository; see [Report.Hooks].
	Hooks []string
	// Provenance, if set, lets [Holds.Judge] pass the owner's own versions of held files.
	Provenance Provenance

	dirs  map[string]*directory
	named map[string][]string
	// changes and checkouts are set by Judge.
	changes   map[string]Change
	checkouts map[string]*checkout
}

func (h *Holds) layout() Layout { return Layout{h.Folder, h.Shared} }

func (h *Holds) finder(fsys fs.FS) targetFinder {
	return targetFinder{fsys: fsys, layout: h.layout(), hooksPaths: h.Hooks, listed: map[string]bool{}}
}

// directory is what a directory means for the paths beneath it.
type directory struct {
	path     string
	isGitDir bool
	// targets are what the repository here, if any, takes programs or settings from.
	targets targetSet
	// outer is the nearest directory above that is a git directory or has targets.
	outer *directory
}

var settingsFiles = []string{"config", "config.worktree", "commondir", "gitdir"}

const editorRunsIt = "an editor may run what it names"

// toolFiles are run or obeyed by the owner's tools, in whichever directory.
var toolFiles = []struct {
	reason string
	paths  []string
}{
	{"git hooks run it", strings.Fields(`.husky .githooks .pre-commit-config.yaml .lefthook
		lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml lefthook-local.yml .lefthook-local.yml`)},
	{"git reads settings from it", []string{".gitconfig"}},
	{editorRunsIt, strings.Fields(`.vscode/tasks.json .vscode/settings.json .vscode/launch.json
		.vscode/mcp.json .zed/tasks.json .zed/settings.json .zed/debug.json .idea/workspace.xml .idea/runconfigurations
		.idea/watchertasks.xml .idea/startuptasks.xml .devcontainer/devcontainer.json .devcontainer.json
		.exrc .nvimrc .nvim.lua .dir-locals.el`)},
	{"a coding agent may run what it names", strings.Fields(`.mcp.json .claude/settings.json .claude/settings.local.json
		.claude/hooks .claude/commands .claude/agents .claude/skills .cursor/mcp.json .cursor/hooks.json .cursor/hooks
		.cursor/cli.json .codex/config.toml .gemini/settings.json .aider.conf.yml opencode.json`)},
	{"a shell may run it on entering the directory", []string{".envrc"}},
}

// Reason says why the change to a path must wait for the owner, or returns ""
// if it can be committed. Ask it about each final path that is added, changed or
// deleted, including those that a renamed directory holds. A directory itself
// always passes. Letter case never matters.
func (h *Holds) Reason(name string) string {
	reason := h.WouldHold(name)
	if reason != "" && !isFile(h.Before, name) && !isFile(h.After, name) {
		return ""
	}
	return reason
}

// DirReason is Reason for a path that is no file in After. It saves looking at every
// directory above it.
func (h *Holds) DirReason(name string) string {
	if !isFile(h.Before, name) {
		return ""
	}
	return h.WouldHold(name)
}

// UndoReason is Reason for a file that an undo would bring back or change, where
// After is the folder too. The old content is not at hand, and may date from when
// the directory was no repository, so the name alone decides.
func (h *Holds) UndoReason(name string) string {
	dir := path.Dir(name)
	// What is written in a .git directory is judged whether or not it has a HEAD.
	alwaysJudged := isGitDirName(dir) || inDotGit(dir) && (isRefDir(dir) || path.Base(dir) == "logs")
	switch base := pathglob.Fold(path.Base(name)); {
	case base == DirName:
		return "it points git at another directory"
	case h.leadsToWorktree(name):
		return "git would follow a link in place of a submodule or worktree"
	case alwaysJudged:
	case base == "head" && !isHead(h.Before, name):
		return "it may make a repository of its directory"
	case slices.Contains(settingsFiles, base) && h.directory(dir).isGitDir:
		return "git reads settings from it"
	}
	return h.WouldHold(name)
}

// WouldHold is Reason for a file that need not exist.
func (h *Holds) WouldHold(name string) string {
	folded := pathglob.Fold(name)
	if reason := h.programReason(name); reason != "" && !h.isOwnersOwn(name) {
		return reason
	}
	if path.Base(folded) == DirName && isFile(h.After, name) {
		if path.Base(name) != DirName || !h.pointsInertly(path.Dir(name)) {
			return "it points git at another directory"
		}
	}
	if path.Base(folded) == "head" && h.wakesRepository(name) {
		return "it makes a repository of a directory that has hooks or settings"
	}
	if name == "." {
		return ""
	}
	for d := h.directory(path.Dir(name)); d != nil; d = d.outer {
		if d.isGitDir {
			if reason := h.judgeInGitDir(d.path, name); reason != "" {
				return reason
			}
		}
	}
	return ""
}

// programReason says why a file of a worktree is held: some program runs or obeys it.
func (h *Holds) programReason(name string) string {
	if reason := toolReason(pathglob.Fold(name)); reason != "" {
		return reason
	}
	return h.targetReason(name)
}

// targetReason says which of git's settings or hooks leads to a path, or returns "".
func (h *Holds) targetReason(name string) string {
	folded := pathglob.Fold(name)
	if h.isExtra(folded) {
		return "the owner's git takes hooks or settings from it"
	}
	if name == "." {
		return ""
	}
	for d := h.directory(path.Dir(name)); d != nil; d = d.outer {
		if reason := d.targets.reason(folded); reason != "" {
			return reason
		}
	}
	return ""
}

func (h *Holds) isExtra(folded string) bool {
	return slices.ContainsFunc(h.Extra, func(extra string) bool { return overlaps(pathglob.Fold(extra), folded) })
}

func toolReason(folded string) string {
	for rest := folded; rest != ""; _, rest, _ = strings.Cut(rest, "/") {
		// Packages ship such files by accident, and no tool looks for them there.
		if subpath.Within(rest, "node_modules") || subpath.Within(rest, "site-packages") {
			return ""
		}
		if strings.HasSuffix(rest, ".code-workspace") && !strings.Contains(rest, "/") {
			return editorRunsIt
		}
		for _, group := range toolFiles {
			for _, file := range group.paths {
				if file[0] == rest[0] && overlaps(file, rest) {
					return group.reason
				}
			}
		}
	}
	return ""
}

var execStep = lazy.Regexp(`(?m)^\s*(x|exec)\s`)

func (h *Holds) judgeInGitDir(gitDir, name string) string {
	inner := pathglob.Fold(strings.TrimPrefix(name, gitDir+"/"))
	switch {
	case subpath.Within(inner, "hooks"):
		if !strings.HasSuffix(inner, ".sample") {
			return "git runs it as a hook"
		}
	case inner == "config" || inner == "config.worktree":
		return h.judgeConfig(gitDir, name)
	case inner == "commondir" || inner == "gitdir" || inner == "objects/info/alternates":
		registers := name == gitDir+"/commondir" || name == gitDir+"/gitdir"
		inert := registers && isRegistration(gitDir) && h.isNamedInertly(gitDir)
		if isFile(h.After, name) && !inert {
			return "it points git at another directory"
		}
	case inner == "rebase-merge/git-rebase-todo":
		if todo, err := readSmall(h.After, name); !isAbsent(err) && (err != nil || execStep().Match(todo)) {
			return "git rebase would run a command from it"
		}
	}
	if isLink(h.After, name) {
		return "it points git at another file"
	}
	return ""
}

func (h *Holds) judgeConfig(gitDir, name string) string {
	before, errBefore := readSmall(h.Before, name)
	after, errAfter := readSmall(h.After, name)
	unreadable := errBefore != nil && !isAbsent(errBefore) || errAfter != nil && !isAbsent(errAfter)
	if unreadable || isLink(h.After, name) {
		return "git reads settings from it, and it is not a plain, readable file"
	}
	// Removing the file and writing it again must not be a way to change a remote.
	whole := errBefore != nil && !isHead(h.Before, gitDir+"/HEAD") ||
		errAfter != nil && gitDir != DirName && gitDir != SharedDir && !isHead(h.After, gitDir+"/HEAD")
	change := configChange{whole: whole}
	if h.proving() && name == gitDir+"/config" {
		change.holds, change.gitDir = h, gitDir
	}
	if key := change.active(before, after); key != "" {
		return "it changes git's settings: " + key
	}
	return ""
}

// wakesRepository reports whether a new HEAD file turns its directory into a
// repository whose hooks or settings were committed earlier, as plain files.
func (h *Holds) wakesRepository(head string) bool {
	dir := path.Dir(head)
	if inDotGit(dir) && isRefDir(dir) || isGitDirName(dir) && len(h.Hooks) == 0 {
		return false
	}
	if !isHead(h.After, head) || isHead(h.Before, head) {
		return false
	}
	switch {
	case isGitDirName(dir):
		return h.wakesTargets(path.Dir(dir))
	case hasHooksOrSettings(h.Before, dir):
		return true
	}
	// The files that come with a worktree or submodule are each judged in turn.
	return hasHooksOrSettings(h.After, dir) && !h.isNamedInertly(dir)
}

func hasHooksOrSettings(fsys fs.FS, dir string) bool {
	entries, _ := fs.ReadDir(fsys, dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := path.Join(dir, entry.Name())
		switch pathglob.Fold(entry.Name()) {
		case "commondir":
			return true
		case "config", "config.worktree":
			content, err := readSmall(fsys, name)
			isActive := configChange{whole: true}.active(nil, content) != ""
			return !entry.IsDir() && (err != nil || isLink(fsys, name) || isActive)
		case "hooks":
			hooks, _ := fs.ReadDir(fsys, name)
			return !entry.IsDir() || slices.ContainsFunc(hooks, func(hook fs.DirEntry) bool {
				return !strings.HasSuffix(hook.Name(), ".sample")
			})
		}
		return false
	})
}

func (h *Holds) directory(dir string) *directory {
	if d := h.dirs[dir]; d != nil {
		return d
	}
	d := &directory{path: dir, isGitDir: isGitDirName(pathglob.Fold(dir))}
	if !d.isGitDir && (!inDotGit(dir) || !isRefDir(dir)) {
		d.isGitDir = isHead(h.After, path.Join(dir, "HEAD")) || isHead(h.Before, path.Join(dir, "HEAD"))
	}
	if !inDotGit(dir) {
		d.targets.find(h.finder(h.Before), dir, d.isGitDir)
		// What a held config names is held with it, so that the owner sees both.
		if h.mayGainTargets(dir) {
			d.targets.find(h.finder(h.After), dir, false)
		}
	}
	if dir != "." {
		d.outer = h.directory(path.Dir(dir))
		if !d.outer.isGitDir && d.outer.targets.empty() {
			d.outer = d.outer.outer
		}
	}
	if h.dirs == nil {
		h.dirs = map[string]*directory{}
	}
	h.dirs[dir] = d
	return d
}

// mayGainTargets reports whether the commit may change the settings of a worktree at dir.
func (h *Holds) mayGainTargets(dir string) bool {
	dotGit := path.Join(dir, DirName)
	info, err := fs.Lstat(h.After, dotGit)
	return err == nil && (!info.IsDir() || h.differs(dotGit+"/config") || h.differs(dotGit+"/HEAD"))
}

func (h *Holds) differs(name string) bool {
	after, err := fs.Lstat(h.After, name)
	if err != nil {
		return false
	}
	before, err := fs.Lstat(h.Before, name)
	return err != nil || before.Size() != after.Size() || !before.ModTime().Equal(after.ModTime())
}

// isRefDir tells refs/remotes/origin, which has a HEAD too, from a repository.
func isRefDir(dir string) bool { return strings.HasSuffix(path.Dir(dir), "/refs/remotes") }

var headContent = lazy.Regexp(`^(ref:\s*refs/|[0-9a-fA-F]{40})`)

// isHead reports whether git could take a file for a repository's HEAD. Git also
// wants objects and refs beside it, but those could come in a later commit.
func isHead(fsys fs.FS, name string) bool {
	info, err := fs.Lstat(fsys, name)
	if err != nil || info.IsDir() {
		return false
	}
	content, err := readSmall(fsys, name)
	return err != nil || !info.Mode().IsRegular() || headContent().Match(content)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isFile reports whether name may be something other than a directory.
func isFile(fsys fs.FS, name string) bool {
	info, err := fs.Lstat(fsys, name)
	return err == nil && !info.IsDir() || err != nil && !isAbsent(err)
}

func isLink(fsys fs.FS, name string) bool {
	info, err := fs.Lstat(fsys, name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}
