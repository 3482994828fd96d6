package git

import (
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

// inertKeys neither name a program nor send the owner's git anywhere new. They
// are what init, clone, branch tracking and everyday preferences write.
var inertKeys = strings.Fields(`
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase
	core.precomposeunicode core.symlinks core.autocrlf core.safecrlf core.eol core.quotepath
	extensions.objectformat extensions.refstorage init.defaultbranch user.name user.email
	branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base
	remote.*.fetch remote.*.tagopt remote.*.prune remote.*.promisor remote.*.partialclonefilter
	pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.conflictstyle
	rerere.enabled color.ui advice.detachedhead gc.auto submodule.*.active lfs.repositoryformatversion`)

var (
	remoteName = lazy.Regexp(`^(\.|\w[\w.-]*)$`)
	// plainURL leaves out remote helpers, and hosts that ssh would take for options.
	plainURL = lazy.Regexp(`^((https?|ssh|git)://\w|file:///|/|\w[\w.-]*@\w[\w.-]*:[^:])[^\x00-\x1f]*$`)
)

// sparseKeys say which files a worktree has.
var sparseKeys = []string{"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse"}

// configChange judges a change to a config file.
type configChange struct {
	// whole means that the file comes or goes, as in a clone. A remote's address is then
	// inert: it cannot divert a push that the owner already makes.
	whole bool
	// holds, if set, can prove more settings inert for the config of gitDir.
	holds  *Holds
	gitDir string
}

// active returns the name of a setting that differs between two versions of the file
// and is not known to be inert, or "" if there is none.
func (c configChange) active(before, after []byte) string {
	old, oldIsValid := parseConfig(before)
	now, nowIsValid := parseConfig(after)
	if !oldIsValid || !nowIsValid {
		return "a line that cannot be read"
	}
	had, has := setOf(old), setOf(now)
	all := slices.Clone(old)
	old = slices.DeleteFunc(old, func(s setting) bool { return c.isInert(s) || !has[s] && c.mayGo(s) })
	now = slices.DeleteFunc(now, func(s setting) bool { return !had[s] && c.mayCome(s, all) || c.isInert(s) })
	if slices.Equal(old, now) {
		return ""
	}
	for len(old) > 0 && len(now) > 0 && old[0] == now[0] {
		old, now = old[1:], now[1:]
	}
	if len(old) > len(now) {
		return old[0].name()
	}
	return now[0].name()
}

func setOf(settings []setting) map[setting]bool {
	set := map[setting]bool{}
	for _, s := range settings {
		set[s] = true
	}
	return set
}

// isInert reports a setting that may come, go or change.
func (c configChange) isInert(s setting) bool {
	if s.name() == "branch.*.remote" || s.name() == "branch.*.pushremote" {
		return remoteName().MatchString(s.value)
	}
	return slices.Contains(inertKeys, s.name()) || slices.Contains(sparseKeys, s.name())
}

// mayCome reports a setting that may be added to the old ones.
func (c configChange) mayCome(s setting, old []setting) bool {
	switch s.name() {
	case "extensions.worktreeconfig":
		// It has git read config.worktree, which is judged too. Turning it off could drop the owner's.
		return s.value == "true"
	case "remote.*.url":
		return c.mayAddRemote(s, old)
	case "submodule.*.url":
		return c.holds != nil && c.holds.isOwnersSubmodule(c.gitDir, s.value)
	case "core.worktree":
		return c.holds != nil && isSubmoduleDir(c.gitDir) && c.holds.isNamedInertly(c.gitDir)
	}
	return false
}

func (c configChange) mayAddRemote(remote setting, old []setting) bool {
	if c.whole && c.holds != nil && isSubmoduleDir(c.gitDir) {
		// A fetch in the superproject fetches its submodules too.
		superproject, _ := Dir(c.gitDir)
		return c.holds.isOwnersSubmodule(superproject, remote.value)
	}
	if c.whole {
		return plainURL().MatchString(remote.value)
	}
	isOwners := false
	for _, s := range old {
		if s.name() == "remote.*.url" && s.subsection == remote.subsection {
			return false
		}
		isOwners = isOwners || s.name() == "remote.*.url" && s.value == remote.value
	}
	return isOwners
}

// mayGo reports a setting that may be removed.
func (c configChange) mayGo(s setting) bool {
	switch s.name() {
	case "remote.*.url":
		return c.whole && plainURL().MatchString(s.value)
	case "extensions.worktreeconfig":
		return c.whole
	case "submodule.*.url":
		return c.holds != nil
	case "core.worktree":
		return c.holds != nil && isSubmoduleDir(c.gitDir)
	}
	return false
}
