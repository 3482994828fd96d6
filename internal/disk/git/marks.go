package git

import (
	"io/fs"
	"path"
	"strings"
)

// IsIndex reports whether name is the index of an ordinary repository, and
// gives the worktree that the paths in it are relative to.
func IsIndex(name string) (worktree string, ok bool) {
	if name != ".git/index" && !strings.HasSuffix(name, "/.git/index") {
		return "", false
	}
	return path.Dir(path.Dir(name)), true
}

// IndexWorktree is [IsIndex] that also knows the index of a submodule, and of a
// linked worktree inside the folder, whose absolute path it is given.
func IndexWorktree(fsys fs.FS, folder, name string) (worktree string, ok bool) {
	if worktree, ok = IsIndex(name); ok || !strings.HasSuffix(name, "/index") || !inDotGit(name) {
		return worktree, ok
	}
	gitDir := path.Dir(name)
	if dotGit := firstLine(fsys, gitDir+"/gitdir"); dotGit != "" {
		return locate(folder, gitDir, path.Dir(dotGit))
	}
	content, _ := readSmall(fsys, gitDir+"/config")
	settings, _ := parseConfig(content)
	if worktree = lastValue(settings, "core.worktree"); worktree == "" {
		return "", false
	}
	return locate(folder, gitDir, worktree)
}

// Tracked lists the paths in an index of version 2 to 4, with either hash.
func Tracked(index []byte) ([]string, error) {
	x, err := parseIndex(index)
	if err != nil {
		return nil, err
	}
	paths := make([]string, 0, len(x.entries))
	for _, e := range x.entries {
		if n := len(paths); n == 0 || paths[n-1] != e.path {
			paths = append(paths, e.path)
		}
	}
	return paths, nil
}

// MarkHidden returns the index for the sandbox: each path that is hidden there
// is marked skip-worktree, so that git does not take it for deleted.
//
// Git compares the index file's modification time with those of its entries, so
// the new file should keep the time of the old.
func MarkHidden(index []byte, hidden func(path string) bool) (marked []byte, changed bool, err error) {
	return remark(index, hidden, func(string) (bool, error) { return true, nil })
}

// UnmarkHidden returns an index from the sandbox as the owner should get it,
// since the marks would hide the owner's own edits. A hidden path stays marked
// only if it is in ownersIndex, the one about to be replaced, which may be nil.
func UnmarkHidden(index, ownersIndex []byte, hidden func(path string) bool) (unmarked []byte, changed bool, err error) {
	var owners map[string]bool
	return remark(index, hidden, func(path string) (bool, error) {
		if owners == nil && len(ownersIndex) > 0 {
			x, err := parseIndex(ownersIndex)
			if err != nil {
				return false, err
			}
			owners = map[string]bool{}
			for _, e := range x.entries {
				if e.extended&skipWorktree != 0 {
					owners[e.path] = true
				}
			}
		}
		return owners[path], nil
	})
}

func remark(index []byte, hidden func(string) bool, wanted func(string) (bool, error)) ([]byte, bool, error) {
	x, err := parseIndex(index)
	if err != nil {
		return nil, false, err
	}
	changed := false
	for i := range x.entries {
		e := &x.entries[i]
		// The sides of a conflict take no mark, and a sparse directory must keep its own.
		if e.flags&flagStage != 0 || strings.HasSuffix(e.path, "/") || !hidden(e.path) {
			continue
		}
		mark, err := wanted(e.path)
		if err != nil {
			return nil, false, err
		}
		if mark != (e.extended&skipWorktree != 0) {
			e.extended ^= skipWorktree
			changed = true
		}
	}
	if !changed {
		return index, false, nil
	}
	return x.encode(), true, nil
}
