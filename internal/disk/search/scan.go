package search

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/protocol"
)

// maxLine bounds the bytes that a result shows of one line.
const maxLine = 1000

const (
	firstBuffer = 128 << 10
	// maxBuffer bounds a worker's memory. A longer line is searched in pieces.
	maxBuffer = 16 << 20
)

var newline = []byte{'\n'}

// scanner searches one file after another with the same buffers.
type scanner struct {
	pattern   *pattern
	automaton *automaton
	query     *Query
	context   int
	buffer    []byte
	needleAt  []int

	// The rest is about the current file. line is the number of the next to be searched.
	name   string
	line   int
	before []string // the lines before it, up to context of them
	found  found
	// matchedLine is the number of the last line that matched.
	matchedLine int
	// assumed is the encoding in which its lines were last read, if that was a guess.
	assumed textfile.Charset
}

func newScanner(p *pattern, q *Query) *scanner {
	return &scanner{
		pattern: p, automaton: newAutomaton(p.program), query: q, context: min(max(q.Context, 0), protocol.MaxContext),
		buffer: make([]byte, firstBuffer), needleAt: make([]int, len(p.needles)),
	}
}

// scanFile adds a file's matches to results.
func (s *scanner) scanFile(ctx context.Context, fsys fs.FS, name string, results *found) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := openListed(fsys, name)
	if err != nil {
		return err
	}
	defer file.Close()
	s.name, s.line, s.before, s.found = name, 1, nil, found{matches: s.found.matches[:0]}
	s.assumed, s.matchedLine = "", 0
	if s.query.Multiline {
		err = s.scanWhole(ctx, file)
	} else {
		err = s.scanInPieces(ctx, file)
	}
	if err != nil {
		return err
	}
	for _, m := range s.found.matches {
		results.add(m)
	}
	return nil
}

// listedOpener is a file system that can open a file more cheaply if it has just listed it as a regular one.
type listedOpener interface {
	OpenListed(name string) (io.ReadCloser, error)
}

func openListed(fsys fs.FS, name string) (io.ReadCloser, error) {
	if opener, ok := fsys.(listedOpener); ok {
		return opener.OpenListed(name)
	}
	return fsys.Open(name)
}

// scanInPieces searches a file of any size, as many lines at a time as the buffer holds.
func (s *scanner) scanInPieces(ctx context.Context, file io.Reader) error {
	s.automaton.ctx = ctx
	reader := file
	for held, first := 0, true; ; first = false {
		n, err := io.ReadFull(reader, s.buffer[held:])
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		data := s.buffer[:held+n]
		if first {
			if decoded := s.recoded(data, file); decoded != nil {
				reader = decoded
				continue
			}
		}
		if !s.query.Binary && textfile.HasNUL(data[held:]) {
			s.found.matches = nil
			return nil
		}
		if first {
			data = bytes.TrimPrefix(data, []byte("\ufeff"))
		}
		end := bytes.LastIndexByte(data, '\n') + 1
		if last && end == 0 && s.line == 1 { // a file with no LF may end its lines in CR
			data = bytes.ReplaceAll(data, []byte{'\r'}, newline)
		}
		if last || end == 0 && len(s.buffer) >= maxBuffer {
			end = len(data)
		} else if end == 0 {
			s.buffer = make([]byte, 4*len(s.buffer))
		}
		s.scanLines(s.asUTF8(data[:end]), last)
		if err := ctx.Err(); err != nil {
			return err
		}
		if last || s.enough() && len(s.found.matches[len(s.found.matches)-1].After) == s.context {
			return nil
		}
		held = copy(s.buffer, data[end:])
	}
}

// recoded returns the text of a file that starts with head, or nil if its bytes can be searched as they are.
func (s *scanner) recoded(head []byte, rest io.Reader) io.Reader {
	charset := s.query.Charset.Declared(head).Charset()
	if s.query.Charset == "" && !charset.IsUTF16() {
		return nil
	}
	return charset.Reader(io.MultiReader(bytes.NewReader(bytes.Clone(head)), rest))
}

// asUTF8 decodes lines in an assumed encoding, for a pattern that spells out a letter beyond ASCII.
// Other patterns are spared a second pass over every file.
func (s *scanner) asUTF8(lines []byte) []byte {
	if s.pattern.beyondASCII && !utf8.Valid(lines) {
		text := s.assume(lines)
		if s.assumed == textfile.Fallback {
			return []byte(text)
		}
	}
	return lines
}

// assume decodes what is not UTF-8, and notes in which encoding.
func (s *scanner) assume(lines []byte) string {
	text, encoding, _ := textfile.Decode(lines)
	s.assumed = ""
	if encoding.Assumed() {
		s.assumed = encoding.Charset()
		if s.query.OnAssumed != nil {
			s.query.OnAssumed(s.name, s.assumed)
		}
	}
	return text
}

// scanLines searches the next whole lines of the file.
func (s *scanner) scanLines(data []byte, last bool) {
	for i := len(s.found.matches) - 1; i >= 0 && len(s.found.matches[i].After) < s.context; i-- {
		m := &s.found.matches[i]
		m.After = append(m.After, firstLines(data, s.context-len(m.After))...)
	}
	for i := range s.needleAt {
		s.needleAt[i] = -1
	}
	counted := 0
	for from := 0; from < len(data) && !s.enough(); {
		start, end, ok := s.nextMatch(data, from)
		if !ok {
			break
		}
		s.line += bytes.Count(data[counted:start], newline)
		counted, from = start, min(end+1, len(data))
		if s.matchedLine == s.line {
			continue // another piece of a very long line
		}
		s.matchedLine = s.line
		if s.tally() {
			continue
		}
		s.addMatch(data, start, end, s.matchText(data[start:end]))
	}
	if !last {
		s.line += bytes.Count(data[counted:], newline)
		s.before = s.lastLines(data)
	}
}

// enough reports whether further matches in this file would add nothing to the result.
func (s *scanner) enough() bool {
	return s.found.over(s.query) || s.query.Output == protocol.OutputFiles && len(s.found.matches) > 0
}

// tally counts a match at the current line, if the query wants no more than that.
func (s *scanner) tally() (counted bool) {
	if !s.query.byFile() {
		return false
	}
	if len(s.found.matches) == 0 {
		s.found.add(protocol.Match{Path: s.name, Line: s.line, Charset: string(s.assumed)})
	}
	s.found.matches[0].Count++
	return true
}

// addMatch adds the lines from start to end, of which the first is the current one.
func (s *scanner) addMatch(data []byte, start, end int, text string) {
	lines := data[start:end]
	if !utf8.Valid(lines) {
		s.assume(lines)
	}
	m := protocol.Match{
		Path: s.name, Line: s.line, Text: text, Charset: string(s.assumed),
		Before: s.lastLines(data[:start]), After: firstLines(data[min(end+1, len(data)):], s.context),
	}
	if breaks := bytes.Count(lines, newline); breaks > 0 {
		m.EndLine = m.Line + breaks
	}
	s.found.add(m)
}

// nextMatch returns the bounds of the first matching line at or after from.
func (s *scanner) nextMatch(data []byte, from int) (start, end int, ok bool) {
	lineAround := func(at int) (start, end int) {
		start = from + bytes.LastIndexByte(data[from:at], '\n') + 1
		if i := bytes.IndexByte(data[at:], '\n'); i >= 0 {
			return start, at + i
		}
		return start, len(data)
	}
	if s.pattern.needles == nil {
		at := s.automaton.find(data[from:])
		if at >= 0 {
			start, end = lineAround(from + at)
		}
		return start, end, at >= 0
	}
	for ; from < len(data); from = end + 1 {
		for i, at := range s.needleAt {
			if at < from {
				s.needleAt[i] = s.pattern.needles[i].find(data, from)
			}
		}
		at := slices.Min(s.needleAt)
		if at == len(data) {
			break
		}
		start, end = lineAround(at)
		if s.automaton.find(data[start:min(end+1, len(data))]) >= 0 {
			return start, end, true
		}
	}
	return 0, 0, false
}

func firstLines(data []byte, count int) (lines []string) {
	for len(lines) < count && len(data) > 0 {
		var line []byte
		line, data, _ = bytes.Cut(data, newline)
		lines = append(lines, lineText(line, 0))
	}
	return lines
}

// lastLines returns the context that ends where data does.
func (s *scanner) lastLines(data []byte) (lines []string) {
	for len(lines) < s.context && len(data) > 0 {
		data = bytes.TrimSuffix(data, newline)
		start := bytes.LastIndexByte(data, '\n') + 1
		lines, data = append(lines, lineText(data[start:], 0)), data[:start]
	}
	for i := len(s.before) - 1; i >= 0 && len(lines) < s.context; i-- {
		lines = append(lines, s.before[i])
	}
	slices.Reverse(lines)
	return lines
}

func (s *scanner) matchText(line []byte) string {
	if len(line) <= maxLine {
		return lineText(line, 0)
	}
	return lineText(line, max(s.automaton.find(line)-maxLine/2, 0))
}

// lineText returns up to maxLine bytes from an offset in a line, as valid UTF-8.
func lineText(line []byte, from int) string {
	line = bytes.TrimSuffix(line, []byte{'\r'})
	end := min(from+maxLine, len(line))
	for i := 1; i < utf8.UTFMax; i++ {
		if from > 0 && !utf8.RuneStart(line[from]) {
			from--
		}
		if end < len(line) && !utf8.RuneStart(line[end]) {
			end--
		}
	}
	text := string(line[from:end])
	if !utf8.ValidString(text) {
		if decoded, _, ok := textfile.Decode(line[from:end]); ok {
			text = decoded
		}
		text = strings.ToValidUTF8(text, "\ufffd")
	}
	if from > 0 {
		text = "…" + text
	}
	if end < len(line) {
		text += "…"
	}
	return text
}
