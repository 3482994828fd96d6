//go:build linux

package git

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Report is what the owner and the workspace should know about a folder's
// repositories: its own, their submodules, and those directly inside it.
type Report struct {
	// HiddenTracked lists the tracked files that the rules hide.
	HiddenTracked []string
	// OutsideGitDir is the folder's git directory, if that lies outside it.
	OutsideGitDir string
	// ReadOnly lists the registrations of worktrees outside the folder. Git in the
	// sandbox cannot see those worktrees, and would prune them.
	ReadOnly []string
	// Held lists paths that settings outside the folder make git run or obey.
	Held []string

	problems []string
}

// Warnings returns a sentence for each thing that the owner should be told.
// Names in them are quoted, so they are safe to print.
func (r *Report) Warnings() []string {
	var warnings []string
	if len(r.HiddenTracked) > 0 {
		names := quoteSome(r.HiddenTracked)
		warnings = append(warnings, "git tracks hidden files, so the agent can see their names: "+names)
	}
	if r.OutsideGitDir != "" {
		warnings = append(warnings, fmt.Sprintf("the git directory %q is outside the folder, so git will not work "+
			"in the sandbox; share the repository's main folder to use it", r.OutsideGitDir))
	}
	return append(warnings, r.problems...)
}

func quoteSome(paths []string) string {
	const most = 8
	text := fmt.Sprintf("%q", paths[0])
	for _, name := range paths[1:min(len(paths), most)] {
		text += fmt.Sprintf(", %q", name)
	}
	if len(paths) > most {
		text += fmt.Sprintf(" and %d more", len(paths)-most)
	}
	return text
}

// Inspect looks at a folder, given by its absolute path. hidden tells whether
// the rules keep the agent from reading a file. Inspect reads each index, and
// does not walk the folder. With a nil hidden it reads no index either, and so
// finds ReadOnly and Held in a time that does not grow with the folder.
func Inspect(ctx context.Context, folder string, hidden func(path string) bool) *Report {
	h := openHost(folder)
	defer h.close()
	r := &Report{}
	if repo, ok := h.enclosingRepository(h.folder); ok {
		if _, inside := h.relative(repo.commonDir); !inside {
			r.OutsideGitDir = repo.commonDir
			r.findHeld(h, repo, true)
		}
	}
	r.findHeld(h, repository{worktree: h.folder}, false)
	repos, _ := h.findRepositories(func(name string) bool { return hidden != nil && hidden(name) })
	for _, repo := range repos {
		r.findHeld(h, repo, false)
		r.findWorktrees(h, repo)
		if hidden != nil && ctx.Err() == nil {
			r.findSecrets(h, repo, hidden)
		}
	}
	for _, list := range []*[]string{&r.Held, &r.ReadOnly, &r.problems} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return r
}

func (r *Report) findSecrets(h *host, repo repository, hidden func(string) bool) {
	index, _ := h.relative(repo.gitDir + "/index")
	tracked, err := repo.hiddenTracked(h, hidden)
	if err != nil {
		r.problemf("git will not work in the sandbox, since %q cannot be read: %v", index, err)
	}
	r.HiddenTracked = append(r.HiddenTracked, tracked...)
	config, _ := h.relative(repo.commonDir + "/config")
	if !hidden(config) && slices.ContainsFunc(repo.settings(h), isCredential) {
		r.problemf("%q holds a password or token that the agent can read; move it to a credential helper", config)
	}
}

func (r *Report) problemf(format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf(format, args...))
}

func isCredential(s setting) bool {
	if s.section == "http" && s.key == "extraheader" {
		return strings.HasPrefix(strings.ToLower(s.value), "authorization:")
	}
	address, err := url.Parse(s.value)
	if s.section != "remote" || err != nil || !strings.HasPrefix(address.Scheme, "http") {
		return false
	}
	_, hasPassword := address.User.Password()
	return hasPassword || len(address.User.Username()) >= 36 // a token in place of a name
}

// findHeld adds what the global config names, and the repository's own if that
// is outside the folder, where [Holds] cannot read it.
func (r *Report) findHeld(h *host, repo repository, outside bool) {
	config := loadGlobal(h, repo.worktree)
	paths := []string{}
	if outside {
		config.read(repo.commonDir + "/config")
		for _, hook := range h.list(repo.commonDir+"/hooks", maxChildren) {
			paths = append(paths, path.Join(repo.commonDir, "hooks", hook.Name()))
		}
	}
	if hooks := lastValue(config.settings, "core.hookspath"); hooks != "" {
		paths = append(paths, hookPaths(repo.worktree, absolute(repo.worktree, hooks))...)
	}
	for _, name := range append(paths, config.files...) {
		for _, name := range []string{name, realPath(name)} {
			if name, inside := h.relative(name); inside && name != "." {
				r.Held = append(r.Held, name)
			}
		}
	}
}

func (r *Report) findWorktrees(h *host, repo repository) {
	for _, entry := range h.list(repo.commonDir+"/worktrees", maxChildren) {
		dir := path.Join(repo.commonDir, "worktrees", entry.Name())
		if _, inside := h.relative(absolute(dir, firstLine(h, dir+"/gitdir"))); !inside {
			registration, _ := h.relative(dir)
			r.ReadOnly = append(r.ReadOnly, registration)
		}
	}
}
