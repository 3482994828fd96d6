package search

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/disk/textfile"
)

const (
	// MaxMultiline is the size of the largest file in which matches may span lines, since it is held whole.
	MaxMultiline = maxBuffer
	// maxSpan bounds the lines that a result shows of one match.
	maxSpan = 200
)

// spanning finds matches that may cross lines, which the automaton cannot.
type spanning struct {
	first *regexp.Regexp
	// later takes one character before the match, so that ^ and \b see it when a search resumes.
	later *regexp.Regexp
}

func newSpanning(tree *syntax.Regexp) (*spanning, error) {
	text := tree.String()
	first, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	later, err := regexp.Compile(`(?s:.)(` + text + `)`)
	return &spanning{first, later}, err
}

// find returns the bounds of the first match that starts at or after from.
func (p *spanning) find(data []byte, from int) (start, end int, ok bool) {
	if from == 0 {
		at := p.first.FindIndex(data)
		if at == nil {
			return 0, 0, false
		}
		return at[0], at[1], true
	}
	_, size := utf8.DecodeLastRune(data[:from])
	from -= size
	at := p.later.FindSubmatchIndex(data[from:])
	if at == nil {
		return 0, 0, false
	}
	return from + at[2], from + at[3], true
}

// scanWhole searches a file in one piece, in which every line ends in LF.
func (s *scanner) scanWhole(ctx context.Context, file io.Reader) error {
	data, err := s.readWhole(file)
	if err != nil {
		return err
	}
	occurs := func(n needle) bool { return n.find(data, 0) < len(data) }
	if s.pattern.needles != nil && !slices.ContainsFunc(s.pattern.needles, occurs) {
		return nil
	}
	counted, shown := 0, -1 // where s.line starts, and where the last line in the result ends
	for from := 0; from < len(data) && !s.enough() && ctx.Err() == nil; {
		start, end, ok := s.pattern.spanning.find(data, from)
		if !ok || start == len(data) && data[start-1] == '\n' {
			break
		}
		_, size := utf8.DecodeRune(data[start:])
		from = max(end, start+size)
		last := max(end-1, start)
		if last <= shown {
			continue
		}
		first := bytes.LastIndexByte(data[:start], '\n') + 1
		shown = len(data)
		if i := bytes.IndexByte(data[last:], '\n'); i >= 0 {
			shown = last + i
		}
		s.line += bytes.Count(data[counted:first], newline)
		counted = first
		if s.tally() {
			continue
		}
		s.addMatch(data, first, shown, spanText(data[first:shown], start-first))
	}
	return ctx.Err()
}

// readWhole returns a file's text, or nil if the file is binary or too large.
func (s *scanner) readWhole(file io.Reader) ([]byte, error) {
	// The start alone rules out most binary files.
	data, err := io.ReadAll(io.LimitReader(file, firstBuffer))
	if err != nil {
		return nil, err
	}
	rest := s.recoded(data, file)
	if rest != nil {
		data = nil
	} else if !s.query.Binary && textfile.HasNUL(data) {
		return nil, nil
	} else {
		rest = file
	}
	whole := bytes.NewBuffer(data)
	_, err = whole.ReadFrom(io.LimitReader(rest, int64(MaxMultiline+1-len(data))))
	data = whole.Bytes()
	if err != nil || !s.query.Binary && textfile.HasNUL(data) {
		return nil, err
	}
	if len(data) > MaxMultiline {
		if s.query.OnTooLarge != nil {
			s.query.OnTooLarge(s.name)
		}
		return nil, nil
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	ending := "\r\n"
	if !bytes.Contains(data, newline) {
		ending = "\r"
	}
	return s.asUTF8(bytes.ReplaceAll(data, []byte(ending), newline)), nil
}

// spanText returns the lines of a match that starts at an offset in the first.
func spanText(lines []byte, offset int) string {
	var shown []string
	for line := range bytes.SplitSeq(lines, newline) {
		if len(shown) == maxSpan {
			shown[maxSpan-1] += "…"
			break
		}
		from := 0
		if len(shown) == 0 && len(line) > maxLine {
			from = max(offset-maxLine/2, 0)
		}
		shown = append(shown, lineText(line, from))
	}
	return strings.Join(shown, "\n")
}
