//go:build linux

package fsguard

import (
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// A unit is a set of changes that land together or are set aside together, whoever made
// them. These make one:
//
//   - the old and new names of a rename;
//   - a directory that is removed, replaced or moved, and what is in it;
//   - the state of one git repository;
//   - a database and its logs.
//
// A directory that is merely new makes none. It lands with the first thing in it that does.
type unit struct {
	paths        []string
	inRepository bool
}

// unitFinder gathers units, and visits each path, rename and repository once.
type unitFinder struct {
	delta        *delta.Delta
	seen         map[string]bool
	ties         map[uint64]bool
	repositories map[string]bool
	queue        []string
}

func newUnitFinder(d *delta.Delta, paths int) *unitFinder {
	return &unitFinder{
		delta: d, seen: make(map[string]bool, paths), ties: map[uint64]bool{}, repositories: map[string]bool{},
	}
}

// unitsOf returns the units that hold any of the paths.
func (w *Workspace) unitsOf(paths []string) (units []unit) {
	f := newUnitFinder(w.delta, len(paths))
	for _, path := range paths {
		if u := f.gather(path); len(u.paths) > 0 {
			units = append(units, u)
		}
	}
	return units
}

// gather returns the unit that holds a path, or would if it had an entry. The unit is
// empty if an earlier call has returned it.
func (f *unitFinder) gather(start string) (u unit) {
	f.add(start)
	for len(f.queue) > 0 {
		path := f.queue[len(f.queue)-1]
		f.queue = f.queue[:len(f.queue)-1]
		if f.isChanged(path) {
			u.paths = append(u.paths, path)
		}
		f.addRename(path)
		f.addDirectories(path)
		if repository := guard.Classify(path).Repository; repository != "" {
			u.inRepository = true
			f.addRepository(repository)
		} else {
			f.addDatabase(path)
		}
	}
	return u
}

func (f *unitFinder) isChanged(path string) bool {
	return f.delta.Get(path) != nil || f.delta.Unfinished(path)
}

func (f *unitFinder) add(paths ...string) {
	for _, path := range paths {
		if !f.seen[path] {
			f.seen[path] = true
			f.queue = append(f.queue, path)
		}
	}
}

func (f *unitFinder) addRename(path string) {
	tie := f.delta.Tie(path)
	if tie == 0 || f.ties[tie] {
		return
	}
	f.ties[tie] = true
	for other := range f.delta.Tied(tie) {
		f.add(other)
	}
}

func (f *unitFinder) addDirectories(path string) {
	if f.delta.Names(path) != nil && f.bindsContents(path) {
		f.add(f.delta.Beneath(nil, path)...)
	}
	for dir := range delta.Parents(path) {
		if f.bindsContents(dir) {
			f.add(dir)
			return
		}
	}
}

// bindsContents reports whether the changes beneath dir depend on the change to it.
func (f *unitFinder) bindsContents(dir string) bool {
	e := f.delta.Get(dir)
	if e == nil || !e.IsDir() {
		return e != nil
	}
	replacesFile := e.Base.Mode != 0 && !tree.IsDir(e.Base.Mode)
	return f.delta.Tie(dir) != 0 || f.delta.Unfinished(dir) && (replacesFile || f.delta.WasFile(dir))
}

func (f *unitFinder) addRepository(dir string) {
	if !f.repositories[dir] {
		f.repositories[dir] = true
		f.add(f.delta.Beneath(nil, dir)...)
	}
}

func (f *unitFinder) addDatabase(path string) {
	for _, name := range guard.Companions(path) {
		if name != path && f.isChanged(name) {
			f.add(name)
		}
	}
}

// others returns the authors, but for self, whose work in a unit is not yet settled.
func (w *Workspace) others(u unit, self *delta.Author) (others []*delta.Author) {
	add := func(a *delta.Author) {
		if a != self && !slices.Contains(others, a) {
			others = append(others, a)
		}
	}
	for _, path := range u.paths {
		if w.delta.Unfinished(path) {
			for _, a := range w.delta.Authors(path) {
				add(a)
			}
		}
		if writing := w.quiet.waiting[path]; writing != nil {
			add(writing.author)
		}
	}
	return others
}

func withStatus(authors []*delta.Author, status delta.Status) (found []*delta.Author) {
	for _, a := range authors {
		if a.Status == status {
			found = append(found, a)
		}
	}
	return found
}

// shared is a part of an author's changes that has one fate.
type shared struct {
	paths []string
	// together lists those of the paths that are bound to the work of others.
	together []string
	others   []*delta.Author
}

func (s *shared) add(paths []string, others []*delta.Author) {
	s.paths = append(s.paths, paths...)
	if len(others) > 0 {
		s.together = append(s.together, paths...)
	}
	for _, a := range others {
		if !slices.Contains(s.others, a) {
			s.others = append(s.others, a)
		}
	}
}

// note says what became of the changes that are bound to others', if there are any.
func (s *shared) note(outcome *Outcome, fate string) {
	if len(s.together) > 0 {
		slices.Sort(s.together)
		outcome.notef("The changes to %s belong together with those of %s, %s.",
			describePaths(leaves(s.together)), describeAuthors(s.others), fate)
	}
}
