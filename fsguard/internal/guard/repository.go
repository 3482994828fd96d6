//go:build linux

package guard

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// lockPatience is how long the owner's git gets to release a lock.
const lockPatience = 500 * time.Millisecond

// guardRepositories makes the changes to each repository stand or fall together: an
// index or ref that is stale against the rest makes the owner's next commit drop files.
func guardRepositories(folder *beneath.Root, changes []Change) (locks []string) {
	repositories := map[string][]*Change{}
	for i := range changes {
		if class := Classify(changes[i].Path); class.InRepository() {
			repositories[class.Repository] = append(repositories[class.Repository], &changes[i])
		}
	}
	for dir, changes := range repositories {
		if reason := judgeRepository(changes); reason != "" {
			refuseAll(changes, reason)
			continue
		}
		needed := locksFor(dir, changes)
		if busy := awaitLocks(folder, needed); busy != "" {
			refuseAll(changes, fmt.Sprintf("git is running in the folder, or left %q behind", busy))
			continue
		}
		locks = append(locks, needed...)
	}
	return locks
}

// judgeRepository returns why a repository's changes cannot land, or "".
func judgeRepository(changes []*Change) string {
	for _, c := range changes {
		object := Classify(c.Path).Role == Object
		switch {
		case object && c.Verdict == Overwrite && isFile(c.After) && isFile(c.Before) && c.Base == 0:
			c.Verdict = Skip // both sides stored the same object
		case object && c.Verdict == Overwrite:
			c.Verdict = Apply // git touches or packs an object, but does not change it
		case IsSetting(c.Path):
		case c.Verdict == Overwrite:
			return fmt.Sprintf("git state lands as a whole, and %q has changed in the folder", c.Path)
		case c.Verdict == Refuse:
			return fmt.Sprintf("git state lands as a whole, and %q cannot: %s", c.Path, c.Reason)
		}
		c.Exact = !object
	}
	return ""
}

// locksFor returns the lock files that git would take for these changes.
func locksFor(dir string, changes []*Change) (locks []string) {
	byPath := map[string]*Change{}
	for _, c := range changes {
		byPath[c.Path] = c
		// A shared git directory's own index is that of the main worktree, where the owner may be at work.
		if c.lands() && dir != git.SharedDir {
			locks = append(locks, dir+"/index"+lockSuffix)
		}
		if registration, _, ok := git.Registration(c.Path); ok && c.lands() {
			locks = append(locks, registration+"/index"+lockSuffix)
		}
		if c.movesFile() && takesLock(strings.TrimPrefix(c.Path, dir)) {
			locks = append(locks, c.Path+lockSuffix)
		}
	}
	slices.Sort(locks)
	// A lock cannot be taken where the commit itself puts a file, or makes or removes the directory.
	return slices.DeleteFunc(slices.Compact(locks), func(lock string) bool {
		parent := byPath[path.Dir(lock)]
		return byPath[lock] != nil || parent != nil && parent.movesDirectory()
	})
}

// takesLock reports whether git takes a lock to change this path within its directory.
func takesLock(inner string) bool {
	if strings.Contains(inner, "/refs/") {
		return !strings.Contains(inner, "/logs/refs/")
	}
	switch path.Base(inner) {
	case "HEAD":
		return !strings.HasSuffix(inner, "/logs/HEAD")
	case "index", "config", "packed-refs", "shallow", "tables.list":
		return true
	}
	return false
}

// awaitLocks returns a lock that is still taken after lockPatience, or "".
func awaitLocks(folder *beneath.Root, locks []string) string {
	deadline := time.Now().Add(lockPatience)
	for _, lock := range locks {
		for exists(folder, lock) {
			if time.Now().After(deadline) {
				return lock
			}
			time.Sleep(lockPatience / 50)
		}
	}
	return ""
}

func exists(folder *beneath.Root, name string) bool {
	_, err := folder.Lstat(name)
	return err == nil
}
