package journal

import (
	"encoding/binary"
	"hash/crc32"
)

// A record is a header of fixed size and a body. The header holds the kind (1),
// the key, the fingerprint, the body's length (4), the body's CRC (4) and its
// own CRC (4), so that opening a journal need not read the bodies.
const (
	kindBegin = 'B' // the request is about to run
	kindEnd   = 'E' // the body is its result

	headerSize = 1 + 2*len(Digest{}) + 3*4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	kind              byte
	key, fingerprint  Digest
	bodySize, bodyCRC uint32
}

func encodeRecord(kind byte, key, fingerprint Digest, body []byte) []byte {
	out := append(make([]byte, 0, headerSize+len(body)), kind)
	out = append(append(out, key[:]...), fingerprint[:]...)
	out = binary.BigEndian.AppendUint32(out, uint32(len(body)))
	out = binary.BigEndian.AppendUint32(out, crc32.Checksum(body, castagnoli))
	out = binary.BigEndian.AppendUint32(out, crc32.Checksum(out, castagnoli))
	return append(out, body...)
}

// parseHeader reads headerSize bytes, and reports whether they are intact.
func parseHeader(data []byte) (h header, ok bool) {
	h.kind = data[0]
	h.key, h.fingerprint = Digest(data[1:]), Digest(data[17:])
	h.bodySize, h.bodyCRC = binary.BigEndian.Uint32(data[33:]), binary.BigEndian.Uint32(data[37:])
	return h, binary.BigEndian.Uint32(data[41:]) == crc32.Checksum(data[:41], castagnoli)
}
