package scrub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// The first two bytes of a frame (RFC 6455, section 5.2).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	maskedBit    = 0x80
	continuation = 0x00

	maxShortLength = 125
	length16       = 126
	length64       = 127
)

// maxPiece is the most of a frame that is held at once. A longer one is passed on as several.
const maxPiece = 256 << 10

// A webSocket scrubs the messages that a server sends, however it cuts them into frames. What the client
// sends passes untouched. Libraries would answer pings and closes themselves, and hold whole messages.
type webSocket struct {
	io.ReadWriteCloser
	frames  *bufio.Reader
	message stream
	// first is the first byte of the frame being read, and left is what remains of its payload.
	first byte
	left  uint64
	ready []byte
}

func newWebSocket(conn io.ReadWriteCloser, scrubber *Scrubber) *webSocket {
	return &webSocket{ReadWriteCloser: conn, frames: bufio.NewReader(conn), message: stream{scrubber: scrubber}}
}

func (w *webSocket) Read(data []byte) (int, error) {
	if len(w.ready) == 0 {
		if err := w.readPiece(); err != nil {
			return 0, err
		}
	}
	n := copy(data, w.ready)
	w.ready = w.ready[n:]
	return n, nil
}

func (w *webSocket) readPiece() error {
	if w.left == 0 {
		if err := w.readHeader(); err != nil {
			return err
		}
	}
	payload := make([]byte, min(w.left, maxPiece))
	if _, err := io.ReadFull(w.frames, payload); err != nil {
		return err
	}
	w.left -= uint64(len(payload))
	first := w.first
	if w.left > 0 {
		first &^= finalBit
		w.first = w.first&finalBit | continuation
	}
	if first&controlBit != 0 {
		payload, _ = w.message.scrubber.scrub(nil, payload, false)
		payload = payload[:min(len(payload), maxShortLength)]
	} else {
		payload = w.message.next(nil, payload, first&finalBit == 0)
	}
	w.ready = frame(first, payload)
	return nil
}

func (w *webSocket) readHeader() error {
	var start [2]byte
	if _, err := io.ReadFull(w.frames, start[:]); err != nil {
		return err
	}
	w.first, w.left = start[0], uint64(start[1])
	isLongControl := w.first&controlBit != 0 && w.left > maxShortLength
	if w.first&reservedBits != 0 || start[1]&maskedBit != 0 || isLongControl {
		return errors.New("the server sent a compressed, masked or malformed frame")
	}
	switch w.left {
	case length16:
		var length uint16
		err := binary.Read(w.frames, binary.BigEndian, &length)
		w.left = uint64(length)
		return err
	case length64:
		return binary.Read(w.frames, binary.BigEndian, &w.left)
	}
	return nil
}

func frame(first byte, payload []byte) []byte {
	var header []byte
	switch length := len(payload); {
	case length <= maxShortLength:
		header = []byte{first, byte(length)}
	case length <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16([]byte{first, length16}, uint16(length))
	default:
		header = binary.BigEndian.AppendUint64([]byte{first, length64}, uint64(length))
	}
	return append(header, payload...)
}
