package git

import (
	"regexp"
	"slices"
	"strings"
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
	remoteName = regexp.MustCompile(`^(\.|\w[\w.-]*)$`)
	// plainURL leaves out remote helpers, and hosts that ssh would take for options.
	plainURL = regexp.MustCompile(`^((https?|ssh|git)://\w|file:///|/|\w[\w.-]*@\w[\w.-]*:[^:])[^\x00-\x1f]*$`)
)

// activeChange returns the name of a setting that differs between two versions
// of a config file and is not known to be inert, or "" if there is none. Where
// the whole file comes or goes, as in a clone, a remote's address is inert too:
// it cannot divert a push that the owner already makes.
func activeChange(before, after []byte, whole bool) string {
	var active [2][]setting
	for i, content := range [][]byte{before, after} {
		settings, ok := parseConfig(content)
		if !ok {
			return "a line that cannot be read"
		}
		active[i] = slices.DeleteFunc(settings, func(s setting) bool {
			switch s.name() {
			case "branch.*.remote", "branch.*.pushremote":
				return remoteName.MatchString(s.value)
			case "remote.*.url":
				return whole && plainURL.MatchString(s.value)
			}
			return slices.Contains(inertKeys, s.name())
		})
	}
	if slices.Equal(active[0], active[1]) {
		return ""
	}
	old, now := active[0], active[1]
	for len(old) > 0 && len(now) > 0 && old[0] == now[0] {
		old, now = old[1:], now[1:]
	}
	if len(old) > len(now) {
		return old[0].name()
	}
	return now[0].name()
}
