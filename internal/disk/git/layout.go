package git

import (
	"io/fs"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// SharedDir is the name under which a workspace has the git directory of a folder that
// is a linked worktree or a submodule. It is not in the folder itself.
const SharedDir = ".towline-git"

// Layout says where a workspace's paths are on the host.
type Layout struct {
	// Folder is the folder's absolute path.
	Folder string
	// Shared, if set, is the absolute path of what the workspace has at SharedDir.
	Shared string
}

// onHost returns the absolute path of a path of the workspace.
func (l Layout) onHost(name string) string {
	if l.Shared != "" && subpath.Within(name, SharedDir) {
		return l.Shared + name[len(SharedDir):]
	}
	return path.Join("/", l.Folder, name)
}

// relative is the reverse of onHost. It reports false for a path outside the workspace.
func (l Layout) relative(name string) (string, bool) {
	inner, inside := subpath.Relative(name, path.Join("/", l.Folder))
	if inside || l.Shared == "" || !subpath.Within(name, l.Shared) {
		return inner, inside
	}
	return SharedDir + name[len(l.Shared):], true
}

// locate resolves a path given relative to dir, a directory of the workspace.
func (l Layout) locate(dir, name string) (string, bool) {
	return l.relative(absolute(l.onHost(dir), name))
}

// Worktree returns the worktree that a git directory names as its own. It reports
// false if there is none in the workspace.
func (l Layout) Worktree(fsys fs.FS, gitDir string) (string, bool) {
	if path.Base(gitDir) == DirName {
		return path.Dir(gitDir), true
	}
	if dotGit := firstLine(fsys, gitDir+"/gitdir"); dotGit != "" {
		return l.locate(gitDir, path.Dir(dotGit))
	}
	worktree := lastValue(settingsIn(fsys, gitDir+"/config"), "core.worktree")
	if worktree == "" {
		return "", false
	}
	return l.locate(gitDir, worktree)
}

// Registered returns the .git file of the worktree that a registration stands for, given
// the content of its gitdir file. It reports false if that is outside the workspace.
func (l Layout) Registered(registration, gitdir string) (string, bool) {
	return l.locate(registration, strings.TrimRight(gitdir, "\r\n"))
}

// Registration splits a path that is, or lies in, the directory that registers a linked
// worktree, such as .git/worktrees/fix. It reports false for any other path.
func Registration(name string) (dir, inner string, ok bool) {
	gitDir, inside := Dir(name)
	if !inside {
		return "", "", false
	}
	const marker = "/worktrees/"
	rest := name[len(gitDir):]
	at := strings.LastIndex(rest, marker)
	if at < 0 {
		return "", "", false
	}
	// A branch may be called worktrees/x, and only a submodule's git directory nests.
	above := rest[:at] + "/"
	inSubmodule := strings.Contains(above, "/modules/") && !strings.Contains(above, "/refs/")
	if at > 0 && !inSubmodule {
		return "", "", false
	}
	id, inner, _ := strings.Cut(rest[at+len(marker):], "/")
	return gitDir + rest[:at] + marker + id, inner, true
}

// isGitDirName reports a name that makes a directory a git directory, whatever it holds.
func isGitDirName(dir string) bool { return path.Base(dir) == DirName || dir == SharedDir }

// settingsIn returns as much of a config file as can be read.
func settingsIn(fsys fs.FS, name string) []setting {
	content, _ := readSmall(fsys, name)
	settings, _ := parseConfig(content)
	return settings
}
