//go:build linux

package history

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"path"
)

// sameContent reports whether two versions of the file at p say the same. Merely
// running git status rewrites an index, and that is no edit of the owner's.
func sameContent(p string, a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if _, inGit := gitDirectory(p); !inGit || path.Base(p) != "index" {
		return false
	}
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if staged := stagedIn(a, hashSize); staged != nil && bytes.Equal(staged, stagedIn(b, hashSize)) {
			return true
		}
	}
	return false
}

// stagedIn returns an index's entries without their cached stat data, or nil if
// it is not a whole index of version 2 or 3 with this size of hash.
func stagedIn(index []byte, hashSize int) []byte {
	const header, modeAt, objectAt, extendedFlag = 12, 24, 40, 0x40
	if len(index) < header+hashSize || string(index[:7]) != "DIRC\x00\x00\x00" || index[7] != 2 && index[7] != 3 {
		return nil
	}
	staged, rest := []byte{}, index[header:len(index)-hashSize]
	for range binary.BigEndian.Uint32(index[8:]) {
		nameAt := objectAt + hashSize + 2
		if len(rest) < nameAt+2 {
			return nil
		}
		if rest[nameAt-2]&extendedFlag != 0 {
			nameAt += 2
		}
		length := bytes.IndexByte(rest[nameAt:], 0)
		size := (nameAt + length + 8) &^ 7
		if length <= 0 || size > len(rest) {
			return nil
		}
		staged = append(append(staged, rest[modeAt:modeAt+4]...), rest[objectAt:size]...)
		rest = rest[size:]
	}
	// Extensions that begin with a capital are optional; others change the meaning.
	for len(rest) > 0 {
		if len(rest) < 8 || rest[0] < 'A' || rest[0] > 'Z' || uint64(binary.BigEndian.Uint32(rest[4:])) > uint64(len(rest)-8) {
			return nil
		}
		rest = rest[8+binary.BigEndian.Uint32(rest[4:]):]
	}
	return staged
}
