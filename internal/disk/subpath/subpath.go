// Package subpath tells whether one path lies in another. It compares names and
// asks no filesystem, so both must be clean, and both absolute or both relative.
package subpath

import (
	"slices"
	"strings"
)

// Within reports whether path is dir or lies beneath it. Every path lies
// within ".", and none within "".
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return dir == "." || ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny reports whether path is [Within] one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Relative returns path relative to the absolute dir, if it is [Within] it.
func Relative(path, dir string) (string, bool) {
	switch {
	case !Within(path, dir):
		return path, false
	case path == dir:
		return ".", true
	}
	return strings.TrimPrefix(path[len(dir):], "/"), true
}

// Set is a set of relative paths, each with all that lies beneath it.
type Set map[string]struct{}

// NewSet returns the set of dirs.
func NewSet(dirs []string) Set {
	set := make(Set, len(dirs))
	for _, dir := range dirs {
		set[dir] = struct{}{}
	}
	return set
}

// Covers is [WithinAny], in a time that does not grow with the set.
func (s Set) Covers(path string) bool {
	for path != "" {
		if _, found := s[path]; found {
			return true
		}
		path = path[:max(0, strings.LastIndexByte(path, '/'))]
	}
	_, everything := s["."]
	return everything
}
