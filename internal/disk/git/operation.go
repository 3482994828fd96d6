package git

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Change is a path that a commit adds, changes or deletes.
type Change struct {
	// IsFile means that something other than a directory is there afterwards.
	IsFile, IsLink bool
	// HasOtherNames marks a hard link, whose content can change by way of another path.
	HasOtherNames bool
}

// Judge returns the reason for each of a commit's changes that must wait for the owner.
// Unlike [Holds.Reason], it passes what is provably inert or the owner's own, and holds
// the rest of a git operation along with any part of it that is held.
func (h *Holds) Judge(changes map[string]Change) map[string]string {
	h.changes, h.checkouts = changes, map[string]*checkout{}
	reasons := map[string]string{}
	for name, change := range changes {
		if reason := h.judgeChange(name, change); reason != "" {
			reasons[name] = reason
		}
	}
	held := operations{Holds: h, trees: map[string]string{}, repositories: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		held.add(name)
	}
	if len(held.trees)+len(held.repositories) == 0 {
		return reasons
	}
	for name := range changes {
		if cause := held.causeOf(name); cause != "" && reasons[name] == "" {
			reasons[name] = fmt.Sprintf("it is part of one git operation with %q, which is held", cause)
		}
	}
	return reasons
}

// proving reports whether After is known to be what will land, which proofs rely on.
func (h *Holds) proving() bool { return h.changes != nil }

func (h *Holds) judgeChange(name string, change Change) string {
	switch {
	case !change.IsFile:
		return h.DirReason(name)
	case change.IsLink && h.leadsToWorktree(name):
		return "git would follow it in place of a submodule or worktree"
	}
	return h.Reason(name)
}

// operations collects the git operations that are held whole. Each of its maps gives
// the held path that is the cause.
type operations struct {
	*Holds
	// trees are paths that are held with all in them.
	trees map[string]string
	// repositories are outermost git directories. Each is held with the files that its
	// indexes say git has changed.
	repositories map[string]string
}

// add finds the operation, if any, that a held path belongs to.
func (o *operations) add(name string) {
	if inDotGit(name) && path.Base(name) != DirName {
		o.addGitFile(name)
		return
	}
	c := o.checkoutOf(name)
	if c == nil {
		return
	}
	isPointer := path.Base(name) == DirName
	if !isPointer && !o.gitWrote(c, name) {
		return
	}
	if c.comes && !o.hasContent(c.dir) {
		keepFirst(o.trees, c.dir, name)
	}
	switch {
	case c.comes && isRegistration(c.gitDir):
		o.addWorktree(c.gitDir, name)
	case c.gitDir != "" && (!isPointer || isSubmoduleDir(c.gitDir)):
		o.addRepository(c.gitDir, name)
	}
}

// gitWrote reports whether a file was checked out, or taken out of a sparse checkout.
func (o *operations) gitWrote(c *checkout, name string) bool {
	before, after := o.entries(c, name)
	return before != after && (before.skipped != after.skipped || o.checksOut(c))
}

func (o *operations) addGitFile(name string) {
	d := o.directory(path.Dir(name))
	for d != nil && !d.isGitDir {
		d = d.outer
	}
	if d == nil {
		return
	}
	isNew := !mayExist(o.Before, d.path+"/HEAD")
	switch {
	case isNew && isRegistration(d.path):
		o.addWorktree(d.path, name)
	case isNew && isSubmoduleDir(d.path):
		o.addRepository(d.path, name)
	case name == d.path+"/config" || name == d.path+"/config.worktree":
		o.addSettings(d.path, name)
	}
}

// addSettings holds what depends on the settings that wait in a held config file.
func (o *operations) addSettings(gitDir, name string) {
	counts := map[setting]int{}
	for _, s := range settingsIn(o.Before, name) {
		counts[s]++
	}
	for _, s := range settingsIn(o.After, name) {
		counts[s]--
	}
	for s, count := range counts {
		switch {
		case count == 0:
		case s.section == "submodule" || s.section == "extensions" || slices.Contains(sparseKeys, s.name()):
			o.addRepository(gitDir, name)
		case s.name() == "remote.*.url":
			keepFirst(o.trees, path.Join(gitDir, "refs/remotes", s.subsection), name)
			keepFirst(o.trees, path.Join(gitDir, "logs/refs/remotes", s.subsection), name)
		}
	}
}

// addWorktree holds a new linked worktree. The rest of its repository goes on landing,
// and so does the branch of one in the sandbox's /tmp, which the owner would never see.
func (o *operations) addWorktree(registration, cause string) {
	keepFirst(o.trees, registration, cause)
	worktree, inside := o.layout().Worktree(o.After, registration)
	if !inside || o.hasContent(worktree) {
		return
	}
	keepFirst(o.trees, worktree, cause)
	common := path.Dir(path.Dir(registration))
	branch, onBranch := strings.CutPrefix(firstLine(o.After, registration+"/HEAD"), "ref: ")
	if onBranch {
		keepFirst(o.trees, path.Join(common, branch), cause)
		keepFirst(o.trees, path.Join(common, "logs", branch), cause)
	}
}

func (o *operations) addRepository(gitDir, cause string) {
	outermost, _ := Dir(gitDir)
	keepFirst(o.repositories, outermost, cause)
}

// causeOf returns the held path that a change must wait with, or "".
func (o *operations) causeOf(name string) string {
	gitDir, inGitDir := Dir(name)
	if inGitDir && strings.HasSuffix(name, ".lock") {
		return ""
	}
	for dir := name; dir != ""; dir = parent(dir) {
		if cause := o.trees[dir]; cause != "" {
			return cause
		}
	}
	if cause := o.repositories[gitDir]; cause != "" || len(o.repositories) == 0 {
		return cause
	}
	c := o.checkoutOf(name)
	if c == nil {
		return ""
	}
	outermost, _ := Dir(c.gitDir)
	cause := o.repositories[outermost]
	if cause == "" || c.gitDir != outermost && (c.comes || c.goes) {
		return cause
	}
	if before, after := o.entries(c, name); before == after {
		return ""
	}
	return cause
}

func keepFirst(causes map[string]string, name, cause string) {
	if causes[name] == "" {
		causes[name] = cause
	}
}
