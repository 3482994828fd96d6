//go:build linux

package git

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Report is what the owner and the workspace should know about a folder's
// repositories: its own, their submodules, and those directly inside it.
type Report struct {
	// HiddenTracked lists the tracked files that the rules hide.
	HiddenTracked []string
	// OutsideGitDir is the folder's git directory, if that lies outside it.
	OutsideGitDir string
	// Held lists paths that settings outside the folder make git run or obey.
	Held []string
	// Hooks lists the values of core.hooksPath there, which bind later repositories too.
	Hooks []string

	advice   string
	problems []string
	// sources holds the files outside the folder that Held and Hooks come from.
	sources map[string]fileStamp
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
			"in the sandbox; %s", r.OutsideGitDir, r.advice))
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

// Inspect looks at a workspace's repositories. hidden tells whether
// the rules keep the agent from reading a file. Inspect reads each index, and
// does not walk the folder. With a nil hidden it reads no index either, and so
// finds Held and Hooks in a time that does not grow with the folder.
func Inspect(ctx context.Context, layout Layout, hidden func(path string) bool) *Report {
	h := openLayout(layout)
	defer h.close()
	r := &Report{sources: map[string]fileStamp{}}
	if repo, ok := h.enclosingRepository(h.folder); ok {
		if _, inside := h.inWorkspace(repo.commonDir); !inside {
			r.OutsideGitDir, r.advice = repo.commonDir, h.findOutside().Advice
			r.findHeld(h, repo, true)
		}
	}
	r.findHeld(h, repository{worktree: h.folder}, false)
	repos, _ := h.findRepositories(func(name string) bool { return hidden != nil && hidden(name) })
	for _, repo := range repos {
		r.findHeld(h, repo, false)
		if hidden != nil && ctx.Err() == nil {
			r.findSecrets(h, repo, hidden)
		}
	}
	for _, list := range []*[]string{&r.Held, &r.Hooks, &r.problems} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return r
}

func (r *Report) findSecrets(h *host, repo repository, hidden func(string) bool) {
	index, _ := h.inWorkspace(repo.gitDir + "/index")
	tracked, err := repo.hiddenTracked(h, hidden)
	if err != nil {
		r.problemf("git will not work in the sandbox, since %q cannot be read: %v", index, err)
	}
	r.HiddenTracked = append(r.HiddenTracked, tracked...)
	config, _ := h.inWorkspace(repo.commonDir + "/config")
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
		r.watch(repo.commonDir + "/hooks")
		for _, hook := range h.list(repo.commonDir+"/hooks", maxChildren) {
			paths = append(paths, path.Join(repo.commonDir, "hooks", hook.Name()))
		}
	}
	for _, s := range config.settings {
		if s.name() == "core.hookspath" && s.value != "" {
			r.Hooks = append(r.Hooks, s.value)
			paths = append(paths, hookPaths(repo.worktree, absolute(repo.worktree, s.value))...)
		}
	}
	for _, name := range config.files {
		r.watch(name)
	}
	for _, name := range append(paths, config.files...) {
		for _, name := range []string{name, realPath(name)} {
			if name, inside := h.relative(name); inside && name != "." {
				r.Held = append(r.Held, name)
			}
		}
	}
}

// GlobalIgnores returns the owner's global ignore file, for [NewIgnore]. One that lies in the
// folder is left out, since the rules may hide it.
func GlobalIgnores(folder string) []byte {
	h := openHost(folder)
	defer h.close()
	setting := lastValue(loadGlobal(h, h.folder).settings, "core.excludesfile")
	name := absolute(h.folder, cmp.Or(setting, path.Join(configHome(), "git/ignore")))
	if reachesAny(name, []string{h.folder}) {
		return nil
	}
	content, _ := readSmall(h, name)
	return content
}

// fileStamp differs once a file has been written or replaced. It is zero for no file.
type fileStamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func stampOf(name string) fileStamp {
	info, err := os.Stat(name)
	if err != nil {
		return fileStamp{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileStamp{stat.Ino, stat.Size, stat.Ctim}
}

func (r *Report) watch(name string) {
	if _, watched := r.sources[name]; !watched {
		r.sources[name] = stampOf(name)
	}
}

// Stale reports whether the settings that Held and Hooks come from have changed since.
func (r *Report) Stale() bool {
	for name, stamp := range r.sources {
		if stampOf(name) != stamp {
			return true
		}
	}
	return false
}
