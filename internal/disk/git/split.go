package git

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// SharedIndexPrefix starts the name of the file that holds most entries of a split index.
const SharedIndexPrefix = "sharedindex."

// isLink reports the extension of a split index. It holds the name of the shared
// index, then bitmaps of the shared entries that are deleted and that are replaced.
func (e extension) isLink() bool { return e.signature == "link" }

// Unsplit joins a split index with its shared index, which it reads from gitDir in the
// first of the places that has it. Git splits the result again if it is set to.
func Unsplit(content []byte, gitDir string, places ...fs.FS) ([]byte, error) {
	x, err := parseIndexFile(content)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(x.extensions, extension.isLink)
	if at < 0 {
		return content, nil
	}
	link := x.extensions[at].data
	if len(link) < x.hashSize {
		return nil, errDamagedIndex
	}
	shared, err := readSharedIndex(link[:x.hashSize], gitDir, places)
	if err != nil {
		return nil, err
	}
	if err := x.join(shared, link[x.hashSize:]); err != nil {
		return nil, err
	}
	x.dropExtensions(extension.isLink)
	return x.encode(), nil
}

func readSharedIndex(name []byte, gitDir string, places []fs.FS) ([]indexEntry, error) {
	if slices.Max(name) == 0 {
		return nil, nil // the index needs no shared one
	}
	file := path.Join(gitDir, SharedIndexPrefix+hex.EncodeToString(name))
	for _, fsys := range places {
		content, err := readUpTo(fsys, file, MaxIndexSize)
		if err != nil {
			continue
		}
		shared, err := parseIndex(content)
		if err != nil || shared.hashSize != len(name) {
			return nil, errDamagedIndex
		}
		return shared.entries, nil
	}
	return nil, fmt.Errorf("the git index is split, and its other half, %s, cannot be read", path.Base(file))
}

// join makes x.entries whole. They begin with the replacements for shared entries, in
// order and without paths, and the rest are additions.
func (x *index) join(shared []indexEntry, bitmaps []byte) error {
	deleted, bitmaps, err := readBitmap(bitmaps, len(shared))
	if err != nil {
		return err
	}
	replaced, _, err := readBitmap(bitmaps, len(shared))
	if err != nil {
		return err
	}
	own := x.entries
	var kept []indexEntry
	for i, e := range shared {
		if replaced[i] {
			if len(own) == 0 {
				return errDamagedIndex
			}
			e.fixed, e.extended = own[0].fixed, own[0].extended
			e.flags = own[0].flags&^flagNameLength | e.flags&flagNameLength
			own = own[1:]
		}
		if !deleted[i] {
			kept = append(kept, e)
		}
	}
	// An addition comes first, so that it wins over a shared entry for the same path and stage.
	all := slices.Concat(own, kept)
	slices.SortStableFunc(all, compareEntries)
	x.entries = slices.CompactFunc(all, func(a, b indexEntry) bool { return compareEntries(a, b) == 0 })
	return nil
}

func compareEntries(a, b indexEntry) int {
	if order := strings.Compare(a.path, b.path); order != 0 {
		return order
	}
	return cmp.Compare(a.flags&flagStage, b.flags&flagStage)
}

// readBitmap reads size bits in git's EWAH encoding from the start of data, which may
// be empty. The encoding is two 32-bit counts, of bits and of words, then the 64-bit
// words, then a 32-bit position. A marker word holds a bit, how many words repeat it,
// and how many literal words follow the marker.
func readBitmap(data []byte, size int) (bits []bool, rest []byte, err error) {
	const headerSize, wordSize, trailerSize = 8, 8, 4
	bits = make([]bool, size)
	if len(data) == 0 {
		return bits, nil, nil
	}
	if len(data) < headerSize {
		return nil, nil, errDamagedIndex
	}
	end := headerSize + wordSize*uint64(binary.BigEndian.Uint32(data[4:]))
	if end+trailerSize > uint64(len(data)) {
		return nil, nil, errDamagedIndex
	}
	next := bits // what is not yet decoded; bits past its end are passed over
	literals := uint64(0)
	for chunk := range slices.Chunk(data[headerSize:end], wordSize) {
		word := binary.BigEndian.Uint64(chunk)
		if literals > 0 {
			literals--
			count := min(64, len(next))
			for i := range count {
				next[i] = word>>i&1 == 1
			}
			next = next[count:]
			continue
		}
		count := min(64*(word>>1&0xffffffff), uint64(len(next)))
		for i := range count {
			next[i] = word&1 == 1
		}
		next = next[count:]
		literals = word >> 33
	}
	return bits, data[end+trailerSize:], nil
}
