package git

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Version is what a file of a worktree is. The zero Version is no file.
type Version struct {
	Exists, Executable bool
	Content            string
}

// Provenance knows which versions of a repository's files are the owner's own. Objects
// and refs are no evidence by themselves, since the agent can write both. A repository
// is given by its common git directory, and a file by its path in a worktree.
type Provenance interface {
	// Committed returns a file's versions on the owner's branches.
	Committed(repository, name string) []Version
	// Note records a version that the folder has at a held path, and Noted asks for one.
	Note(repository, name string, version Version)
	Noted(repository, name string, version Version) bool
}

// readVersion reports false for anything but a plain file or none.
func readVersion(fsys fs.FS, name string) (Version, bool) {
	info, err := fs.Lstat(fsys, name)
	if err != nil || !info.Mode().IsRegular() {
		return Version{}, isAbsent(err)
	}
	content, err := readSmall(fsys, name)
	return Version{true, info.Mode()&0o100 != 0, string(content)}, err == nil
}

// isOwnersOwn reports whether a held file of a worktree only becomes what the owner has
// already had, as when git checks one of their branches out.
func (h *Holds) isOwnersOwn(name string) bool {
	if !h.proving() || h.changes[name].HasOtherNames || inDotGit(name) || h.hasLink(name) || h.opensUp(name) {
		return false
	}
	before, beforeIsPlain := readVersion(h.Before, name)
	after, afterIsPlain := readVersion(h.After, name)
	if !beforeIsPlain || !afterIsPlain {
		return false
	}
	if before == after {
		return true
	}
	c := h.checkoutOf(name)
	if c == nil || c.gitDir == "" || h.Provenance == nil {
		return false
	}
	if !after.Exists {
		return h.mayGo(c, name, before)
	}
	_, entry := h.entries(c, name)
	if entry.id != objectID("blob", after.Content, len(entry.id)) || !h.isKnown(c, name, after) {
		return false
	}
	if before.Exists {
		h.Provenance.Note(c.common, c.inner(name), before) // so that switching back lands too
	}
	return true
}

// opensUp reports a file that other users of the machine could newly write.
func (h *Holds) opensUp(name string) bool {
	writable := func(fsys fs.FS) bool {
		info, err := fs.Lstat(fsys, name)
		return err == nil && info.Mode()&0o002 != 0
	}
	return writable(h.After) && !writable(h.Before)
}

// mayGo judges the removal of a held file, which may be one that forbids things.
func (h *Holds) mayGo(c *checkout, name string, old Version) bool {
	if c.goes && c.dir != "." && c.gitDir != path.Join(c.dir, DirName) {
		return true // with the worktree or submodule that it is in
	}
	was, entry := h.entries(c, name)
	if was.id != objectID("blob", old.Content, len(was.id)) {
		return false
	}
	if entry.skipped {
		return toolReason(c.inner(name)) == editorRunsIt
	}
	if entry != (staged{}) || !h.checksOut(c) {
		return false
	}
	if !slices.Contains(h.Provenance.Committed(c.common, c.inner(name)), Version{}) {
		return false
	}
	h.Provenance.Note(c.common, c.inner(name), old)
	return true
}

func (h *Holds) isKnown(c *checkout, name string, version Version) bool {
	inner := c.inner(name)
	if isRegistration(c.gitDir) {
		// The main worktree's copy counts only if the agent could not have written that.
		original := path.Join(path.Dir(c.common), inner)
		there, _ := readVersion(h.Before, original)
		if there == version && !h.hasLink(original) && h.programReason(original) != "" {
			return true
		}
	}
	return h.Provenance.Noted(c.common, inner, version) ||
		slices.Contains(h.Provenance.Committed(c.common, inner), version)
}

// isOwnersSubmodule reports an address that the owner has given for a submodule of a repository.
func (h *Holds) isOwnersSubmodule(repository, address string) bool {
	if h.Provenance == nil || !plainURL().MatchString(address) {
		return false
	}
	settings := settingsIn(h.Before, repository+"/config")
	bases := []string{h.layout().onHost(path.Dir(repository))}
	for _, s := range settings {
		if s.name() == "remote.*.url" {
			bases = append(bases, s.value)
		}
	}
	for _, version := range h.Provenance.Committed(repository, ".gitmodules") {
		committed, _ := parseConfig([]byte(version.Content))
		settings = append(settings, committed...)
	}
	return slices.ContainsFunc(settings, func(s setting) bool {
		gives := func(base string) bool { return resolveAddress(base, s.value) == address }
		return s.name() == "submodule.*.url" && slices.ContainsFunc(bases, gives)
	})
}

// resolveAddress resolves a submodule's address, which may be relative to its superproject's.
func resolveAddress(base, address string) string {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return address
	}
	base = strings.TrimSuffix(base, "/") + "/"
	address = path.Clean(address)
	for strings.HasPrefix(address, "../") {
		address = strings.TrimPrefix(address, "../")
		trimmed := strings.TrimSuffix(base, "/")
		base = trimmed[:strings.LastIndexAny(trimmed, "/:")+1]
	}
	return base + address
}
