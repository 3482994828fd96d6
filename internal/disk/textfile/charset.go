package textfile

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Charset is the canonical name of an encoding. The empty one names none, and leaves it to the file.
type Charset string

const (
	utf8Charset Charset = "utf-8"
	utf16LE     Charset = "utf-16le"
	utf16BE     Charset = "utf-16be"
	// Fallback is assumed for text that is not Unicode. It is Latin-1 as browsers read that.
	Fallback Charset = "windows-1252"
)

// aliases are names from Windows and Python that neither of the library's indexes has.
var aliases = map[string]string{
	"latin-1": "latin1", "cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5",
	"utf-16-le": "utf-16le", "utf-16-be": "utf-16be", "utf-8-sig": "utf-8",
}

// ParseCharset reads a name from the WHATWG Encoding Standard or the IANA registry, in any letter case.
func ParseCharset(name string) (Charset, error) {
	if name == "" {
		return "", nil
	}
	label := strings.ToLower(strings.TrimSpace(name))
	dashed := strings.ReplaceAll(label, "_", "-")
	for _, label := range []string{label, dashed, aliases[dashed]} {
		codec := Charset(label).codec()
		if codec == nil || codec == encoding.Replacement {
			continue
		}
		if canonical, err := htmlindex.Name(codec); err == nil {
			return Charset(canonical), nil
		}
		return Charset(label), nil
	}
	return "", fmt.Errorf("there is no charset %.40q; use a name such as gbk, big5, shift_jis, euc-kr, "+
		"windows-1251, windows-1252 or utf-16le", name)
}

func (c Charset) codec() encoding.Encoding {
	if codec, err := htmlindex.Get(string(c)); err == nil {
		return codec
	}
	codec, _ := ianaindex.IANA.Encoding(string(c)) // nil if it is unknown, or known and not implemented
	return codec
}

// IsUTF16 reports whether a character takes two bytes, even in ASCII.
func (c Charset) IsUTF16() bool { return c == utf16LE || c == utf16BE }

// Reader gives the text of a file in UTF-8. A byte order mark overrides c, which must not be empty.
func (c Charset) Reader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(c.codec().NewDecoder()))
}

// text leaves the stray bytes of UTF-8 as they are. Those of other charsets become U+FFFD.
func (c Charset) text(content []byte) string {
	switch c {
	case utf8Charset:
		return string(content)
	case Fallback:
		out := make([]byte, 0, len(content)*9/8)
		for _, b := range content {
			out = utf8.AppendRune(out, fallbackRune(b))
		}
		return string(out)
	}
	text, _ := c.codec().NewDecoder().Bytes(content) // decoders replace what they cannot read
	return string(text)
}

// fallbackRune gives the five bytes that Windows-1252 lacks their Latin-1 meaning, so that no byte is lost.
func fallbackRune(b byte) rune {
	if r := charmap.Windows1252.DecodeByte(b); r != utf8.RuneError {
		return r
	}
	return rune(b)
}

// Encode returns text in this charset, or in UTF-8 if it is empty, with no byte order mark.
// It fails if the charset lacks one of the characters.
func (c Charset) Encode(text string) ([]byte, error) {
	if c == "" || c == utf8Charset {
		return []byte(text), nil
	}
	if c != Fallback {
		content, read, err := transform.Bytes(c.codec().NewEncoder(), []byte(text))
		if err != nil {
			r, _ := utf8.DecodeRuneInString(text[read:])
			return nil, c.lacks(r)
		}
		return content, nil
	}
	content := make([]byte, 0, len(text))
	for _, r := range text {
		b, ok := charmap.Windows1252.EncodeRune(r)
		if !ok {
			b = byte(r)
		}
		if fallbackRune(b) != r {
			return nil, c.lacks(r)
		}
		content = append(content, b)
	}
	return content, nil
}

func (c Charset) lacks(r rune) error {
	return fmt.Errorf("the file was taken to be in %s, which has no %q; give charset if it is in another encoding, "+
		"use another character, or write the whole file again as UTF-8", Encoding{charset: c}, r)
}
