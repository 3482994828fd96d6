package git

import (
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// part is what a path means to its git directory, which decides how it merges.
type part uint8

const (
	// otherPart is not understood, so it lands only if the owner has left it alone.
	otherPart part = iota
	// objectPart has a name that fixes its content.
	objectPart
	// cachePart is derived from the objects or the refs.
	cachePart
	// refPart is a ref, a ref's log or packed-refs.
	refPart
	// checkoutPart belongs to one worktree: its HEAD, its index and any operation under way.
	checkoutPart
	// scratchPart is what a command left behind.
	scratchPart
	// settingPart stands by itself, as a hook does.
	settingPart
)

var (
	cacheFiles = []string{"objects/info/packs", "objects/info/commit-graph", "objects/info/commit-graphs", "info/refs"}
	// operationFiles exist while a merge, a rebase or the like is under way.
	operationFiles = []string{
		"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START", "rebase-merge", "rebase-apply", "sequencer",
	}
	// traces are left in a checkout by an operation, and say nothing of its state.
	traces        = []string{"ORIG_HEAD", "REBASE_HEAD", "AUTO_MERGE", "MERGE_RR"}
	checkoutFiles = []string{
		"HEAD", "index", "logs/HEAD", "SQUASH_MSG", "info/sparse-checkout",
		"refs/bisect", "refs/rewritten", "refs/worktree",
	}
	scratchFiles = []string{"FETCH_HEAD", "gc.log", "gc.pid", "rr-cache", "lfs", "gitk.cache"}
)

// partOf classifies a path within a git directory.
func partOf(inner string) part {
	switch {
	case subpath.WithinAny(inner, cacheFiles), strings.HasPrefix(inner, "objects/pack/multi-pack-index"):
		return cachePart
	case strings.HasPrefix(inner, "objects/info/"):
		return otherPart
	case subpath.Within(inner, "objects"), subpath.Within(inner, "lfs/objects"),
		strings.HasPrefix(inner, SharedIndexPrefix):
		return objectPart
	case subpath.WithinAny(inner, checkoutFiles), subpath.WithinAny(inner, operationFiles),
		subpath.WithinAny(inner, traces), strings.HasPrefix(inner, "MERGE_"), strings.HasPrefix(inner, "BISECT_"):
		return checkoutPart
	case inner == packedRefs, strings.HasPrefix(inner, "refs/"), strings.HasPrefix(inner, "logs/refs/"):
		return refPart
	case subpath.WithinAny(inner, scratchFiles), strings.HasSuffix(inner, "_EDITMSG"):
		return scratchPart
	case IsSetting("/" + inner):
		return settingPart
	}
	return otherPart
}

// IsSetting reports whether a path in a git directory is one that people edit, such as the
// config or a hook. The repository is whole with or without a change to it.
func IsSetting(name string) bool {
	if strings.Contains(name, "/refs/") {
		return false
	}
	switch dir, base := path.Split(name); base {
	case "config", "config.worktree", "description", "hooks":
		return true
	case "exclude", "attributes":
		return strings.HasSuffix(dir, "/info/")
	}
	return strings.Contains(name, "/hooks/")
}

// splitGitPath returns the innermost git directory that a path is or lies in, and the rest of the
// path. A submodule's name may have slashes, so its directory is known only by its HEAD.
func splitGitPath(name string, hasHead func(dir string) bool) (dir, inner string) {
	dir, _ = Dir(name)
	for {
		inner = strings.TrimPrefix(name[len(dir):], "/")
		kind, rest, _ := strings.Cut(inner, "/")
		if kind != "worktrees" && kind != "modules" || rest == "" {
			return dir, inner
		}
		nested, found := dir+"/"+kind, false
		for step := range strings.SplitSeq(rest, "/") {
			nested += "/" + step
			found = kind == "worktrees" || hasHead(nested)
			if found {
				break
			}
		}
		if !found {
			return dir, inner
		}
		dir = nested
	}
}
