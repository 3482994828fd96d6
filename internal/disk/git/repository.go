//go:build linux

package git

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxRepositories = 256
	maxChildren     = 4096 // entries at the top of the folder that are looked at
)

// repository is a worktree and its git directories, by absolute paths on the host.
type repository struct {
	worktree string
	// gitDir has the index. commonDir has the objects, refs and config, and differs
	// from gitDir only for a linked worktree.
	gitDir, commonDir string
}

func (h *host) openRepository(worktree string) (repository, bool) {
	gitDir := path.Join(worktree, DirName)
	// Like a gitdir line, a link here may name a git directory outside the folder.
	if target, err := h.ReadLink(gitDir); err == nil {
		gitDir = absolute(worktree, target)
	}
	if pointer, ok := strings.CutPrefix(firstLine(h, gitDir), "gitdir: "); ok {
		gitDir = absolute(worktree, pointer)
	}
	if !isHead(h, gitDir+"/HEAD") {
		return repository{}, false
	}
	gitDir, err := h.resolve(gitDir)
	if err != nil {
		return repository{}, false
	}
	commonDir := absolute(gitDir, firstLine(h, gitDir+"/commondir"))
	if resolved, err := h.resolve(commonDir); err == nil {
		commonDir = resolved
	}
	return repository{worktree, gitDir, commonDir}, true
}

func (h *host) enclosingRepository(dir string) (repository, bool) {
	for {
		repo, ok := h.openRepository(dir)
		if ok || dir == path.Dir(dir) {
			return repo, ok
		}
		dir = path.Dir(dir)
	}
}

func (r repository) settings(h *host) []setting {
	return settingsIn(h, r.commonDir+"/config")
}

// hiddenTracked lists the hidden files in the index, as paths in the folder.
func (r repository) hiddenTracked(h *host, hidden func(string) bool) ([]string, error) {
	content, err := readUpTo(h, r.gitDir+"/index", MaxIndexSize)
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
	if errors.Is(err, ErrSplitIndex) {
		content, err = Unsplit(content, r.gitDir, h)
		if err != nil {
			return nil, err
		}
		tracked, err = Tracked(content)
	}
	if worktree, _ := h.relative(r.worktree); worktree != "." {
		for i := range tracked {
			tracked[i] = worktree + "/" + tracked[i]
		}
	}
	visible := func(name string) bool { return strings.HasSuffix(name, "/") || !hidden(name) }
	return slices.DeleteFunc(tracked, visible), err
}

// findRepositories returns those that the agent can read: the folder's own, those
// directly inside it, and their submodules. all is false if there were too many.
func (h *host) findRepositories(hidden func(string) bool) (found []repository, all bool) {
	todo := []string{h.folder}
	for _, child := range h.list(h.folder, maxChildren) {
		if child.IsDir() {
			todo = append(todo, path.Join(h.folder, child.Name()))
		}
	}
	slices.Sort(todo)
	for ; len(todo) > 0 && len(found) < maxRepositories; todo = todo[1:] {
		repo, ok := h.openRepository(todo[0])
		common, commonInside := h.inWorkspace(repo.commonDir)
		_, inside := h.inWorkspace(repo.gitDir)
		if !ok || !inside || !commonInside || slices.Contains(found, repo) || hidden(path.Join(common, "HEAD")) {
			continue
		}
		found = append(found, repo)
		content, _ := readSmall(h, repo.worktree+"/.gitmodules")
		settings, _ := parseConfig(content)
		for _, s := range settings {
			if s.name() == "submodule.*.path" && filepath.IsLocal(s.value) {
				todo = append(todo, path.Join(repo.worktree, s.value))
			}
		}
	}
	return found, len(todo) == 0
}
