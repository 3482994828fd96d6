package git

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxRepositories = 256
	maxChildren     = 4096 // entries at the top of the folder that are looked at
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

// hiddenTracked lists the hidden files in the index, as paths in the folder.
func (r repository) hiddenTracked(folder string, hidden func(string) bool) ([]string, error) {
	content, err := readUpTo(host{}, r.gitDir+"/index", maxIndexSize)
	if isAbsent(err) {
		return nil, nil
	}
	if errors.Is(err, fs.ErrInvalid) {
		return nil, errDamagedIndex
	}
	if err != nil {
		return nil, err
	}
	tracked, err := Tracked(content)
	if worktree, _ := relative(folder, r.worktree); worktree != "." {
		for i := range tracked {
			tracked[i] = worktree + "/" + tracked[i]
		}
	}
	return slices.DeleteFunc(tracked, func(name string) bool { return strings.HasSuffix(name, "/") || !hidden(name) }), err
}

// findRepositories returns those that the agent can read: the folder's own, those
// directly inside it, and their submodules. all is false if there were too many.
func findRepositories(folder string, hidden func(string) bool) (found []repository, all bool) {
	todo := []string{folder}
	if dir, err := os.Open(folder); err == nil {
		children, _ := dir.ReadDir(maxChildren)
		dir.Close()
		for _, child := range children {
			if child.IsDir() {
				todo = append(todo, path.Join(folder, child.Name()))
			}
		}
		slices.Sort(todo)
	}
	for ; len(todo) > 0 && len(found) < maxRepositories; todo = todo[1:] {
		repo, ok := openRepository(todo[0])
		common, commonInside := relative(folder, repo.commonDir)
		_, inside := relative(folder, repo.gitDir)
		if !ok || !inside || !commonInside || slices.Contains(found, repo) || hidden(path.Join(common, "HEAD")) {
			continue
		}
		found = append(found, repo)
		content, _ := readSmall(host{}, repo.worktree+"/.gitmodules")
		settings, _ := parseConfig(content)
		for _, s := range settings {
			if s.name() == "submodule.*.path" && filepath.IsLocal(s.value) {
				todo = append(todo, path.Join(repo.worktree, s.value))
			}
		}
	}
	return found, len(todo) == 0
}
