package search

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/towline-dev/towline/protocol"
)

// pattern is a compiled regular expression.
type pattern struct {
	program *syntax.Prog
	// needles, if there are any, are texts of which every match holds one. Only
	// the lines that have one need the automaton.
	needles     []needle
	beyondASCII bool
	// spanning is set for a multiline search.
	spanning *spanning
}

const maxNeedles = 12

func compile(q *Query) (*pattern, error) {
	flags := syntax.Perl
	if q.Literal {
		flags |= syntax.Literal
	}
	if q.IgnoreCase {
		flags |= syntax.FoldCase
	}
	if q.Multiline {
		flags = flags&^syntax.OneLine | syntax.DotNL
	}
	tree, err := syntax.Parse(q.Pattern, flags)
	if err == nil && !q.Literal {
		tree, err = syntax.Parse(withUnicodeClasses(q.Pattern), flags)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.BadRequest,
			"the pattern cannot be used: %.300s; it is RE2, with no look-around or back-references. "+
				"Set literal to search for plain text",
			strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if hasLineBreak(tree) && !q.Multiline {
		return nil, protocol.Errorf(protocol.BadRequest,
			"the pattern has a line break, and lines are matched one at a time; "+
				"set multiline, or search for one line and ask for context")
	}
	p := &pattern{beyondASCII: len(q.Pattern) != utf8.RuneCountInString(q.Pattern)}
	p.program, err = syntax.Compile(tree.Simplify())
	if err == nil && q.Multiline {
		p.spanning, err = newSpanning(tree)
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.BadRequest, "the pattern cannot be used: %.300s", err)
	}
	if literals := required(tree); worth(literals) >= 2 {
		for _, l := range literals {
			p.needles = append(p.needles, l.needles()...)
		}
	}
	// A multiline search has no automaton, and package regexp is slower than many needles.
	if len(p.needles) > maxNeedles || !q.Multiline && !quickerThanAutomaton(p.needles) {
		p.needles = nil
	}
	return p, nil
}

// unicodeClasses are what ripgrep means by \w, \d and \s. RE2 knows only their ASCII parts.
var unicodeClasses = map[byte]string{'w': `\pL\pM\p{Nd}\p{Nl}\p{Pc}`, 'd': `\p{Nd}`, 's': `\s\v\x85\pZ`}

func isWordRune(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc)
}

// patternPart is quoted text, an escape, or a whole class in brackets.
var patternPart = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]`)

var escape = regexp.MustCompile(`(?s)\\.`)

func withUnicodeClasses(pattern string) string {
	return patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
		if part[0] == '[' {
			return escape.ReplaceAllStringFunc(part, func(e string) string { return cmp.Or(unicodeClasses[e[1]], e) })
		}
		if class := unicodeClasses[part[1]]; class != "" {
			return "[" + class + "]"
		}
		if class := unicodeClasses[part[1]+'a'-'A']; class != "" {
			return "[^" + class + "]"
		}
		return part
	})
}

func hasLineBreak(tree *syntax.Regexp) bool {
	if tree.Op == syntax.OpConcat {
		return slices.ContainsFunc(tree.Sub, hasLineBreak)
	}
	return tree.Op == syntax.OpLiteral && slices.Contains(tree.Rune, '\n')
}

// literal is text in a pattern. If fold is set, it has only ASCII letters, in lower case.
type literal struct {
	text string
	fold bool
}

// required returns literals of which every match holds one, or nil.
func required(tree *syntax.Regexp) (literals []literal) {
	switch tree.Op {
	case syntax.OpLiteral:
		fold := tree.Flags&syntax.FoldCase != 0
		// U+FFFD also matches any stray byte.
		for run := range strings.FieldsFuncSeq(string(tree.Rune), func(r rune) bool {
			return r == utf8.RuneError || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
		}) {
			if fold {
				run = strings.ToLower(run)
			}
			if len(run) > worth(literals) {
				literals = []literal{{run, fold}}
			}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat:
		if tree.Op != syntax.OpRepeat || tree.Min > 0 {
			return required(tree.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range tree.Sub {
			if next := required(sub); worth(next) > worth(literals) {
				literals = next
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			next := required(sub)
			if next == nil {
				return nil
			}
			literals = append(literals, next...)
		}
	}
	return literals
}

// worth is the length of the shortest literal.
func worth(literals []literal) int {
	if literals == nil {
		return 0
	}
	return len(slices.MinFunc(literals, func(a, b literal) int { return len(a.text) - len(b.text) }).text)
}
