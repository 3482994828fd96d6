// Package guard is all that the filesystem core knows of git and of databases, whose
// files make sense only together, and which other programs use while a commit runs.
//
//   - [Classify] says what a path is, from its name alone.
//   - [Commit] judges a commit's changes, and refuses those that would leave a
//     repository or a database half changed.
//   - [Git] does what needs the files' content: it keeps hidden files out of the
//     agent's index, and says which changes wait for the owner. It also limits
//     what the agent may do to worktrees outside the folder.
//
// Package internal/disk/git reads the formats. Paths are slash-separated and relative
// to the folder.
package guard

import (
	"bytes"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/git"
)

// Role is what a file is to its repository.
type Role uint8

const (
	// Ordinary is any path outside a git directory.
	Ordinary Role = iota
	// State is a git directory, or a file in it that has no other role. It is merged
	// by what it means, and never by its lines.
	State
	// Object is a path in the object store, where a name fixes the content.
	Object
	// Lock is a lock file. In the folder it would stop the owner's git.
	Lock
)

const lockSuffix = ".lock"

// Class is what a path is.
type Class struct {
	Role Role
	// Repository is the outermost git directory that the path is, or lies in. The
	// changes to one land together or not at all.
	Repository string
}

// Classify tells what a path is.
func Classify(name string) Class {
	dir, ok := git.Dir(name)
	switch {
	case !ok:
		return Class{}
	case strings.HasSuffix(name, lockSuffix):
		return Class{Lock, dir}
	case inObjectStore(name[len(dir):]), strings.HasPrefix(path.Base(name), git.SharedIndexPrefix):
		return Class{Object, dir}
	}
	return Class{State, dir}
}

func inObjectStore(inner string) bool {
	store, rest, found := strings.Cut(inner+"/", "/objects/")
	return found && !strings.Contains(store+"/", "/refs/") && !strings.HasPrefix(rest, "info/")
}

// InRepository reports whether the path is a git directory, or lies in one.
func (c Class) InRepository() bool { return c.Role != Ordinary }

// IsSetting reports a file of a git directory that people edit, such as the config or a hook.
func IsSetting(name string) bool {
	dir, ok := git.Dir(name)
	return ok && git.IsSetting(name[len(dir):])
}

// StateOf returns the repository whose state a path is part of, or "". That is all in a git
// directory but its settings, and it is applied, discarded and undone as a whole.
func StateOf(name string) string {
	if IsSetting(name) {
		return ""
	}
	return Classify(name).Repository
}

// IsHousekeeping reports a lock that git's upkeep holds after the command that
// started it has exited. It does not mean that the repository is half changed.
func IsHousekeeping(lock string) bool {
	name := path.Base(lock)
	return name == "maintenance.lock" || strings.HasPrefix(name, "gc.")
}

// SameContent reports whether two versions of a file say the same. Merely running
// git status rewrites an index, and that is no edit of the owner's.
func SameContent(name string, a, b []byte) bool {
	return bytes.Equal(a, b) || IsIndex(name) && git.SameStaged(a, b)
}

// IsIndex reports whether a path has the name of a repository's index.
func IsIndex(name string) bool {
	return strings.HasSuffix(name, "/index") && Classify(name).InRepository()
}
