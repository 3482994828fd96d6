//go:build linux

package nodes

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
// an entry, which the kernel then holds as after Lookup, add calls lookup before it returns.
func (c *Cache) ReadDir(id, offset uint64, add func(entry Dirent, lookup func() Attr) bool) error {
	c.tree.Lock()
	defer c.tree.Unlock()
	dir, path, err := c.dirLocked(id)
	if err != nil {
		return err
	}
	dir.endSettling()
	dir.listed = true
	c.warmer.listedLocked(path)
	if offset == 0 || dir.listing == nil {
		dir.listing, err = c.listingLocked(dir, path)
		if err != nil {
			return err
		}
	}
	byOffset := func(e Dirent, offset uint64) int { return cmp.Compare(e.Offset, offset) }
	start, _ := slices.BinarySearchFunc(dir.listing, offset+1, byOffset)
	rest := dir.listing[start:]
	if len(rest) == 0 {
		dir.listing = nil
		return nil
	}
	peek, done := c.tree.PeekIn(path)
	defer done()
	// One closure serves every entry. Garbage for each would leave holes among the nodes.
	var base string
	var stat unix.Stat_t
	lookup := func() (attr Attr) {
		if err == nil {
			attr, _ = c.enterLocked(dir, base, delta.Join(path, base), &stat)
		}
		return attr
	}
	for _, entry := range rest {
		if entry.Name == "." || entry.Name == ".." {
			added := add(entry, func() Attr { return Attr{} })
			if !added {
				break
			}
			continue
		}
		base = entry.Name
		stat, err = peek(base)
		if err == unix.ENOENT {
			continue
		}
		if n := dir.children[base]; n != nil && sameFile(n, &stat) {
			entry.Ino = n.ino
		} else {
			entry.Ino = c.tree.InodeNumber(&stat)
		}
		added := add(entry, lookup)
		if !added {
			break
		}
	}
	return nil
}

func (c *Cache) listingLocked(dir *node, path string) ([]Dirent, error) {
	entries, err := c.tree.Visible(path)
	if err != nil {
		return nil, err
	}
	parent := dir
	if dir != c.root {
		parent = dir.at.parent
	}
	listing := make([]Dirent, 0, len(entries)+2)
	listing = append(listing,
		Dirent{beneath.DirEntry{Name: ".", Ino: dir.ino, Type: unix.S_IFDIR}, 1},
		Dirent{beneath.DirEntry{Name: "..", Ino: parent.ino, Type: unix.S_IFDIR}, 2})
	for _, entry := range entries {
		// Offsets are signed to the kernel, and those up to 2 are taken.
		offset := maphash.String(offsetSeed, entry.Name)>>2 + 3
		listing = append(listing, Dirent{entry, offset})
	}
	slices.SortFunc(listing, func(a, b Dirent) int { return cmp.Compare(a.Offset, b.Offset) })
	return listing, nil
}
