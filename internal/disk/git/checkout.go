package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

// checkout is a worktree of the workspace, as it is before and after a commit.
type checkout struct {
	dir string
	// gitDir has the index, and common the objects, refs and config.
	gitDir, common string
	// comes and goes say that its .git is made or removed.
	comes, goes bool
	// before and after hold the index's entries by path, once they have been read.
	before, after map[string]staged
}

// staged is an index entry, without what git only caches.
type staged struct {
	mode, id string
	skipped  bool
}

// checkoutOf returns the nearest worktree that holds a path, or nil.
func (h *Holds) checkoutOf(name string) *checkout {
	if name == "." {
		return nil
	}
	dir := path.Dir(name)
	c, known := h.checkouts[dir]
	if known {
		return c
	}
	dotGit := path.Join(dir, DirName)
	inBefore, inAfter := mayExist(h.Before, dotGit), mayExist(h.After, dotGit)
	switch {
	case inAfter:
		c = h.openCheckout(h.After, dir)
		c.comes = !inBefore
	case inBefore:
		c = h.openCheckout(h.Before, dir)
		c.goes = true
	default:
		c = h.checkoutOf(dir)
	}
	h.checkouts[dir] = c
	return c
}

// openCheckout leaves the git directories empty if they are not in the workspace.
func (h *Holds) openCheckout(fsys fs.FS, dir string) *checkout {
	gitDir := path.Join(dir, DirName)
	if isFile(fsys, gitDir) {
		pointer, _ := strings.CutPrefix(firstLine(fsys, gitDir), "gitdir: ")
		located, ok := h.layout().locate(dir, pointer)
		if !ok || !inDotGit(located) {
			return &checkout{dir: dir}
		}
		gitDir = located
	}
	c := &checkout{dir: dir, gitDir: gitDir, common: gitDir}
	if isRegistration(gitDir) {
		c.common = path.Dir(path.Dir(gitDir))
	}
	return c
}

func isRegistration(dir string) bool {
	registration, _, _ := Registration(dir)
	return registration == dir
}

// inner returns a path of the workspace as the checkout's index has it.
func (c *checkout) inner(name string) string { return strings.TrimPrefix(name, c.dir+"/") }

// entries returns what the index says of a path before and after. Zero means untracked.
func (h *Holds) entries(c *checkout, name string) (before, after staged) {
	if c.gitDir == "" {
		return staged{}, staged{}
	}
	if c.before == nil {
		c.before = readStaged(c.gitDir, h.Before)
		c.after = readStaged(c.gitDir, h.After)
	}
	return lookUpStaged(c.before, c.inner(name)), lookUpStaged(c.after, c.inner(name))
}

// StillTracked returns those of some changed paths whose change git would keep if it were taken
// out of the worktree, unless the index that has it is among the paths too.
func (h *Holds) StillTracked(names []string) (tracked []string) {
	h.checkouts = map[string]*checkout{}
	going := subpath.NewSet(names)
	for _, name := range names {
		if inDotGit(name) {
			continue
		}
		c := h.checkoutOf(name)
		if c == nil || going.Covers(c.gitDir+"/index") {
			continue
		}
		// The index may have landed already, while the file was held.
		before, after := h.entries(c, name)
		isStaged := before.mode != after.mode || before.id != after.id
		if isStaged || after.isIn(h.After, name) && !after.isIn(h.Before, name) {
			tracked = append(tracked, name)
		}
	}
	return tracked
}

// isIn reports whether a file has the entry's content.
func (s staged) isIn(fsys fs.FS, name string) bool {
	if s.id == "" {
		return false
	}
	content, err := readSmall(fsys, name)
	return err == nil && objectID("blob", string(content), len(s.id)) == s.id
}

// lookUpStaged also finds a path in a sparse directory, which has one entry for all in it.
func lookUpStaged(entries map[string]staged, name string) staged {
	entry, found := entries[name]
	for dir := parent(name); !found && dir != ""; dir = parent(dir) {
		entry, found = entries[dir+"/"]
	}
	return entry
}

// readStaged returns no entries for an index that is absent or cannot be read.
func readStaged(gitDir string, fsys fs.FS) map[string]staged {
	entries := map[string]staged{}
	content, _ := readUpTo(fsys, gitDir+"/index", MaxIndexSize)
	content, _ = Unsplit(content, gitDir, fsys)
	x, err := parseIndex(content)
	if err != nil {
		return entries
	}
	for _, e := range x.entries {
		entries[e.path] = staged{string(e.fixed[modeAt : modeAt+4]), string(e.fixed[statSize:]), e.skipped()}
	}
	return entries
}

// objectID returns the name of an object, with the hash that gives names of that size.
func objectID(kind, content string, size int) string {
	hash := sha1.New()
	if size == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "%s %d\x00%s", kind, len(content), content)
	return string(hash.Sum(nil))
}

// reflogMove has the old commit, the new one and the message of a reflog's line.
var reflogMove = lazy.Regexp(`(?m)^(\w+) (\w+) [^\t\n]*\t?(.*)$`)

// checksOut reports whether git has put another commit's files in the worktree, as a
// switch, merge or reset does. Making a commit moves HEAD too, but writes no file.
func (h *Holds) checksOut(c *checkout) bool {
	log := c.gitDir + "/logs/HEAD"
	after, err := readUpTo(h.After, log, maxReflog)
	if err != nil {
		return firstLine(h.Before, c.gitDir+"/HEAD") != firstLine(h.After, c.gitDir+"/HEAD")
	}
	before, _ := readUpTo(h.Before, log, maxReflog)
	for _, line := range parseReflog(after).without(parseReflog(before)) {
		move := reflogMove().FindStringSubmatch(string(line))
		if move != nil && move[1] != move[2] && !notACheckout().MatchString(move[3]) {
			return true
		}
	}
	return false
}

var notACheckout = lazy.Regexp(`^(commit|Branch: renamed)`)

const maxReflog = 64 << 20

// mayExist is true of a path that cannot be looked at, too.
func mayExist(fsys fs.FS, name string) bool {
	_, err := fs.Lstat(fsys, name)
	return !isAbsent(err)
}

// hasContent reports whether the folder already has anything in a directory.
func (h *Holds) hasContent(dir string) bool {
	entries, _ := fs.ReadDir(h.Before, dir)
	return dir == "." || len(entries) > 0
}
