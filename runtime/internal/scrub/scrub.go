// Package scrub puts a secret's placeholder wherever an HTTP response echoes its value.
//
// It knows the value as it is, in base64 and in hexadecimal; each of those in either letter case, and with
// any of its characters escaped as in a URL, JSON or HTML. A host that changes the value in any other way,
// such as by reversing it, gets it through.
package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

// Pair is a value to hide, and what to show in its place.
type Pair struct{ Value, Placeholder string }

// Scrubber hides a set of values. It is safe for concurrent use.
type Scrubber struct {
	// byFirst lists the forms of the values by each byte with which they can begin.
	byFirst [256][]Pair
}

// New returns a Scrubber for pairs, whose values have eight bytes or more. Of two with one value, the first counts.
func New(pairs ...Pair) *Scrubber { return new(Scrubber).With(pairs...) }

// With returns a Scrubber that hides more values.
func (s *Scrubber) With(pairs ...Pair) *Scrubber {
	if len(pairs) == 0 {
		return s
	}
	wider := *s
	for _, pair := range pairs {
		for _, form := range forms(pair) {
			for _, first := range firstBytes(form.Value[0]) {
				wider.byFirst[first] = append(slices.Clip(wider.byFirst[first]), form)
			}
		}
	}
	return &wider
}

// forms returns a pair in each encoding, without repeats.
func forms(pair Pair) (all []Pair) {
	add := func(encode func(string) string) {
		form := Pair{encode(pair.Value), encode(pair.Placeholder)}
		if !slices.ContainsFunc(all, func(other Pair) bool { return other.Value == form.Value }) {
			all = append(all, form)
		}
	}
	add(func(text string) string { return text })
	add(func(text string) string { return hex.EncodeToString([]byte(text)) })
	add(func(text string) string {
		quoted := strconv.QuoteToASCII(text) // as JSON may write letters beyond ASCII
		return quoted[1 : len(quoted)-1]
	})
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		add(func(text string) string { return encoding.EncodeToString([]byte(text)) })
		for offset := range 3 {
			add(func(text string) string { return base64Within(encoding, text, offset) })
		}
	}
	return all
}

// base64Within returns the characters that text alone decides, when it comes offset bytes into a longer one.
func base64Within(encoding *base64.Encoding, text string, offset int) string {
	const byteBits, characterBits = 8, 6
	encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
	start := (offset*byteBits + characterBits - 1) / characterBits
	return encoded[start : (offset+len(text))*byteBits/characterBits]
}

// spellings lists the ways to write each byte, in lower case. Escapes come first, since "%25" begins with "%".
var spellings = lazy.Value(func() [][]string {
	table := make([][]string, 256)
	named := map[byte][]string{
		'&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"}, '"': {"&quot;"}, '\'': {"&apos;", "&#039;"}, ' ': {"+"},
	}
	for i := range table {
		b := byte(i)
		if isPlain := lower(b) >= 'a' && lower(b) <= 'z' || b >= '0' && b <= '9'; !isPlain {
			for _, format := range []string{"%%25%02x", "%%%02x", `\u%04x`, `\x%02x`, "&#%d;", "&#x%x;"} {
				table[b] = append(table[b], fmt.Sprintf(format, b))
			}
			table[b] = append(table[b], string([]byte{'\\', b}))
			table[b] = append(table[b], named[b]...)
		}
		table[b] = append(table[b], string([]byte{lower(b)}))
	}
	return table
})

func lower(b byte) byte {
	if b >= 'A' && b <= 'Z' {
		return b - 'A' + 'a'
	}
	return b
}

func firstBytes(b byte) (firsts []byte) {
	for _, spelling := range spellings()[b] {
		firsts = append(firsts, spelling[0])
	}
	if b < 0x80 {
		firsts = append(firsts, strings.ToUpper(string(rune(b)))[0])
	}
	slices.Sort(firsts)
	return slices.Compact(firsts)
}

// match returns the length of the longest spelling of value that text begins with, or 0. cut means that text
// ends within a spelling.
func match(text []byte, value string) (length int, cut bool) {
	// An escape may also be read as plain text, so there can be several places to go on from.
	var room [2][4]int
	ends, next := append(room[0][:0], 0), room[1][:0]
	for i := 0; i < len(value) && len(ends) > 0; i++ {
		for _, at := range ends {
			for _, spelling := range spellings()[value[i]] {
				n := commonPrefix(text[at:], spelling)
				switch {
				case n < len(spelling):
					cut = cut || at+n == len(text)
				case !slices.Contains(next, at+n):
					next = append(next, at+n)
				}
			}
		}
		ends, next = next, ends[:0]
	}
	if len(ends) == 0 {
		return 0, cut
	}
	return slices.Max(ends), cut
}

func commonPrefix(text []byte, spelling string) (n int) {
	for n < len(text) && n < len(spelling) && lower(text[n]) == spelling[n] {
		n++
	}
	return n
}

// mayBegin rules out most places in a text at a fraction of the cost of match.
func mayBegin(text []byte, value string) bool {
	if len(text) < 2 || len(spellings()[value[0]]) > 1 || len(spellings()[value[1]]) > 1 {
		return true
	}
	return lower(text[1]) == lower(value[1])
}

// scrub appends text to out, with placeholders for values. If more text may follow, it stops at an end that could
// begin a value, and returns that as rest.
func (s *Scrubber) scrub(out, text []byte, more bool) (scrubbed, rest []byte) {
	copied := 0
	for at := 0; at < len(text); at++ {
		longest, placeholder := 0, ""
		for _, form := range s.byFirst[text[at]] {
			if !mayBegin(text[at:], form.Value) {
				continue
			}
			length, cut := match(text[at:], form.Value)
			if cut && more {
				return append(out, text[copied:at]...), text[at:]
			}
			if length > longest {
				longest, placeholder = length, form.Placeholder
			}
		}
		if longest > 0 {
			out = append(out, text[copied:at]...)
			out = append(out, placeholder...)
			copied = at + longest
			at = copied - 1
		}
	}
	return append(out, text[copied:]...), nil
}

// Text returns text with placeholders for values.
func (s *Scrubber) Text(text string) string {
	scrubbed, _ := s.scrub(nil, []byte(text), false)
	return string(scrubbed)
}

// A stream scrubs one text that comes in pieces.
type stream struct {
	scrubber *Scrubber
	held     []byte
}

// next appends to out what can be passed on, now that piece has come.
func (s *stream) next(out, piece []byte, more bool) []byte {
	if len(s.held) > 0 {
		piece = append(s.held, piece...)
	}
	out, rest := s.scrubber.scrub(out, piece, more)
	s.held = append(s.held[:0], rest...)
	return out
}
