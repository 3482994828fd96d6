package textfile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// MaxResult bounds the text that Replace makes, in bytes.
const MaxResult = 256 << 20

// ErrBinary and ErrTooLarge are among the reasons why Replace fails.
var (
	ErrBinary   = errors.New("the file is binary, so it cannot be edited as text; write it whole instead")
	ErrTooLarge = fmt.Errorf("the edit would make the file larger than %d MiB", MaxResult>>20)
)

// Edited is a file after [Charset.Replace].
type Edited struct {
	Content  []byte
	Count    int // of replacements
	Encoding Encoding
}

// Replace returns content with old replaced by new. Unless all is set, old must occur
// exactly once; otherwise the error is a [*NoMatchError] or an [*AmbiguousError].
//
// The file keeps its encoding and every other byte. A line break in old matches
// either LF or CRLF, and one in new is written as the lines around it have theirs.
// If old and new differ only in their line endings, both are taken literally.
// Where the encoding is in doubt, an edit that depends on it is refused.
func (c Charset) Replace(content []byte, old, new string, all bool) (Edited, error) {
	text, enc, ok := c.decode(content)
	failed := Edited{Encoding: enc}
	if !ok {
		return failed, ErrBinary
	}
	// A caller that read the raw bytes may have copied the mark.
	if rest, found := strings.CutPrefix(old, byteOrderMark); found && enc.bom {
		old, new = rest, strings.TrimPrefix(new, byteOrderMark)
	}
	if old == "" {
		return failed, errors.New("the old text is empty; give the text to replace, or write the whole file")
	}
	e := newEdit(text, old, new)
	count := strings.Count(e.plain, e.old)
	first := strings.Index(e.plain, e.old)
	switch {
	case count == 0:
		return failed, noMatch(withLF(text), withLF(old))
	case !all && strings.Contains(e.plain[first+1:], e.old): // overlaps count
		return failed, ambiguous(e.plain, e.old, max(count, 2))
	case int64(len(text))+int64(count)*int64(len(e.new)-len(e.old)) > MaxResult:
		return failed, ErrTooLarge
	}
	edited, err := enc.rewrite(content, text, e.apply())
	if err == nil {
		err = e.checkMixing(content, enc)
	}
	if err != nil {
		return failed, err
	}
	return Edited{edited, count, enc}, nil
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// edit finds old in plain, which is text, or text with LF for each CRLF.
type edit struct {
	text, plain, old, new string
	literal               bool
}

func newEdit(text, old, new string) edit {
	if !strings.Contains(text, "\n") {
		if strings.Contains(text, "\r") { // lines that end in CR alone
			old, new = strings.ReplaceAll(withLF(old), "\n", "\r"), strings.ReplaceAll(withLF(new), "\n", "\r")
		}
		return edit{text, text, old, new, true}
	}
	e := edit{text, withLF(text), withLF(old), withLF(new), false}
	if e.old == e.new && old != new || !strings.Contains(e.plain, e.old) {
		return edit{text, text, old, new, true}
	}
	return e
}

func (e edit) apply() string {
	if e.literal || len(e.plain) == len(e.text) {
		return strings.ReplaceAll(e.text, e.old, e.new)
	}
	// What old and new share at their ends is copied from the file, so that
	// those lines keep their own endings where the file mixes them.
	head, tail := sharedEnds(e.old, e.new)
	var out strings.Builder
	at := 0 // in text
	// take returns the part of text that the next n bytes of plain stand for.
	take := func(n int) string {
		start := at
		for ; n > 0; n-- {
			if strings.HasPrefix(e.text[at:], "\r\n") {
				at++
			}
			at++
		}
		return e.text[start:at]
	}
	lineEnd, ending := -1, "" // of the line that the last change was in
	for rest := e.plain; ; {
		before, after, found := strings.Cut(rest, e.old)
		if !found {
			return out.String() + e.text[at:]
		}
		out.WriteString(take(len(before) + head))
		if at > lineEnd {
			lineEnd, ending = e.lineEnding(at)
		}
		writeLines(&out, e.new[head:len(e.new)-tail], take(len(e.old)-head-tail), ending)
		out.WriteString(take(tail))
		rest = after
	}
}

// lineEnding returns where and how the line around an offset ends. An unfinished
// last line goes by the one before.
func (e edit) lineEnding(at int) (end int, ending string) {
	end, lf := len(e.text), 0
	if i := strings.IndexByte(e.text[at:], '\n'); i >= 0 {
		end, lf = at+i, at+i
	} else {
		lf = strings.LastIndexByte(e.text, '\n')
	}
	return end, endingOf(e.text[:lf+1])
}

func endingOf(line string) string {
	switch {
	case strings.HasSuffix(line, "\r\n"):
		return "\r\n"
	case strings.HasSuffix(line, "\n"):
		return "\n"
	}
	return ""
}

// writeLines gives each line of text the ending of the same line in replaced,
// and those beyond it the last one.
func writeLines(out *strings.Builder, text, replaced, ending string) {
	for line := range strings.Lines(text) {
		line, ended := strings.CutSuffix(line, "\n")
		out.WriteString(line)
		if ended {
			end := strings.IndexByte(replaced, '\n') + 1
			ending, replaced = cmp.Or(endingOf(replaced[:end]), ending), replaced[end:]
			out.WriteString(ending)
		}
	}
}
