//go:build linux

package overlay

import (
	"cmp"
	"hash/maphash"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Dirent is a name in a listing.
type Dirent struct {
	beneath.DirEntry
	// Offset is where the listing goes on after this name. It comes from the name
	// alone, so it stays good while others come and go.
	Offset uint64
}

var offsetSeed = maphash.MakeSeed()

// ReadDir lists a directory from offset until add has no more room. To describe
// an entry, which the kernel then holds as after Lookup, add calls lookup.
func (m *Mount) ReadDir(id, offset uint64, add func(entry Dirent, lookup func() Attr) bool) error {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	dir, path, err := m.dir(id)
	if err != nil {
		return err
	}
	dir.hush.end()
	if offset == 0 || dir.listing == nil {
		if dir.listing, err = m.listing(dir, path); err != nil {
			return err
		}
	}
	start, _ := slices.BinarySearchFunc(dir.listing, offset+1, func(e Dirent, at uint64) int { return cmp.Compare(e.Offset, at) })
	rest := dir.listing[start:]
	if len(rest) == 0 {
		dir.listing = nil
		return nil
	}
	peek, done := m.t.peekIn(path)
	defer done()
	for _, entry := range rest {
		if entry.Name == "." || entry.Name == ".." {
			if !add(entry, func() Attr { return Attr{} }) {
				break
			}
			continue
		}
		stat, err := peek(entry.Name)
		if err == unix.ENOENT {
			continue
		}
		child := delta.Join(path, entry.Name)
		if n := dir.children[entry.Name]; n != nil && sameFile(n, &stat) {
			entry.Ino = n.ino
		} else {
			entry.Ino = m.t.inodeNumber(&stat)
		}
		lookup := func() (attr Attr) {
			if err == nil {
				attr, _ = m.enter(dir, entry.Name, child, &stat)
			}
			return attr
		}
		if !add(entry, lookup) {
			break
		}
	}
	return nil
}

func (m *Mount) listing(dir *node, path string) ([]Dirent, error) {
	entries, err := m.t.visible(path)
	if err != nil {
		return nil, err
	}
	parent := dir
	if dir != m.root {
		parent = dir.names[0].parent
	}
	listing := append(make([]Dirent, 0, len(entries)+2),
		Dirent{beneath.DirEntry{Name: ".", Ino: dir.ino, Type: unix.S_IFDIR}, 1},
		Dirent{beneath.DirEntry{Name: "..", Ino: parent.ino, Type: unix.S_IFDIR}, 2})
	for _, entry := range entries {
		listing = append(listing, Dirent{entry, maphash.String(offsetSeed, entry.Name)>>2 + 3})
	}
	slices.SortFunc(listing, func(a, b Dirent) int { return cmp.Compare(a.Offset, b.Offset) })
	return listing, nil
}
