package git

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// SparseCheckoutRestores reports whether git is at work in a sparse checkout, whose index has name or a
// file beneath it. There git takes its skip-worktree marks from its patterns alone, and so writes out each
// marked file that they include.
func (l Layout) SparseCheckoutRestores(fsys fs.FS, name string) bool {
	for worktree := path.Dir(name); ; worktree = path.Dir(worktree) {
		gitDir := path.Join(worktree, DirName)
		if exists(fsys, gitDir) {
			inside := true
			if pointer, isPointer := strings.CutPrefix(firstLine(fsys, gitDir), "gitdir: "); isPointer {
				gitDir, inside = l.locate(worktree, pointer)
			}
			busy := inside && exists(fsys, gitDir+"/index.lock") && exists(fsys, gitDir+"/info/sparse-checkout")
			return busy && tracks(fsys, gitDir, strings.TrimPrefix(name, worktree+"/"))
		}
		if worktree == "." {
			return false
		}
	}
}

func exists(fsys fs.FS, name string) bool {
	_, err := fs.Lstat(fsys, name)
	return err == nil
}

// tracks reports whether an index has name, a file beneath it, or a sparse directory above it.
func tracks(fsys fs.FS, gitDir, name string) bool {
	index, _ := readUpTo(fsys, gitDir+"/index", MaxIndexSize)
	paths, err := Tracked(index)
	if errors.Is(err, ErrSplitIndex) {
		index, _ = Unsplit(index, gitDir, fsys)
		paths, _ = Tracked(index)
	}
	return slices.ContainsFunc(paths, func(tracked string) bool {
		return subpath.Within(tracked, name) || strings.HasSuffix(tracked, "/") && strings.HasPrefix(name, tracked)
	})
}
