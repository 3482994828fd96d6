// Package textfile reads and edits text as people really save it: in UTF-8 with
// or without a byte order mark, UTF-16 or Latin-1, and with any line endings.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Encoding is how a file stores its text. The zero value is plain UTF-8.
type Encoding struct {
	charset charset
	bom     bool
}

type charset uint8

const (
	charsetUTF8 charset = iota
	charsetUTF16LE
	charsetUTF16BE
	charsetLatin1 // with Windows-1252's letters in place of its control codes
)

const byteOrderMark = "\ufeff"

func (e Encoding) String() string {
	if e == (Encoding{charsetUTF8, true}) {
		return "UTF-8 with BOM"
	}
	return [...]string{"UTF-8", "UTF-16LE", "UTF-16BE", "Latin-1"}[e.charset]
}

// IsLatin1 reports whether the text was taken for Latin-1, which is only a guess.
func (e Encoding) IsLatin1() bool { return e.charset == charsetLatin1 }

// HasNUL is the quick test for binary data that git uses. It suits work on bytes and
// lines, to which UTF-16 is binary too. [Decode] is the test for what people can read.
func HasNUL(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

// UTF16 tells from the start of a file whether it is in UTF-16, as [Decode] would.
func UTF16(head []byte) (bigEndian, ok bool) {
	switch {
	case len(head)%2 != 0:
		return false, false
	case bytes.HasPrefix(head, []byte{0xff, 0xfe}):
		return false, true
	case bytes.HasPrefix(head, []byte{0xfe, 0xff}):
		return true, true
	case mostlyASCII16(head, binary.LittleEndian):
		return false, true
	}
	ok = mostlyASCII16(head, binary.BigEndian)
	return ok, ok
}

// Decode returns a file's text as valid UTF-8, without a byte order mark and with
// its line endings as they are. ok is false for a binary file.
func Decode(content []byte) (text string, enc Encoding, ok bool) {
	text, enc, ok = decode(content)
	return strings.ToValidUTF8(text, "\ufffd"), enc, ok
}

// decode keeps stray bytes and lone surrogates, so that Encode gives back content.
func decode(content []byte) (string, Encoding, bool) {
	var text string
	enc := detect(content)
	switch enc.charset {
	case charsetUTF8:
		text = string(content)
	case charsetLatin1:
		out := make([]byte, 0, len(content)*9/8)
		for _, b := range content {
			out = utf8.AppendRune(out, latin1Rune(b))
		}
		text = string(out)
	default:
		text = decodeUTF16(content, enc.order())
	}
	if enc.bom {
		text = text[len(byteOrderMark):]
	}
	doubtful := enc.charset == charsetLatin1 || !utf8.ValidString(text)
	if strings.Contains(text, "\x00") || doubtful && manyControls(text) {
		return "", Encoding{}, false
	}
	return text, enc, true
}

func detect(content []byte) Encoding {
	switch bigEndian, isUTF16 := UTF16(content); {
	case bytes.HasPrefix(content, []byte(byteOrderMark)):
		return Encoding{charsetUTF8, true}
	case isUTF16 && bigEndian:
		return Encoding{charsetUTF16BE, binary.BigEndian.Uint16(content) == 0xfeff}
	case isUTF16:
		return Encoding{charsetUTF16LE, binary.LittleEndian.Uint16(content) == 0xfeff}
	case utf8.Valid(content):
		return Encoding{}
	}
	// Latin-1 seldom forms a UTF-8 sequence by chance, so a file with as many of
	// them as stray bytes is damaged UTF-8.
	balance := 0
	for len(content) > 0 {
		r, size := utf8.DecodeRune(content)
		if size > 1 {
			balance++
		} else if r == utf8.RuneError {
			balance--
		}
		content = content[size:]
	}
	if balance >= 0 {
		return Encoding{}
	}
	return Encoding{charset: charsetLatin1}
}

// mostlyASCII16 recognises UTF-16 that has no byte order mark.
func mostlyASCII16(content []byte, order binary.ByteOrder) bool {
	sample, ascii := content[:min(len(content), 1024)], 0
	if !HasNUL(sample) {
		return false
	}
	for i := 0; i < len(sample); i += 2 {
		if unit := order.Uint16(sample[i:]); unit < utf8.RuneSelf {
			if isControl(byte(unit)) {
				return false
			}
			ascii++
		}
	}
	return ascii >= 4 && ascii*4 >= len(sample)/2*3
}

func isControl(b byte) bool { return b < ' ' && (b < '\t' || b > '\r') && b != '\x1b' }

func manyControls(text string) bool {
	controls := 0
	for i := range len(text) {
		if isControl(text[i]) {
			controls++
		}
	}
	return controls*50 > len(text)
}

func latin1Rune(b byte) rune {
	if r := charmap.Windows1252.DecodeByte(b); r != utf8.RuneError {
		return r
	}
	return rune(b)
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

func (e Encoding) order() byteOrder {
	if e.charset == charsetUTF16BE {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

func decodeUTF16(content []byte, order byteOrder) string {
	out := make([]byte, 0, len(content)/2)
	for i := 0; i < len(content); i += 2 {
		r := rune(order.Uint16(content[i:]))
		if utf16.IsSurrogate(r) && i+2 < len(content) {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(content[i+2:]))); pair != utf8.RuneError {
				r, i = pair, i+2
			}
		}
		if utf16.IsSurrogate(r) {
			out = append(out, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

// Encode returns text as a file in this encoding, with its byte order mark if it
// had one. It fails if the encoding lacks one of the characters.
func (e Encoding) Encode(text string) ([]byte, error) {
	if e.bom {
		text = byteOrderMark + text
	}
	if e.charset == charsetUTF8 {
		return []byte(text), nil
	}
	out, order := make([]byte, 0, len(text)), e.order()
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case e.charset == charsetLatin1:
			b, ok := charmap.Windows1252.EncodeRune(r)
			if !ok {
				b = byte(r)
			}
			if latin1Rune(b) != r {
				return nil, fmt.Errorf("the file is in Latin-1, which has no %q; use another character, "+
					"or write the whole file again as UTF-8", r)
			}
			out = append(out, b)
		case size == 1 && text[0] == 0xed && len(text) >= 3: // a lone surrogate from decodeUTF16
			out, size = order.AppendUint16(out, 0xd000|uint16(text[1]&0x3f)<<6|uint16(text[2]&0x3f)), 3
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			out = order.AppendUint16(order.AppendUint16(out, uint16(high)), uint16(low))
		default:
			out = order.AppendUint16(out, uint16(r))
		}
		text = text[size:]
	}
	return out, nil
}
