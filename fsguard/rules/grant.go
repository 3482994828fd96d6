package rules

import "slices"

// grant raises a literal path to a level.
type grant struct {
	limit
	level Level
}

// Granting returns a set in which path has at least the given level. So has all in it, except
// what a rule limits by a name further down: granting a directory does not show the .env in it,
// as a rule would. It lowers nothing, and lifts neither [Set.ReadOnly] nor [Set.Hiding].
// The path is literal, and [Set.Explain] gives the reason.
func (s *Set) Granting(path string, level Level, reason string) *Set {
	next := *s
	next.grants = append(slices.Clip(s.grants), grant{limit{path, reason, s.split(nil, path)}, level})
	return &next
}

// Hiding returns a set in which path and all in it are [None], whatever the rules say.
// The path is literal, and [Set.Explain] gives the reason.
func (s *Set) Hiding(path, reason string) *Set {
	next := *s
	next.hidden = append(slices.Clip(s.hidden), limit{path, reason, s.split(nil, path)})
	return &next
}

// granted returns the most that any grant gives a path, and that grant's reason.
func (s *Set) granted(names []string, isDir bool) (most Level, reason string) {
	for _, g := range s.grants {
		level := None
		switch {
		case hasPrefix(names, g.names):
			level = min(g.level, s.limitBelow(len(g.names), names, isDir))
		case isDir && hasPrefix(g.names, names):
			level = View
		}
		if level == Write && find(s.readOnly, names) != nil {
			level = Read
		}
		if level > most {
			most, reason = level, g.reason
		}
	}
	return most, reason
}

// limitBelow returns the lowest level that a rule gives to any of a path's names past the first few.
func (s *Set) limitBelow(few int, names []string, isDir bool) Level {
	preset := s
	if s.bare != nil {
		preset = s.bare
	}
	lowest := Write
	for depth := few; depth < len(names); depth++ {
		nameIsDir := isDir || depth < len(names)-1
		if s.preset.hidesCopies && preset.hiderOfCopy(names[depth], nameIsDir) != 0 {
			return None
		}
		for i := len(s.matchers) - 1; i > 0; i-- {
			m := &s.matchers[i]
			if m.glob != nil && m.matches(names[:depth+1], nameIsDir) {
				lowest = min(lowest, m.level)
				break
			}
		}
	}
	return lowest
}

// grantsWriteIn reports whether a grant lets something inside a directory change.
func (s *Set) grantsWriteIn(names []string) bool {
	if level, _ := s.granted(names, true); level == Write {
		return true
	}
	return slices.ContainsFunc(s.grants, func(g grant) bool {
		return g.level == Write && len(g.names) > len(names) && hasPrefix(g.names, names)
	})
}
