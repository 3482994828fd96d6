package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// MaxIndexSize bounds an index that is read. It allows some four million files.
const MaxIndexSize = 512 << 20

var (
	// ErrSplitIndex reports an index that keeps its entries in a second file. See [Unsplit].
	ErrSplitIndex = errors.New("the git index is split")
	// ErrLargeIndex reports an index that is over [MaxIndexSize], or would be once decoded.
	ErrLargeIndex = errors.New("the git index is too large")

	errDamagedIndex = errors.New("the git index is damaged")
)

// The layout of an index file, from git's gitformat-index(5).
const (
	indexHeaderSize = 12
	statSize        = 40 // times, device, inode, mode, owner and size, before the object name
	modeAt          = 24
	flagExtended    = 0x4000
	flagStage       = 0x3000
	skipWorktree    = 0x4000 // in the extended flags
	flagNameLength  = 0x0fff
	// An extension starts with four letters and the length of its data.
	extensionHeaderSize = 8
)

// Prefix compression could blow a small file up, so paths are bounded one by one, and
// together by the size of the file.
const (
	maxIndexPath  = 4096
	maxExpansion  = 8
	maxExtensions = 64
)

// index is a parsed index file. Its slices point into the file's bytes.
type index struct {
	version    uint32
	hashSize   int
	entries    []indexEntry
	extensions []extension
}

type extension struct {
	signature string
	data      []byte
}

// required reports an extension that changes what the index means. Git's optional
// ones begin with a capital.
func (e extension) required() bool { return e.signature[0] < 'A' || e.signature[0] > 'Z' }

// isSparse reports the mark of an index in which an entry may stand for a whole directory.
func (e extension) isSparse() bool { return e.signature == "sdir" }

// obscuresEntries reports an extension beside which the entries may not say all that is staged.
func (e extension) obscuresEntries() bool { return e.required() && !e.isSparse() }

type indexEntry struct {
	fixed           []byte // the stat data and the object name
	flags, extended uint16
	path            string
}

// SameStaged reports whether two indexes differ only in what git caches, as they do
// after git status.
func SameStaged(a, b []byte) bool {
	x, errA := parseIndex(a)
	y, errB := parseIndex(b)
	if errA != nil || errB != nil {
		return false
	}
	if slices.ContainsFunc(slices.Concat(x.extensions, y.extensions), extension.obscuresEntries) {
		return false
	}
	return slices.EqualFunc(x.entries, y.entries, indexEntry.stagesSame)
}

func (e indexEntry) stagesSame(other indexEntry) bool {
	sameMode := bytes.Equal(e.fixed[modeAt:modeAt+4], other.fixed[modeAt:modeAt+4])
	sameObject := bytes.Equal(e.fixed[statSize:], other.fixed[statSize:])
	return e.path == other.path && e.flags == other.flags && e.extended == other.extended && sameMode && sameObject
}

// LooksLikeIndex reports whether content starts as an index does.
func LooksLikeIndex(content []byte) bool { return bytes.HasPrefix(content, []byte("DIRC")) }

func checksum(content []byte, size int) []byte {
	if size == sha1.Size {
		return new(sha1.Sum(content))[:]
	}
	return new(sha256.Sum256(content))[:]
}

// parseIndex reads an index that holds all of its entries.
func parseIndex(content []byte) (*index, error) {
	x, err := parseIndexFile(content)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(x.extensions, extension.isLink):
		return nil, ErrSplitIndex
	case slices.ContainsFunc(x.entries, func(e indexEntry) bool { return e.path == "" }):
		return nil, errDamagedIndex // only a split index may leave a path out
	}
	return x, nil
}

func parseIndexFile(content []byte) (*index, error) {
	if len(content) > MaxIndexSize {
		return nil, ErrLargeIndex
	}
	if len(content) < indexHeaderSize || !LooksLikeIndex(content) {
		return nil, errDamagedIndex
	}
	version := binary.BigEndian.Uint32(content[4:])
	if version < 2 || version > 4 {
		return nil, fmt.Errorf("the git index has version %d, and only 2 to 4 are known", version)
	}
	// The file does not name its hash, but only one of them fits. With
	// index.skipHash, the checksum is all zeros.
	for _, size := range []int{sha1.Size, sha256.Size} {
		if len(content) < indexHeaderSize+size {
			break
		}
		body, sum := content[:len(content)-size], content[len(content)-size:]
		if !bytes.Equal(sum, make([]byte, size)) && !bytes.Equal(sum, checksum(body, size)) {
			continue
		}
		x := &index{version: version, hashSize: size}
		if err := x.parse(body); err != errDamagedIndex {
			return x, err
		}
	}
	return nil, errDamagedIndex
}

func (x *index) parse(body []byte) error {
	count, rest := int(binary.BigEndian.Uint32(body[8:])), body[indexHeaderSize:]
	if count < 0 || count > len(rest)/statSize {
		return errDamagedIndex
	}
	x.entries = make([]indexEntry, count)
	previous := ""
	room := min(maxExpansion*int64(len(body))+1<<20, MaxIndexSize)
	for i := range x.entries {
		size := x.parseEntry(&x.entries[i], rest, previous)
		if size == 0 || size > len(rest) {
			return errDamagedIndex
		}
		rest, previous = rest[size:], x.entries[i].path
		room -= int64(len(previous))
		if room < 0 {
			return ErrLargeIndex
		}
	}
	return x.parseExtensions(rest)
}

func (x *index) parseExtensions(rest []byte) error {
	for len(rest) > 0 {
		if len(rest) < extensionHeaderSize || len(x.extensions) == maxExtensions {
			return errDamagedIndex
		}
		signature, size := string(rest[:4]), binary.BigEndian.Uint32(rest[4:])
		rest = rest[extensionHeaderSize:]
		if uint64(size) > uint64(len(rest)) {
			return errDamagedIndex
		}
		// These two are optional tables of offsets, which a rewrite would make wrong.
		if signature != "EOIE" && signature != "IEOT" {
			x.extensions = append(x.extensions, extension{signature, rest[:size]})
		}
		rest = rest[size:]
	}
	return nil
}

// parseEntry returns the size of the entry that data starts with, or 0.
func (x *index) parseEntry(e *indexEntry, data []byte, previous string) int {
	at := statSize + x.hashSize
	if len(data) < at+4 {
		return 0
	}
	e.fixed, e.flags = data[:at], binary.BigEndian.Uint16(data[at:])
	at += 2
	if e.flags&flagExtended != 0 {
		e.extended = binary.BigEndian.Uint16(data[at:])
		at += 2
	}
	shared := ""
	if x.version == 4 {
		// The path starts as the one before, less this many bytes.
		drop := -1
		for more := true; more; at++ {
			if at == len(data) {
				return 0
			}
			drop = (drop+1)<<7 | int(data[at]&0x7f)
			more = data[at]&0x80 != 0
			if drop > len(previous) {
				return 0
			}
		}
		shared = previous[:len(previous)-drop]
	}
	length := bytes.IndexByte(data[at:], 0)
	if length < 0 || len(shared) > maxIndexPath {
		return 0
	}
	e.path = shared + string(data[at:at+length])
	if x.version == 4 {
		return at + length + 1
	}
	return (at + length + 8) &^ 7
}

func (x *index) encode() []byte {
	// Like git, use version 3 only when an entry needs it.
	version := x.version
	if version < 4 {
		version = 2
		for i := range x.entries {
			if x.entries[i].extended != 0 {
				version = 3
			}
		}
	}
	out := append(make([]byte, 0, 128*len(x.entries)), "DIRC"...)
	out = binary.BigEndian.AppendUint32(out, version)
	out = binary.BigEndian.AppendUint32(out, uint32(len(x.entries)))
	previous := ""
	for _, e := range x.entries {
		start := len(out)
		out = append(out, e.fixed...)
		if e.extended == 0 {
			out = binary.BigEndian.AppendUint16(out, e.flags&^flagExtended)
		} else {
			out = binary.BigEndian.AppendUint32(out, uint32(e.flags|flagExtended)<<16|uint32(e.extended))
		}
		shared, padding := 0, 1
		if version == 4 {
			for shared < min(len(previous), len(e.path), maxIndexPath) && previous[shared] == e.path[shared] {
				shared++
			}
			out = appendVarint(out, len(previous)-shared, 0)
		} else {
			padding = 8 - (len(out)+len(e.path)-start)%8
		}
		out = append(out, e.path[shared:]...)
		out = append(out, make([]byte, padding)...)
		previous = e.path
	}
	for _, e := range x.extensions {
		out = append(out, e.signature...)
		out = binary.BigEndian.AppendUint32(out, uint32(len(e.data)))
		out = append(out, e.data...)
	}
	return append(out, checksum(out, x.hashSize)...)
}

// appendVarint writes n as git does: high digits first, each but the last less one.
func appendVarint(out []byte, n int, more byte) []byte {
	if n >= 0x80 {
		out = appendVarint(out, n>>7-1, 0x80)
	}
	return append(out, byte(n&0x7f)|more)
}
