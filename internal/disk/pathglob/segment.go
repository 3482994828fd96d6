package pathglob

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// segment matches one name. Its literal ends are kept apart, since they settle
// nearly every comparison.
type segment struct {
	anyDepth       bool
	prefix, suffix string
	middle         []token // nil if prefix is the whole name
}

// token is a star, a literal, or else one character from a class.
type token struct {
	star    bool
	literal string
	negated bool
	ranges  []rune // pairs of first and last
}

func compileSegment(name string) (segment, error) {
	if len(name) >= 2 && strings.Trim(name, "*") == "" {
		return anyDepth, nil
	}
	var tokens []token
	for name != "" {
		next, rest, err := readToken(name)
		if err != nil {
			return segment{}, err
		}
		if n := len(tokens); n > 0 && next.literal != "" && tokens[n-1].literal != "" {
			tokens[n-1].literal += next.literal
		} else {
			tokens = append(tokens, next)
		}
		name = rest
	}
	var s segment
	if tokens[0].literal != "" {
		s.prefix, tokens = tokens[0].literal, tokens[1:]
	}
	if n := len(tokens); n > 0 {
		s.suffix, s.middle = tokens[n-1].literal, tokens
		if s.suffix != "" {
			s.middle = tokens[:n-1]
		}
	}
	return s, nil
}

func readToken(text string) (next token, rest string, err error) {
	switch text[0] {
	case '*':
		return token{star: true}, strings.TrimLeft(text, "*"), nil
	case '?':
		return token{negated: true}, text[1:], nil
	case '[':
		return readClass(text[1:])
	case '\\':
		if len(text) == 1 {
			return token{}, "", errors.New(
				`a name ends in a backslash; separate directories with /, or write \\ for the character itself`)
		}
		return token{literal: text[1:2]}, text[2:], nil
	}
	end := strings.IndexAny(text, `*?[\`)
	if end < 0 {
		end = len(text)
	}
	return token{literal: text[:end]}, text[end:], nil
}

var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
	"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "  \t\r", "upper": "AZ", "xdigit": "09AFaf",
}

func readClass(text string) (class token, rest string, err error) {
	if text != "" && (text[0] == '!' || text[0] == '^') {
		class.negated, text = true, text[1:]
	}
	character := func() rune {
		text = strings.TrimPrefix(text, `\`)
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		return r
	}
	for text != "" {
		if text[0] == ']' && class.ranges != nil {
			return class, text[1:], nil
		}
		if name, after, ok := cutClassName(text); ok {
			if namedClasses[name] == "" {
				return token{}, "", fmt.Errorf("it names the unknown class %q", name)
			}
			class.ranges = append(class.ranges, []rune(namedClasses[name])...)
			text = after
			continue
		}
		first := character()
		last := first
		if len(text) > 1 && text[0] == '-' && text[1] != ']' {
			text = text[1:]
			last = character()
			if last < first {
				return token{}, "", fmt.Errorf("the range %q runs backwards", string([]rune{first, '-', last}))
			}
		}
		class.ranges = append(class.ranges, first, last)
	}
	return token{}, "", errors.New(`a [ is never closed; add ], or write \[ for the character itself`)
}

// cutClassName takes a name such as [:alpha:] from the start of text.
func cutClassName(text string) (name, rest string, ok bool) {
	text, ok = strings.CutPrefix(text, "[:")
	if !ok {
		return "", "", false
	}
	return strings.Cut(text, ":]")
}

func (s *segment) match(name string) bool {
	if s.middle == nil {
		return name == s.prefix
	}
	if len(name) < len(s.prefix)+len(s.suffix) {
		return false
	}
	if !strings.HasPrefix(name, s.prefix) || !strings.HasSuffix(name, s.suffix) {
		return false
	}
	name = name[len(s.prefix) : len(name)-len(s.suffix)]
	t, at, retryT, retryAt := 0, 0, -1, 0
	for t < len(s.middle) || at < len(name) {
		if t < len(s.middle) {
			if s.middle[t].star {
				t++
				if t == len(s.middle) {
					return true
				}
				retryT, retryAt = t, at
				continue
			}
			if size := s.middle[t].consume(name[at:]); size > 0 {
				t, at = t+1, at+size
				continue
			}
		}
		if retryT < 0 || retryAt == len(name) {
			return false
		}
		_, size := utf8.DecodeRuneInString(name[retryAt:])
		retryAt += size
		t, at = retryT, retryAt
	}
	return true
}

// consume returns how many bytes at the start of text the token matches.
func (t *token) consume(text string) int {
	if t.literal != "" {
		if strings.HasPrefix(text, t.literal) {
			return len(t.literal)
		}
		return 0
	}
	r, size := utf8.DecodeRuneInString(text)
	within := false
	for pair := range slices.Chunk(t.ranges, 2) {
		within = within || (pair[0] <= r && r <= pair[1])
	}
	if within == t.negated {
		return 0
	}
	return size
}
