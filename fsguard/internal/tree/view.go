//go:build linux

package tree

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

const maxLinks = 40 // as in Linux

// ErrOutside means that a path or a link leaves the folder.
var ErrOutside error = outsideError{}

type outsideError struct{}

func (outsideError) Error() string        { return "it leads outside the workspace" }
func (outsideError) Is(target error) bool { return target == fs.ErrPermission }

// View reads a Tree by path.
type View struct {
	tree *Tree
	// unruled lifts the rules, for judging what a commit holds.
	unruled bool
}

// View returns what the agent sees.
func (t *Tree) View() View { return View{tree: t} }

// Unruled returns what the agent would see if there were no rules.
func (t *Tree) Unruled() View { return View{tree: t, unruled: true} }

// Bare returns the folder as the owner sees it.
func (t *Tree) Bare() View { return t.bare.Unruled() }

// Tree returns the tree that v reads.
func (v View) Tree() *Tree { return v.tree }

// Found is a path with its links resolved, and what is there.
type Found struct {
	Path  string
	Stat  unix.Stat_t
	Level rules.Level
}

// Check refuses a path that is not clean and relative.
func Check(path string) error {
	if path == "." {
		return nil
	}
	for name := range strings.SplitSeq(path, "/") {
		switch {
		case name == ".." || strings.HasPrefix(path, "/"):
			return ErrOutside
		case name == "" || name == "." || strings.IndexByte(name, 0) >= 0:
			return unix.EINVAL
		case len(name) > MaxName:
			return unix.ENAMETOOLONG
		}
	}
	return nil
}

func (v View) level(path string, isDir bool) rules.Level {
	if v.unruled {
		return rules.Write
	}
	return v.tree.Level(path, isDir)
}

// See describes a path whose parents are directories. It needs either lock.
func (v View) See(path string) (Found, error) {
	if err := v.tree.Err(); err != nil {
		return Found{}, err
	}
	stat, err := v.tree.Peek(path)
	found := Found{path, stat, v.level(path, IsDir(stat.Mode))}
	if found.Level == rules.None {
		return Found{Path: path}, unix.ENOENT
	}
	return found, err
}

// find resolves the links in a path. With ENOENT, the result's Path is where the
// file would be made, or is empty if there is no such place. It needs either lock.
func (v View) find(path string, follow bool) (Found, error) {
	if err := Check(path); err != nil {
		return Found{}, err
	}
	if v.tree.Case != MindsCase || v.tree.masked(path) {
		return v.findByNames(path, follow)
	}
	// The folder refuses a link among the parents, so either answer means that there is none.
	stat, err := v.tree.probe(v.tree.Folder, path, path)
	if err == unix.ENOENT {
		return Found{Path: path}, err
	}
	if err == nil && (!follow || !IsLink(stat.Mode)) {
		if level := v.level(path, IsDir(stat.Mode)); level > rules.None {
			return Found{path, stat, level}, nil
		}
	}
	return v.findByNames(path, follow)
}

// findByNames is find, one name at a time.
func (v View) findByNames(path string, follow bool) (Found, error) {
	dir := "."
	rest := strings.Split(path, "/")
	links := 0
	for len(rest) > 0 {
		name := rest[0]
		rest = rest[1:]
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			if dir == "." {
				return Found{}, ErrOutside
			}
			dir, _ = delta.Split(dir)
			continue
		}
		name, ok := v.tree.Spell(dir, name)
		if !ok {
			return Found{}, unix.ENOENT
		}
		found, err := v.See(delta.Join(dir, name))
		switch {
		case err != nil:
			missing := strings.Join(append([]string{found.Path}, rest...), "/")
			if Check(missing) != nil {
				missing = ""
			}
			return Found{Path: missing}, err
		case IsLink(found.Stat.Mode) && (follow || len(rest) > 0):
			links++
			if links > maxLinks {
				return Found{}, unix.ELOOP
			}
			target, absolute, err := v.target(found)
			if err != nil {
				return Found{}, err
			}
			rest = append(strings.Split(target, "/"), rest...)
			if absolute {
				dir = "."
			}
		case len(rest) == 0:
			return found, nil
		case !IsDir(found.Stat.Mode):
			return Found{}, unix.ENOTDIR
		default:
			dir = found.Path
		}
	}
	return v.See(dir)
}

// target reads a link. An absolute target comes back relative to the folder.
func (v View) target(link Found) (target string, absolute bool, err error) {
	if link.Level < rules.Read {
		return "", false, unix.EACCES
	}
	target, err = v.tree.Readlink(link.Path)
	if err != nil || !strings.HasPrefix(target, "/") {
		return target, false, err
	}
	for _, alias := range v.tree.Aliases {
		if subpath.Within(target, alias) {
			return target[len(alias):], true, nil
		}
	}
	return "", false, ErrOutside
}

// masked reports whether the delta has done away with a directory above path.
func (t *Tree) masked(path string) bool {
	if t.Delta.Len() > 0 {
		for dir := range delta.Parents(path) {
			if e := t.Delta.Get(dir); e != nil && !e.IsDir() {
				return true
			}
		}
	}
	return false
}

// Find describes a path. It follows a final link only if asked.
func (v View) Find(path string, follow bool) (Found, error) {
	v.tree.mu.RLock()
	defer v.tree.mu.RUnlock()
	return v.find(path, follow)
}

// Readlink returns where a link points.
func (v View) Readlink(path string) (string, error) {
	v.tree.mu.RLock()
	defer v.tree.mu.RUnlock()
	found, err := v.find(path, false)
	switch {
	case err != nil:
		return "", err
	case !IsLink(found.Stat.Mode):
		return "", unix.EINVAL
	case found.Level < rules.Read:
		return "", unix.EACCES
	}
	return v.tree.Readlink(found.Path)
}

// OpenFile opens a regular file for reading.
func (v View) OpenFile(path string) (*os.File, error) {
	file, err := v.openFile(path, false)
	if v.tree.WalkIfNeeded(err) {
		return v.openFile(path, true)
	}
	return file, err
}

func (v View) openFile(path string, justWalked bool) (*os.File, error) {
	t := v.tree
	t.mu.RLock()
	defer t.mu.RUnlock()
	found, err := v.find(path, true)
	switch {
	case err != nil:
		return nil, err
	case IsDir(found.Stat.Mode):
		return nil, unix.EISDIR
	case found.Level < rules.Read:
		return nil, unix.EACCES
	case !IsRegular(found.Stat.Mode):
		return nil, unix.EINVAL
	}
	fd, _, err := t.Open(found.Path, justWalked)
	if err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0) // or package os tries to poll it
	return os.NewFile(uintptr(fd), path), nil
}

// List returns a directory's resolved path, and its entries sorted by name.
func (v View) List(path string) (string, []beneath.DirEntry, error) {
	v.tree.mu.RLock()
	defer v.tree.mu.RUnlock()
	return v.list(path)
}

func (v View) list(path string) (string, []beneath.DirEntry, error) {
	found, err := v.find(path, true)
	if err != nil {
		return "", nil, err
	}
	if !IsDir(found.Stat.Mode) {
		return "", nil, unix.ENOTDIR
	}
	list := v.tree.Visible
	if v.unruled {
		list = v.tree.list
	}
	entries, err := list(found.Path)
	slices.SortFunc(entries, func(a, b beneath.DirEntry) int { return strings.Compare(a.Name, b.Name) })
	return found.Path, entries, err
}

// Describe describes everything in a directory, sorted by name.
func (v View) Describe(path string) ([]Found, error) {
	t := v.tree
	t.mu.RLock()
	defer t.mu.RUnlock()
	dir, entries, err := v.list(path)
	if err != nil {
		return nil, err
	}
	peek, done := t.PeekIn(dir)
	defer done()
	all := make([]Found, 0, len(entries))
	for _, entry := range entries {
		stat, err := peek(entry.Name)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err != nil {
			stat = unix.Stat_t{Mode: entry.Type}
		}
		path := delta.Join(dir, entry.Name)
		if level := v.level(path, IsDir(stat.Mode)); level > rules.None {
			all = append(all, Found{path, stat, level})
		}
	}
	return all, nil
}
