package link

import (
	"github.com/klauspost/compress/zstd"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	minCompress = 1 << 10
	// A larger message is compressed only if samples of it shrink.
	sampleAbove = 64 << 10
	sampleSize  = 4 << 10
	samples     = 4
)

// The options are constants, so neither constructor can fail.
var (
	encoder = lazy.Value(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		// It makes a channel on first use. If that were inside a bubble of testing/synctest,
		// using it anywhere else would be fatal.
		e.EncodeAll([]byte{0}, nil)
		return e
	})
	decoder = lazy.Value(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecoderMaxMemory(maxMessage),
			zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

// prepare returns m ready to send, compressed if that is allowed and worthwhile.
// Each message is compressed alone, so its size says nothing about another's content.
func prepare(m Message, compress bool) outgoing {
	if !compress || m.Len() < minCompress {
		return outgoing{Message: m}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	if m.Len() > sampleAbove {
		*buffer = (*buffer)[:0]
		for i := range samples {
			from := (m.Len() - sampleSize) / (samples - 1) * i
			*buffer = m.appendRange(*buffer, from, from+sampleSize)
		}
		if squeeze(*buffer) == nil {
			return outgoing{Message: m}
		}
	}
	*buffer = m.appendRange((*buffer)[:0], 0, m.Len())
	if packed := squeeze(*buffer); packed != nil {
		return outgoing{Message: Message{Head: packed}, compressed: true}
	}
	return outgoing{Message: m}
}

// squeeze returns data compressed, or nil if that saves less than a tenth.
func squeeze(data []byte) []byte {
	packed := encoder().EncodeAll(data, make([]byte, 0, len(data)/3))
	if len(packed) < len(data)-len(data)/10 {
		return packed
	}
	return nil
}

// expand returns the message that data carries.
func expand(data []byte, compressed bool) ([]byte, error) {
	if !compressed {
		return data, nil
	}
	const slack = 16 // which the decoder's fastest loop needs
	return decoder().DecodeAll(data, make([]byte, 0, expandedSize(data, compressed)+slack))
}

// expandedSize returns the most bytes that expand will make of data, without expanding it.
func expandedSize(data []byte, compressed bool) int {
	if !compressed {
		return len(data)
	}
	var header zstd.Header
	err := header.Decode(data)
	switch {
	case err != nil || header.FrameContentSize > maxMessage:
		return 0
	case !header.HasFCS:
		return maxMessage
	}
	return int(header.FrameContentSize)
}
