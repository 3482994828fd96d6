// Package textfile reads and edits text as people really save it, in any encoding and with any
// line endings.
//
// A byte order mark settles a file's encoding, and otherwise a [Charset] that the caller names. With
// neither, valid UTF-8 is UTF-8. Anything else is an assumption, which [Encoding.Assumed] reports
// and on which an edit never relies: bytes alone cannot tell one legacy encoding from another.
package textfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// Encoding is how a file stores its text. The zero value is plain UTF-8.
type Encoding struct {
	charset      Charset
	bom, assumed bool
}

const byteOrderMark = "\ufeff"

// Charset returns the name by which a request can ask for this encoding.
func (e Encoding) Charset() Charset { return cmp.Or(e.charset, utf8Charset) }

// Assumed reports whether the file may well be in another encoding.
func (e Encoding) Assumed() bool { return e.assumed }

func (e Encoding) String() string {
	switch c := e.Charset(); {
	case c == utf8Charset && e.bom:
		return "UTF-8 with BOM"
	case c == utf8Charset || c.IsUTF16():
		return strings.ToUpper(string(c))
	case c == Fallback:
		return "Latin-1"
	default:
		return string(c)
	}
}

// HasNUL is the quick test for binary data that git uses. It suits work on bytes and
// lines, to which UTF-16 is binary too. [Decode] is the test for what people can read.
func HasNUL(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

// Decode is [Charset.Decode] with no charset named.
func Decode(content []byte) (text string, enc Encoding, ok bool) { return Charset("").Decode(content) }

// Decode returns a file's text as valid UTF-8, without a byte order mark and with
// its line endings as they are. ok is false for a binary file.
func (c Charset) Decode(content []byte) (text string, enc Encoding, ok bool) {
	text, enc, ok = c.decode(content)
	return strings.ToValidUTF8(text, "\ufffd"), enc, ok
}

// decode keeps the stray bytes of UTF-8.
func (c Charset) decode(content []byte) (string, Encoding, bool) {
	enc := c.Declared(content)
	if enc == (Encoding{}) && !utf8.Valid(content) {
		enc = Encoding{charset: Fallback, assumed: true}
		if mostlyUTF8(content) {
			enc.charset = utf8Charset
		}
	}
	text := enc.Charset().text(content)
	if enc.bom {
		text = strings.TrimPrefix(text, byteOrderMark)
	}
	doubtful := enc.assumed || !utf8.ValidString(text)
	if strings.Contains(text, "\x00") || doubtful && manyControls(text) {
		return "", Encoding{}, false
	}
	return text, enc, true
}

// Declared returns the encoding that the start of a file or else c settles, or the zero Encoding.
func (c Charset) Declared(head []byte) Encoding {
	// No mark starts with ASCII, and the library sets up an HTML parser for each text without one.
	if len(head) > 0 && head[0] >= utf8.RuneSelf {
		// Given more than a mark, it would heed an HTML meta tag that a source file merely quotes.
		_, name, marked := charset.DetermineEncoding(head[:min(len(head), len(byteOrderMark))], "")
		if marked {
			return Encoding{charset: Charset(name), bom: true}
		}
	}
	switch {
	case c != "":
		return Encoding{charset: c}
	case mostlyASCII16(head, binary.LittleEndian):
		return Encoding{charset: utf16LE}
	case mostlyASCII16(head, binary.BigEndian):
		return Encoding{charset: utf16BE}
	}
	return Encoding{}
}

// mostlyUTF8 keeps one damaged byte from garbling a whole file.
func mostlyUTF8(content []byte) bool {
	stray := len(content) - len(bytes.ToValidUTF8(content, nil))
	beyondASCII := 0
	for _, r := range string(content) {
		if r >= utf8.RuneSelf {
			beyondASCII++
		}
	}
	return 2*stray <= beyondASCII
}

// mostlyASCII16 recognises UTF-16 that has no byte order mark, which would otherwise be binary.
func mostlyASCII16(content []byte, order binary.ByteOrder) bool {
	sample, ascii := content[:min(len(content), 1024)], 0
	if len(content)%2 != 0 || !HasNUL(sample) {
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

// Encode returns text as a file in this encoding, with its byte order mark if it had one.
func (e Encoding) Encode(text string) ([]byte, error) {
	if e.bom {
		text = byteOrderMark + text
	}
	return e.charset.Encode(text)
}
