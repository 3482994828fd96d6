//go:build linux

package tree

import (
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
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
	mu    sync.Mutex // guards byDir
	byDir map[string]listed
}

type listed struct {
	// of and ctime describe the directory when it was listed.
	of     history.Identity
	ctime  int64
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
	if l.of != history.Identify(&stat) || l.ctime != stat.Ctim.Nano() || l.byFold[key] == nil {
		entries, _ := folder.ReadDir(dir)
		l = listed{history.Identify(&stat), stat.Ctim.Nano(), make(map[string][]string, len(entries))}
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
	for _, other := range names {
		if strings.EqualFold(other, name) {
			return other, true
		}
	}
	return names[0], true
}

// Spell returns the one spelling of a name in dir, or false if it must not be used.
// It needs either lock.
func (t *Tree) Spell(dir, name string) (string, bool) {
	if t.Case == MindsCase {
		return name, true
	}
	changed := t.Delta.Names(dir)
	if _, found := changed[name]; found {
		return name, true
	}
	name, ok := t.spellings.stored(t.Folder, dir, name)
	if _, found := changed[name]; found || t.Case != IgnoresCase {
		return name, ok
	}
	if other := t.Delta.Spelling(dir, name); other != "" {
		return other, ok
	}
	return name, ok
}

// ForgetSpellings follows a change in the folder. It needs no lock.
func (t *Tree) ForgetSpellings() { t.spellings.reset() }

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
