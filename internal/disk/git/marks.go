package git

import (
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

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

// MarkHidden returns the index for the sandbox. Each path that is hidden there is
// marked skip-worktree, so that git does not take it for deleted, and no extension
// names one. When hidden is asked about a directory, the path ends in a slash.
//
// Git compares the index file's modification time with those of its entries, so
// the new file should keep the time of the old.
func MarkHidden(index []byte, hidden func(path string) bool) (marked []byte, changed bool, err error) {
	x, err := parseIndex(index)
	if err != nil {
		return nil, false, err
	}
	changed = x.hideInExtensions(hidden)
	for _, e := range x.markable(hidden) {
		changed = changed || !e.skipped()
		e.extended |= skipWorktree
	}
	if !changed {
		return index, false, nil
	}
	return x.encode(), true, nil
}

// UnmarkHidden returns an index from the sandbox as the owner should get it,
// since the marks would hide the owner's own edits. A hidden path stays marked
// only if it is in ownersIndex, the one about to be replaced, which may be nil.
func UnmarkHidden(index, ownersIndex []byte, hidden func(path string) bool) (unmarked []byte, changed bool, err error) {
	x, err := parseIndex(index)
	if err != nil {
		return nil, false, err
	}
	changed = x.dropWorktreeCaches()
	if entries := x.markable(hidden); len(entries) > 0 {
		owners, err := skippedPaths(ownersIndex)
		if err != nil {
			return nil, false, err
		}
		for _, e := range entries {
			if e.skipped() != owners.Covers(e.path) {
				e.extended ^= skipWorktree
				changed = true
			}
		}
	}
	if !changed {
		return index, false, nil
	}
	return x.encode(), true, nil
}

// OmitHidden returns one of git's spare copies of an index, such as the shared half
// of a split one, without the hidden paths that the index itself may no longer track.
// Those marked skip-worktree stay, since git in the sandbox writes and reads them.
func OmitHidden(index []byte, hidden func(path string) bool) (shown []byte, changed bool, err error) {
	x, err := parseIndex(index)
	if err != nil {
		return nil, false, err
	}
	count := len(x.entries)
	x.entries = slices.DeleteFunc(x.entries, func(e indexEntry) bool { return !e.skipped() && hidden(e.path) })
	changed = x.hideInExtensions(hidden)
	if !changed && len(x.entries) == count {
		return index, false, nil
	}
	return x.encode(), true, nil
}

func (e *indexEntry) skipped() bool { return e.extended&skipWorktree != 0 }

// markable returns the hidden entries whose mark may change. The sides of a conflict
// take none, and a sparse directory must keep its own.
func (x *index) markable(hidden func(string) bool) (entries []*indexEntry) {
	for i := range x.entries {
		e := &x.entries[i]
		if e.flags&flagStage == 0 && !strings.HasSuffix(e.path, "/") && hidden(e.path) {
			entries = append(entries, e)
		}
	}
	return entries
}

// skippedPaths returns the files and sparse directories that an index marks skip-worktree.
func skippedPaths(index []byte) (subpath.Set, error) {
	if len(index) == 0 {
		return nil, nil
	}
	x, err := parseIndex(index)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range x.entries {
		if e.skipped() {
			paths = append(paths, strings.TrimSuffix(e.path, "/"))
		}
	}
	return subpath.NewSet(paths), nil
}
