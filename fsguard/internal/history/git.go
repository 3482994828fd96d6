//go:build linux

package history

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// gitLockPatience is how long the owner's git gets to release a lock.
const gitLockPatience = 500 * time.Millisecond

// gitDirectory returns the outermost .git that p is, or is in.
func gitDirectory(p string) (dir string, ok bool) {
	at := strings.Index("/"+p+"/", "/.git/")
	if at < 0 {
		return "", false
	}
	return p[:at+len(".git")], true
}

// sameContent reports whether two versions of the file at p say the same. Merely
// running git status rewrites an index, and that is no edit of the owner's.
func sameContent(p string, a, b []byte) bool {
	_, inGit := gitDirectory(p)
	return bytes.Equal(a, b) || inGit && path.Base(p) == "index" && git.SameStaged(a, b)
}

// isGitObject reports a path in git's object store, where a name fixes the content.
func isGitObject(p string) bool {
	dir, ok := gitDirectory(p)
	if !ok {
		return false
	}
	inside := p[len(dir):] + "/"
	store, rest, found := strings.Cut(inside, "/objects/")
	return found && !strings.Contains(store+"/", "/refs/") && !strings.HasPrefix(rest, "info/")
}

// guardRepositories makes the changes under each .git stand or fall together: an
// index or ref that is stale against the rest makes the owner's next commit drop
// files. It returns how many repositories it refused.
func (j *judge) guardRepositories() (refused int) {
	repositories := map[string][]*entry{}
	for _, e := range j.record.entries {
		if dir, ok := gitDirectory(e.path()); ok {
			repositories[dir] = append(repositories[dir], e)
		}
	}
	for dir, entries := range repositories {
		locks, reason := j.judgeRepository(dir, entries)
		if reason == "" {
			j.record.Locks = append(j.record.Locks, locks...)
			continue
		}
		refused++
		refuseAll(entries, reason)
	}
	return refused
}

func refuseAll(entries []*entry, reason string) {
	for _, e := range entries {
		if e.Status.changed() {
			e.leave(Refused, reason)
		}
	}
}

func (j *judge) judgeRepository(dir string, entries []*entry) (locks []name, reason string) {
	for _, e := range entries {
		object := isGitObject(e.path())
		switch {
		case object && e.Status == Overwrote && e.After.isLeaf() && e.Before.isLeaf() && !e.change.Base.exists():
			e.leave(Unchanged, "") // both sides stored the same object
		case object && e.Status == Overwrote:
			e.Status = Applied // git touches or packs an object, but does not change it
		case e.Status == Overwrote:
			return nil, fmt.Sprintf("git state lands as a whole, and %q has changed in the folder", e.path())
		case e.Status == Refused:
			return nil, fmt.Sprintf("git state lands as a whole, and %q cannot: %s", e.path(), e.Reason)
		}
		e.Guarded = !object
		if e.Status.changed() {
			locks = append(locks, name(dir+"/index.lock"))
		}
		if (e.installs() || e.displaces()) && gitLocksFile(strings.TrimPrefix(e.path(), dir)) {
			locks = append(locks, e.Path+".lock")
		}
	}
	slices.Sort(locks)
	locks = slices.DeleteFunc(slices.Compact(locks), func(lock name) bool {
		parent := j.byPath[path.Dir(string(lock))]
		return j.byPath[string(lock)] != nil || parent != nil && (parent.removesDirectory() || parent.makesDirectory())
	})
	deadline := time.Now().Add(gitLockPatience)
	for _, lock := range locks {
		for {
			if held, _ := (File{j.folder, string(lock)}).identify(); !held.exists() {
				break
			}
			if time.Now().After(deadline) {
				return nil, fmt.Sprintf("git is running in the folder, or left %q behind", lock)
			}
			time.Sleep(gitLockPatience / 50)
		}
	}
	return locks, ""
}

// gitLocksFile reports whether git takes a lock to change this path within .git.
func gitLocksFile(inside string) bool {
	if strings.Contains(inside, "/refs/") {
		return !strings.Contains(inside, "/logs/refs/")
	}
	switch path.Base(inside) {
	case "HEAD":
		return !strings.HasSuffix(inside, "/logs/HEAD")
	case "index", "config", "packed-refs", "shallow", "tables.list":
		return true
	}
	return false
}

// lockText marks a lock file as this commit's, so that recovery removes no other.
func (t *transaction) lockText() string { return "held by towline for commit " + commitID(t.Seq) }

func (t *transaction) holds(lock File) bool {
	text, _ := lock.content()
	return string(text) == t.lockText()
}

// lockGit takes git's own locks. Each is a symbolic link, which appears with its
// text in one step, and which git's O_EXCL respects like any file.
func (t *transaction) lockGit() error {
	for _, p := range t.Locks {
		if err := t.step("git lock"); err != nil {
			return err
		}
		lock := File{t.folder, string(p)}
		err := t.folder.Symlink(t.lockText(), lock.Path)
		if cannotLink(err) {
			err = lock.write(0o600, []byte(t.lockText()))
		}
		if err != nil && !beneath.Absent(err) && (beneath.Errno(err) != unix.EEXIST || !t.holds(lock)) {
			return err
		}
	}
	return nil
}

func (t *transaction) unlockGit() error {
	for _, p := range t.Locks {
		if lock := (File{t.folder, string(p)}); t.holds(lock) {
			if err := lock.remove(); err != nil {
				return err
			}
		}
	}
	return nil
}
