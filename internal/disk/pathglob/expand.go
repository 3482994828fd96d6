package pathglob

import (
	"errors"
	"fmt"
	"strings"
)

// MaxAlternatives bounds the patterns that one with braces may stand for.
const MaxAlternatives = 256

// maxUnexpanded bounds a pattern with braces, in bytes.
const maxUnexpanded = 8 * MaxLength

// Expand turns "*.{go,md}" into "*.go" and "*.md". Braces that hold no comma
// stay as they are, as in a shell.
func Expand(pattern string) ([]string, error) {
	if len(pattern) > maxUnexpanded {
		return nil, fmt.Errorf("it is longer than %d bytes; split it up", maxUnexpanded)
	}
	var done []string
	for todo := []string{pattern}; len(todo) > 0; {
		next := todo[0]
		todo = todo[1:]
		marks, err := firstGroup(next)
		if err != nil {
			return nil, err
		}
		if marks == nil {
			done = append(done, next)
		}
		for i := 1; i < len(marks); i++ {
			todo = append(todo, next[:marks[0]]+next[marks[i-1]+1:marks[i]]+next[marks[len(marks)-1]+1:])
		}
		if len(done)+len(todo) > MaxAlternatives {
			return nil, fmt.Errorf("its braces make more than %d alternatives; split it up", MaxAlternatives)
		}
	}
	return done, nil
}

// firstGroup finds the opening brace, commas and closing brace of the first
// group to close that has a comma.
func firstGroup(pattern string) ([]int, error) {
	var open [][]int
	for i := 0; i < len(pattern); i++ {
		switch c, top := pattern[i], len(open)-1; {
		case c == '\\':
			i++
		case c == '[':
			i += strings.IndexByte(pattern[i+1:], ']') + 1
		case c == '{':
			open = append(open, []int{i})
		case c == ',' && top >= 0:
			open[top] = append(open[top], i)
		case c == '}' && top >= 0:
			if len(open[top]) > 1 {
				return append(open[top], i), nil
			}
			open = open[:top]
		}
	}
	if len(open) > 0 {
		return nil, errors.New(`a { is never closed; add }, or write \{ for the character itself`)
	}
	return nil, nil
}
