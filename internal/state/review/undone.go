//go:build linux

package review

import (
	"embed"
	"maps"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/git"
)

// undoneIgnores adds the .gitignore files that went with an undo, so that the task's build output stays folded.
type undoneIgnores struct {
	Ignorer
	// byDir is keyed by a directory's path with its slash, or "" for the top.
	byDir map[string]*git.Ignore
	// undone holds the paths that they speak for, as findNoise names them.
	undone map[string]bool
}

func (b *builder) ignorer(files []File) (Ignorer, error) {
	u := undoneIgnores{b.Ledger, map[string]*git.Ignore{}, map[string]bool{}}
	var lists []File
	for _, file := range files {
		if file.State != Undone {
			continue
		}
		u.undone[file.slashed()] = true
		if path.Base(file.Path) == ".gitignore" && toolsDir(file.Path) == "" {
			lists = append(lists, file)
		}
	}
	nets, err := b.nets(lists)
	for name, net := range nets {
		dir, _ := path.Split(name)
		u.byDir[dir] = git.NewIgnore(embed.FS{}, net.After) // with no other files
	}
	return u, err
}

func (u undoneIgnores) Ignored(paths []string) map[string]string {
	roots := map[string]string{}
	for dir, ignore := range u.byDir {
		for _, name := range paths {
			inner, isIn := strings.CutPrefix(name, dir)
			if !isIn || inner == "" || !u.undone[name] {
				continue
			}
			root := ignore.Root(inner)
			if root != "" && (roots[name] == "" || len(dir+root) < len(roots[name])) {
				roots[name] = dir + root
			}
		}
	}
	maps.Copy(roots, u.Ignorer.Ignored(paths))
	return roots
}
