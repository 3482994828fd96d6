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

// ErrSplitIndex reports an index that keeps its entries in a second file.
var ErrSplitIndex = errors.New("the git index is split; run git config core.splitIndex false && git update-index --no-split-index")

var errDamagedIndex = errors.New("the git index is damaged")

// The layout of an index file, from git's gitformat-index(5).
const (
	indexHeaderSize = 12
	statSize        = 40 // times, device, inode, mode, owner and size, before the object name
	modeAt          = 24
	flagExtended    = 0x4000
	flagStage       = 0x3000
	skipWorktree    = 0x4000 // in the extended flags
	// maxIndexPath stops prefix compression from blowing a small file up.
	maxIndexPath = 4096
)

// index is a parsed index file. Its slices point into the file's bytes.
type index struct {
	version    uint32
	hashSize   int
	entries    []indexEntry
	extensions [][]byte // each with its signature and length
}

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
	return errA == nil && errB == nil && !x.hasRequiredExtension() && !y.hasRequiredExtension() &&
		slices.EqualFunc(x.entries, y.entries, func(e, f indexEntry) bool {
			return e.path == f.path && e.flags == f.flags && e.extended == f.extended &&
				bytes.Equal(e.fixed[modeAt:modeAt+4], f.fixed[modeAt:modeAt+4]) && bytes.Equal(e.fixed[statSize:], f.fixed[statSize:])
		})
}

// hasRequiredExtension reports one that changes the meaning. The others begin with a capital.
func (x *index) hasRequiredExtension() bool {
	return slices.ContainsFunc(x.extensions, func(extension []byte) bool { return extension[0] < 'A' || extension[0] > 'Z' })
}

func checksum(content []byte, size int) []byte {
	if size == sha1.Size {
		return new(sha1.Sum(content))[:]
	}
	return new(sha256.Sum256(content))[:]
}

func parseIndex(content []byte) (*index, error) {
	if len(content) < indexHeaderSize || string(content[:4]) != "DIRC" {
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
	for i := range x.entries {
		size := x.parseEntry(&x.entries[i], rest, previous)
		if size == 0 || size > len(rest) {
			return errDamagedIndex
		}
		rest, previous = rest[size:], x.entries[i].path
	}
	for len(rest) > 0 {
		if len(rest) < 8 || uint64(binary.BigEndian.Uint32(rest[4:])) > uint64(len(rest)-8) {
			return errDamagedIndex
		}
		size := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		switch string(rest[:4]) {
		case "link":
			return ErrSplitIndex
		case "EOIE", "IEOT": // optional tables of offsets, which a rewrite makes wrong
		default:
			x.extensions = append(x.extensions, rest[:size])
		}
		rest = rest[size:]
	}
	// Only a split index may leave a path out.
	if slices.ContainsFunc(x.entries, func(e indexEntry) bool { return e.path == "" }) {
		return errDamagedIndex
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
	if at += 2; e.flags&flagExtended != 0 {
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
			drop, more = (drop+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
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
		out = append(append(out, e.path[shared:]...), make([]byte, padding)...)
		previous = e.path
	}
	for _, extension := range x.extensions {
		out = append(out, extension...)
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
