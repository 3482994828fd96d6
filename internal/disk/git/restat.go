package git

import (
	"bytes"
	"encoding/binary"
	"io"
	"time"
)

// Stamp is the part of a file's status that an index remembers, and that the sandbox and the owner may
// see differently.
type Stamp struct {
	Inode uint64
	Ctime time.Time
}

// A Restamp returns the stamp that an index may hold for a path, and the one to put in its place.
type Restamp func(path string) (from, to Stamp, ok bool)

// Where an entry keeps its stamp.
const (
	ctimeAt = 0
	inodeAt = 20
)

func (s Stamp) ctime() []byte {
	seconds := binary.BigEndian.AppendUint32(nil, uint32(s.Ctime.Unix()))
	return binary.BigEndian.AppendUint32(seconds, uint32(s.Ctime.Nanosecond()))
}

func (s Stamp) inode() []byte { return binary.BigEndian.AppendUint32(nil, uint32(s.Inode)) }

// Restamped returns a copy of an index with other stamps, or nil if none changes. Nothing else in it moves.
func Restamped(index []byte, restamp Restamp) []byte {
	content, _ := restamped(index, restamp)
	return content
}

func restamped(index []byte, restamp Restamp) (content []byte, hashSize int) {
	content = bytes.Clone(index)
	x, err := parseIndex(content)
	if err != nil {
		return nil, 0
	}
	for _, e := range x.entries {
		if from, to, ok := restamp(e.path); ok {
			replacePrefix(e.fixed[ctimeAt:], from.ctime(), to.ctime())
			replacePrefix(e.fixed[inodeAt:], from.inode(), to.inode())
		}
	}
	if bytes.Equal(content, index) {
		return nil, 0
	}
	body := content[:len(content)-x.hashSize]
	return append(body, checksum(body, x.hashSize)...), x.hashSize
}

func replacePrefix(field, from, to []byte) {
	if bytes.HasPrefix(field, from) {
		copy(field, to)
	}
}

// RestampFile changes the stamps in the file that holds index, in place. It needs no lock: git replaces an
// index rather than write to it, a half-written stamp only makes git look at that file again, and while
// the stamps change the checksum is zero, which stands for none.
func RestampFile(file io.WriterAt, index []byte, restamp Restamp) (changed bool, err error) {
	content, hashSize := restamped(index, restamp)
	if content == nil {
		return false, nil
	}
	end := len(content) - hashSize
	if _, err := file.WriteAt(make([]byte, hashSize), int64(end)); err != nil {
		return true, err
	}
	if _, err := file.WriteAt(content[:end], 0); err != nil {
		return true, err
	}
	_, err = file.WriteAt(content[end:], int64(end))
	return true, err
}
