package git

import (
	"context"
	"io/fs"
	"os"
	"path"
	"strings"
)

const (
	maxRepositories = 256
	maxIndexSize    = 1 << 30
)

// repository is a worktree and its git directories, by absolute paths on the host.
type repository struct {
	worktree string
	// gitDir has the index. commonDir has the objects, refs and config, and differs
	// from gitDir only for a linked worktree.
	gitDir, commonDir string
}

func openRepository(worktree string) (repository, bool) {
	gitDir := path.Join(worktree, ".git")
	if pointer, ok := strings.CutPrefix(firstLine(host{}, gitDir), "gitdir: "); ok {
		gitDir = absolute(worktree, pointer)
	}
	if !isHead(host{}, gitDir+"/HEAD") {
		return repository{}, false
	}
	gitDir = realPath(gitDir)
	return repository{worktree, gitDir, realPath(absolute(gitDir, firstLine(host{}, gitDir+"/commondir")))}, true
}

func enclosingRepository(dir string) (repository, bool) {
	for {
		repo, ok := openRepository(dir)
		if ok || dir == path.Dir(dir) {
			return repo, ok
		}
		dir = path.Dir(dir)
	}
}

func (r repository) settings() []setting {
	content, _ := readSmall(host{}, r.commonDir+"/config")
	settings, _ := parseConfig(content)
	return settings
}

func (r repository) entries() ([]indexEntry, error) {
	name := r.gitDir + "/index"
	info, err := os.Stat(name)
	if isAbsent(err) {
		return nil, nil
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxIndexSize) {
		return nil, errDamagedIndex
	}
	content, err := fs.ReadFile(host{}, name)
	if err != nil {
		return nil, err
	}
	x, err := parseIndex(content)
	if err != nil {
		return nil, err
	}
	return x.entries, nil
}

// eachRepository visits the repositories that the agent can read: the folder's
// own, their submodules, and those directly inside it. It gives the hidden files
// that each one tracks, and reports whether it visited them all.
func eachRepository(ctx context.Context, folder string, hidden func(string) bool, visit func(repo repository, hiddenTracked []string, err error)) bool {
	todo := []string{"."}
	children, _ := os.ReadDir(folder)
	for _, child := range children {
		if child.IsDir() && child.Name() != ".git" {
			todo = append(todo, child.Name())
		}
	}
	seen := map[string]bool{}
	for ; len(todo) > 0 && len(seen) < maxRepositories && ctx.Err() == nil; todo = todo[1:] {
		repo, ok := openRepository(path.Join(folder, todo[0]))
		common, commonInside := relative(folder, repo.commonDir)
		_, inside := relative(folder, repo.gitDir)
		if !ok || !inside || !commonInside || seen[repo.gitDir] || hidden(path.Join(common, "HEAD")) {
			continue
		}
		seen[repo.gitDir] = true
		entries, err := repo.entries()
		var tracked []string
		for i, e := range entries {
			name := e.path
			if todo[0] != "." {
				name = todo[0] + "/" + name
			}
			if e.mode() == modeSubmodule {
				todo = append(todo, name)
			}
			if (i == 0 || entries[i-1].path != e.path) && !strings.HasSuffix(name, "/") && hidden(name) {
				tracked = append(tracked, name)
			}
		}
		visit(repo, tracked, err)
	}
	return len(todo) == 0
}
