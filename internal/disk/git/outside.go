//go:build linux

package git

import (
	"fmt"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Outside describes a git directory that a folder uses but does not hold.
type Outside struct {
	// GitDir is the one with the objects and refs. It is empty if there is none outside.
	GitDir string
	// Shareable means that the folder is a linked worktree or a submodule, and that
	// GitDir can be part of its workspace.
	Shareable bool
	// Registration is then a linked worktree's own part of GitDir, as a path of the workspace.
	Registration string
	// Advice tells the owner how to give the agent a working git.
	Advice string
}

// FindOutside looks for the git directory of a folder, given by its absolute path.
func FindOutside(folder string) Outside {
	h := openHost(folder)
	defer h.close()
	return h.findOutside()
}

func (h *host) findOutside() Outside {
	if own, dir, ok := h.linkedGitDir(); ok {
		if !onOneMount(dir, h.folder) {
			return Outside{GitDir: dir, Advice: "it is on another filesystem, so share a full clone"}
		}
		found := Outside{GitDir: dir, Shareable: true, Advice: "start with --share-git-dir to share it too"}
		if own != dir {
			found.Registration = SharedDir + own[len(dir):]
		}
		return found
	}
	repo, ok := h.enclosingRepository(h.folder)
	if !ok || subpath.Within(repo.commonDir, h.folder) {
		return Outside{}
	}
	if repo.worktree == h.folder {
		return Outside{GitDir: repo.commonDir, Advice: "it does not name this folder as its worktree, " +
			"so run git worktree repair, or share a full clone"}
	}
	dir, _ := subpath.Relative(h.folder, repo.worktree)
	command := shellescape.QuoteCommand([]string{"towline", "up", repo.worktree, "--write", dir})
	return Outside{GitDir: repo.commonDir, Advice: fmt.Sprintf("run %s, with --write .git for commits", command)}
}

// linkedGitDir returns the git directory that the folder's .git file leads to, and its
// common one. An agent may have written that file, so the directory must name the folder in turn.
func (h *host) linkedGitDir() (gitDir, commonDir string, ok bool) {
	pointer, ok := strings.CutPrefix(firstLine(h, path.Join(h.folder, DirName)), "gitdir: ")
	if !ok {
		return "", "", false
	}
	gitDir, err := h.resolve(absolute(h.folder, pointer))
	if err != nil || subpath.Within(gitDir, h.folder) {
		return "", "", false
	}
	worktree, ok := h.namedWorktree(gitDir)
	if !ok || realPath(worktree) != h.folder {
		return "", "", false
	}
	common := firstLine(h, gitDir+"/commondir")
	if common == "" {
		return gitDir, gitDir, !subpath.Within(h.folder, gitDir)
	}
	dir := path.Dir(path.Dir(gitDir))
	return gitDir, dir, path.Base(path.Dir(gitDir)) == "worktrees" && absolute(gitDir, common) == dir
}

// namedWorktree returns the worktree that a git directory's own files name.
func (h *host) namedWorktree(gitDir string) (string, bool) {
	if dotGit := firstLine(h, gitDir+"/gitdir"); dotGit != "" {
		return absolute(gitDir, path.Dir(dotGit)), true
	}
	worktree := lastValue(settingsIn(h, gitDir+"/config"), "core.worktree")
	return absolute(gitDir, worktree), worktree != ""
}

// onOneMount reports whether a file can be renamed between two directories, as a commit must.
func onOneMount(a, b string) bool {
	var stats [2]unix.Statx_t
	for i, dir := range []string{a, b} {
		if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &stats[i]) != nil {
			return false
		}
	}
	sameDevice := stats[0].Dev_major == stats[1].Dev_major && stats[0].Dev_minor == stats[1].Dev_minor
	return sameDevice && stats[0].Mnt_id == stats[1].Mnt_id
}
