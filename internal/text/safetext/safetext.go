// Package safetext makes text that an agent wrote safe to show to the owner.
// Whatever could move a cursor, reorder letters or not show at all is spelled
// out, so that the text cannot pass for something else.
package safetext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text on one line.
func Line(text string) string { return escape(text, false) }

// Block is Line for text whose newlines and tabs should stay.
func Block(text string) string { return escape(text, true) }

// Short is Line, cut to about limit characters with a count of what is missing.
func Short(text string, limit int) string {
	count := 0
	for i := range text {
		count++
		if count > limit {
			return fmt.Sprintf("%s… (+%d bytes)", Line(text[:i]), len(text)-i)
		}
	}
	return Line(text)
}

func escape(text string, keepLayout bool) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case keepLayout && (r == '\n' || r == '\t'):
			out.WriteRune(r)
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case r == '\r':
			out.WriteString(`\r`)
		case size == 1 && (r == utf8.RuneError || !unicode.IsPrint(r)):
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case !unicode.IsPrint(r) || unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r):
			fmt.Fprintf(&out, `\u{%04x}`, r)
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}
