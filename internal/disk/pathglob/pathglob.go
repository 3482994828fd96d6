// Package pathglob matches slash-separated paths against patterns written as in
// a gitignore file. Rules, ignore files and searches share it, so a pattern means
// the same in all three.
//
// Names may hold any bytes, matching allocates nothing, and its time is bounded
// by the product of the two lengths.
package pathglob

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// MaxLength bounds a pattern, in bytes. It is the length of the longest path in Linux.
const MaxLength = 4096

// Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	segments []segment
	// baseName marks the common pattern that looks at the last name alone.
	baseName bool
	dirOnly  bool
}

var anyDepth, anyName = segment{anyDepth: true}, segment{middle: []token{{star: true}}}

// Compile reads a pattern. One with a slash at its start or in its middle is
// anchored, and any other matches at every depth. A slash at its end matches
// only directories.
func Compile(pattern string) (*Pattern, error) {
	if len(pattern) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	pattern, dirOnly := strings.CutSuffix(pattern, "/")
	p := &Pattern{dirOnly: dirOnly}
	if !strings.Contains(pattern, "/") {
		p.segments = append(p.segments, anyDepth)
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		if name == "" {
			return nil, errors.New("it has an empty name between slashes")
		}
		s, err := compileSegment(name)
		if err != nil {
			return nil, err
		}
		if n := len(p.segments); !s.anyDepth || n == 0 || !p.segments[n-1].anyDepth {
			p.segments = append(p.segments, s)
		}
	}
	if p.segments[len(p.segments)-1].anyDepth {
		p.segments = append(p.segments, anyName)
	}
	p.baseName = len(p.segments) == 2 && p.segments[0].anyDepth
	return p, nil
}

// Match reports whether the pattern matches the path made of names itself. A
// match of one of its parents does not count.
func (p *Pattern) Match(names []string, isDir bool) bool {
	if len(names) == 0 || (p.dirOnly && !isDir) || !p.segments[len(p.segments)-1].match(names[len(names)-1]) {
		return false
	}
	if p.baseName {
		return true
	}
	segments, names := p.segments[:len(p.segments)-1], names[:len(names)-1]
	s, n, retryS, retryN := 0, 0, -1, 0
	for s < len(segments) || n < len(names) {
		switch {
		case s < len(segments) && segments[s].anyDepth:
			s++
			retryS, retryN = s, n
		case s < len(segments) && n < len(names) && segments[s].match(names[n]):
			s, n = s+1, n+1
		case retryS >= 0 && retryN < len(names):
			retryN++
			s, n = retryS, retryN
		default:
			return false
		}
	}
	return true
}

// MatchBeneath reports whether the pattern could match something inside the
// directory made of names.
func (p *Pattern) MatchBeneath(names []string) bool {
	for i := range p.segments {
		if p.segments[i].anyDepth || i == len(names) {
			return true
		}
		if !p.segments[i].match(names[i]) {
			return false
		}
	}
	return false
}

// LeadsThrough is MatchBeneath where each of the names has a part of the pattern to itself, and
// none falls to **. A shell follows a symbolic link only there, which keeps it out of loops.
func (p *Pattern) LeadsThrough(names []string) bool {
	if len(names) >= len(p.segments) {
		return false
	}
	for i, name := range names {
		if p.segments[i].anyDepth || !p.segments[i].match(name) {
			return false
		}
	}
	return true
}

// CanEndIn reports whether a path whose last byte is b could match.
func (p *Pattern) CanEndIn(b byte) bool {
	last := &p.segments[len(p.segments)-1]
	end := last.suffix
	if last.middle == nil {
		end = last.prefix
	}
	return end == "" || end[len(end)-1] == b
}

// Split appends the names in a relative path to names. The root, ".", has none.
func Split(names []string, path string) []string {
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		if name != "" && name != "." {
			names = append(names, name)
		}
	}
	return names
}

// Fold gives one spelling to all the names that a filesystem which ignores
// letter case may take for the same: it also drops invisible characters and the
// difference between composed and decomposed accents.
func Fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	var visible strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if !unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			visible.WriteString(text[:size])
		}
		text = text[size:]
	}
	return norm.NFC.String(cases.Fold().String(norm.NFD.String(visible.String())))
}
