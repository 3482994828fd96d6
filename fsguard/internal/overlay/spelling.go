//go:build linux

package overlay

import (
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/pathglob"
)

// Where a folder ignores letter case, one file answers to many paths, while the
// delta, the nodes and the history are keyed by path. So each name is given one
// spelling as it comes in: the delta's, or else the one that the folder lists.

// Case says whether a folder ignores letter case.
type Case int

// MayIgnoreCase is for a folder that had no name to try it on.
const (
	MindsCase Case = iota
	MayIgnoreCase
	IgnoresCase
)

// maxListings bounds the directories whose spellings are remembered.
const maxListings = 256

// spellings remembers what the folder's directories list. A directory's times can
// be too coarse to show a change, so it is also reset whenever one is likely.
type spellings struct {
	mu    sync.Mutex
	byDir map[string]listed
}

type listed struct {
	of     version
	byFold map[string][]string
}

func (s *spellings) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byDir = nil
}

// foldName also drops what FAT and Windows shares ignore at a name's end.
func foldName(name string) string { return strings.TrimRight(pathglob.Fold(name), ". ") }

// stored returns the name under which the folder lists what it has at name, or
// name if it has nothing there. It reports false for an alias that is no spelling
// of a listed name, such as the short name ENV~1, which no rule would match.
func (s *spellings) stored(folder *beneath.Root, dir, name string) (string, bool) {
	absent := func() bool {
		_, err := folder.Lstat(delta.Join(dir, name))
		return err != nil
	}
	stat, err := folder.Lstat(dir)
	if err != nil || absent() {
		return name, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key, l := foldName(name), s.byDir[dir]
	if l.of != versionOf(&stat) || l.byFold[key] == nil {
		entries, _ := folder.ReadDir(dir)
		l = listed{versionOf(&stat), make(map[string][]string, len(entries))}
		for _, entry := range entries {
			key := foldName(entry.Name)
			l.byFold[key] = append(l.byFold[key], entry.Name)
		}
		if s.byDir == nil || len(s.byDir) >= maxListings {
			s.byDir = map[string]listed{}
		}
		s.byDir[dir] = l
	}
	names := l.byFold[key]
	if names == nil {
		// The kernel may remember a spelling of a file that has gone. Linking a
		// directory there always fails, but makes it ask the filesystem again.
		_ = folder.Link(".", folder, delta.Join(dir, name))
		return name, absent()
	}
	// Fold joins more names than most filesystems do, so take the closest.
	if slices.Contains(names, name) {
		return name, true
	}
	return names[max(0, slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) }))], true
}

// spell returns the one spelling of a name in dir, or false if it must not be used.
func (t *Tree) spell(dir, name string) (string, bool) {
	if t.Case == MindsCase {
		return name, true
	}
	changed := t.Delta.Names(dir)
	if _, found := changed[name]; found {
		return name, true
	}
	name, ok := t.spellings.stored(t.Folder, dir, name)
	if _, found := changed[name]; !found && t.Case == IgnoresCase {
		for other := range changed {
			if sameLetters(other, name) {
				return other, ok
			}
		}
	}
	return name, ok
}

// sameLetters is EqualFold, less the pairs that some filesystems keep apart, such
// as k and the Kelvin sign.
func sameLetters(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// Stored returns a path as the folder spells it. It needs no lock.
func (t *Tree) Stored(path string) string {
	if t.Case == MindsCase {
		return path
	}
	stored := "."
	for name := range strings.SplitSeq(path, "/") {
		name, _ = t.spellings.stored(t.Folder, stored, name)
		stored = delta.Join(stored, name)
	}
	return stored
}

// spell is Tree.spell for a directory that has a name. If the folder has respelt a
// name, its node follows, so that the file stays open.
func (m *Mount) spell(dir *node, base string) (string, bool) {
	if m.t.Case == MindsCase {
		return base, true
	}
	spelt, ok := m.t.spell(m.path(dir), base)
	if dir.children[base] != nil && dir.children[spelt] == nil {
		m.link(dir, spelt, m.unlink(dir, base))
	} else if spelt != base {
		m.orphan(dir, base)
	}
	return spelt, ok
}
