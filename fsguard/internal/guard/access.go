//go:build linux

package guard

import (
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// commonNames, each also with an ending such as ".lock", are what all of a repository's
// worktrees share. The rest of the git directory is the main worktree's, and a bare
// repository often has whole worktrees in it.
var commonNames = strings.Fields(`branches config description gc gc.log gc.pid hooks info lfs logs objects
	packed-refs refs reftable remotes rr-cache shallow worktrees`)

// reachableFrom are the files of a worktree that git gc reads, to keep what they refer to.
var reachableFrom = strings.Fields("HEAD index commondir gitdir locked refs reftable")

const anotherWorktree = "it belongs to a worktree outside the folder"

// Adapt is a [rules.Adapter]. It keeps the agent from breaking or reading the worktrees
// outside the folder, and has the rules for .git bind a shared git directory. It looks
// at the folder each time, so it knows a worktree from the moment that it is added.
func (g *Git) Adapt(name string) (judged string, most rules.Level, reason string) {
	if subpath.Within(name, git.SharedDir) {
		inner := name[len(git.SharedDir):]
		most, reason = g.limitShared(name, strings.TrimPrefix(inner, "/"))
		return git.DirName + inner, most, reason
	}
	if name == git.DirName && g.layout.Shared != "" {
		return name, rules.Read, "it says which git directory is shared"
	}
	if inner, ok := g.inOutsideRegistration(name); ok && !isUpkeep(inner) {
		return name, rules.Read, anotherWorktree
	}
	return name, rules.Write, ""
}

func (g *Git) limitShared(name, inner string) (rules.Level, string) {
	switch {
	case g.layout.Shared == "":
		return rules.None, "the name is kept for a git directory outside the folder, and none is shared"
	case inner == "":
		// The sandbox mounts it by name, so it must never become a link.
		return rules.Read, "it is the shared git directory"
	case subpath.Within(g.layout.Folder, g.layout.Shared+"/"+inner):
		return rules.View, "the folder is mounted there"
	}
	if inner, ok := g.inOutsideRegistration(name); ok {
		return limitToUpkeep(inner), anotherWorktree
	}
	if g.registration == "" {
		return rules.Write, "" // a submodule has its git directory to itself
	}
	top, _, _ := strings.Cut(inner, "/")
	switch {
	case name == g.registration+"/gitdir" || name == g.registration+"/commondir":
		return rules.Read, "it says which git directory is shared"
	case inner == "info/sparse-checkout":
		return rules.Read, anotherWorktree
	case slices.Contains(commonNames, strings.TrimSuffix(strings.TrimSuffix(top, lockSuffix), ".new")):
		return rules.Write, ""
	}
	return limitToUpkeep(inner), anotherWorktree
}

// isUpkeep reports the files of a worktree that git gc writes, to expire its reflog.
func isUpkeep(inner string) bool { return inner == "HEAD"+lockSuffix || subpath.Within(inner, "logs") }

func limitToUpkeep(inner string) rules.Level {
	top, _, _ := strings.Cut(inner, "/")
	switch {
	case isUpkeep(inner):
		return rules.Write
	case inner == "" || slices.Contains(reachableFrom, top) || strings.HasPrefix(top, git.SharedIndexPrefix):
		return rules.Read
	}
	return rules.None
}

// StandIn has git in the sandbox find each worktree outside the folder locked. It cannot
// see such a worktree, and would otherwise try to prune it.
func (g *Git) StandIn(name string) []byte {
	if !strings.HasSuffix(name, "/locked") {
		return nil
	}
	if inner, _ := g.inOutsideRegistration(name); inner != "locked" {
		return nil
	}
	return []byte("outside the sandbox\n")
}

// inOutsideRegistration returns a path relative to the registration that it is in, if
// the folder has that registration and its worktree is outside.
func (g *Git) inOutsideRegistration(name string) (inner string, ok bool) {
	if !strings.Contains(name, "/worktrees/") {
		return "", false
	}
	dir, inner, ok := git.Registration(name)
	if !ok || dir == g.registration {
		return "", false
	}
	gitdir := g.readPointer(path.Join(dir, "gitdir"))
	dotGit, inside := g.layout.Registered(dir, gitdir)
	if gitdir != "" && (!inside || subpath.Within(dotGit, git.SharedDir)) {
		return inner, true
	}
	// A submodule of an outside worktree can have registrations of its own.
	return g.inOutsideRegistration(path.Dir(dir))
}

// readPointer reads a file of the folder that holds a path, or returns "". It goes
// around the tree, whose locks the caller may hold.
func (g *Git) readPointer(name string) string {
	file, err := g.root.OpenFile(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, unix.PathMax))
	return string(content)
}

// MustStay reports the reflog of a worktree outside the folder, which git gc only replaces.
func (g *Git) MustStay(name string) bool {
	if !strings.HasSuffix(name, "/logs/HEAD") {
		return false
	}
	_, outside := g.inOutsideRegistration(name)
	return outside || g.registration != "" && name == git.SharedDir+"/logs/HEAD"
}
