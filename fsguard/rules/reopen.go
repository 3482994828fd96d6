package rules

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Reopening is a rule that shows what earlier rules hide. Since the last match
// wins, write:/web also opens web/.env, which its author seldom means.
//
// An exception to a rule of the owner's own is not one: none:/data followed by
// read:/data/public does what it says.
type Reopening struct {
	Rule Rule
	// Patterns are those of the earlier rules.
	Patterns []string
}

// Reopenings compares at most this many rules of each kind, so that it stays quick.
const (
	maxOpeners = 100
	maxHiders  = 200
)

// Hidden returns the patterns of the rules that hide something, less those that
// later rules undo altogether.
func (s *Set) Hidden() []string {
	var patterns []string
	last := -1
	for i := max(s.root, 1); i < len(s.matchers); i++ {
		m := &s.matchers[i]
		if m.level != None || m.rule == last {
			continue
		}
		if len(patterns) < maxHiders && s.matchers[s.decide(m.sample("x"), !m.filesOnly)].level != None {
			continue
		}
		patterns = append(patterns, s.rules[m.rule].Pattern)
		last = m.rule
	}
	return patterns
}

// Reopenings finds them from the patterns, and so also for files that do not exist
// yet. It asks folder only whether the path that a rule names is a directory. It
// can miss patterns that overlap in an unusual way; [Set.Exposes] misses nothing.
func (s *Set) Reopenings(folder fs.FS) []Reopening {
	var hiders, openers []int
	for i := 1; i < len(s.matchers); i++ {
		switch {
		case s.matchers[i].level == None && len(hiders) < maxHiders:
			hiders = append(hiders, i)
		case s.matchers[i].level != None && i >= s.presetEnd:
			openers = append(openers, i)
		}
	}
	var found []Reopening
	for _, opener := range openers[max(0, len(openers)-maxOpeners):] {
		rule := s.rules[s.matchers[opener].rule]
		openerIsDir := s.namesDirectory(opener, folder)
		for _, hider := range hiders {
			if hider > opener || !s.reopens(opener, openerIsDir, hider, s.namesDirectory(hider, folder)) {
				continue
			}
			if len(found) == 0 || found[len(found)-1].Rule != rule {
				found = append(found, Reopening{Rule: rule})
			}
			reopening := &found[len(found)-1]
			pattern := s.rules[s.matchers[hider].rule].Pattern
			if !slices.Contains(reopening.Patterns, pattern) {
				reopening.Patterns = append(reopening.Patterns, pattern)
			}
		}
	}
	return found
}

// namesDirectory judges whether a matcher is meant for directories. Any pattern
// can match one, but read:/package.json is not about package.json/.env.
func (s *Set) namesDirectory(i int, folder fs.FS) bool {
	m := &s.matchers[i]
	if m.glob == nil {
		return true
	}
	sample := m.sample("x")
	if !m.glob.Match(sample, false) || strings.HasSuffix(s.rules[m.rule].Pattern, "/**") {
		return true
	}
	if i < s.presetEnd {
		return false
	}
	if info, err := fs.Stat(folder, path.Join(sample...)); err == nil {
		return info.IsDir()
	}
	return path.Ext(sample[len(sample)-1]) == ""
}

// reopens looks for a path that hider hides and opener shows again.
func (s *Set) reopens(opener int, openerIsDir bool, hider int, hiderIsDir bool) bool {
	opened, hidden := s.matchers[opener].sample("x"), s.matchers[hider].sample("x")
	if len(hidden) == 0 || s.isException(opener, hider) {
		return false
	}
	shows := func(names []string, isDir bool) bool {
		return s.matchers[hider].covers(names, isDir) && s.matchers[opener].covers(names, isDir) &&
			s.decide(names, isDir) == opener && s.hides(hider, names, isDir)
	}
	bothInOneName := s.matchers[opener].sample(hidden[len(hidden)-1])
	return shows(opened, openerIsDir) || shows(hidden, hiderIsDir) || shows(bothInOneName, hiderIsDir) ||
		openerIsDir && shows(slices.Concat(opened, hidden), hiderIsDir) ||
		hiderIsDir && shows(slices.Concat(hidden, opened), openerIsDir)
}

// isException reports whether opener lies within a hider that the owner wrote.
func (s *Set) isException(opener, hider int) bool {
	return hider >= s.presetEnd && s.matchers[hider].covers(s.matchers[opener].sample("x"), true)
}

// hides reports whether a hider that covers a path would hide it, were it not for
// the owner's later rules. The preset's own exceptions may show it anyway.
func (s *Set) hides(hider int, names []string, isDir bool) bool {
	return hider >= s.presetEnd || s.bare.matchers[s.bare.decide(names, isDir)].level == None
}

// Exposes returns the rule that reopens a file, with the pattern that would hide it.
func (s *Set) Exposes(file string) (Reopening, bool) {
	names := s.split(make([]string, 0, usualDepth), file)
	opener := s.decide(names, false)
	if opener < s.presetEnd || s.matchers[opener].level == None || find(s.hidden, names) != nil {
		return Reopening{}, false
	}
	reopening := func(hider int) Reopening {
		pattern := s.rules[s.matchers[hider].rule].Pattern
		return Reopening{s.rules[s.matchers[opener].rule], []string{pattern}}
	}
	// The preset's matchers have the same numbers in both sets.
	if hider := s.bare.decide(names, false); hider > 0 && s.matchers[hider].level == None {
		return reopening(hider), true
	}
	for hider := s.presetEnd; hider < opener; hider++ {
		m := &s.matchers[hider]
		if m.level == None && m.covers(names, false) && !s.isException(opener, hider) {
			return reopening(hider), true
		}
	}
	return Reopening{}, false
}

// MayExpose reports whether [Set.Exposes] could hold for a file inside dir.
func (s *Set) MayExpose(dir string) bool {
	names := s.split(make([]string, 0, usualDepth), dir)
	decider := s.decide(names, true)
	if decider >= s.presetEnd && s.matchers[decider].level != None {
		return true
	}
	return s.beneath(names, max(decider, s.presetEnd-1), View, Write) != nil
}

// sample returns a path that the matcher is likely to match.
func (m *matcher) sample(star string) []string {
	if m.glob == nil {
		return nil
	}
	return m.glob.Sample(star)
}

// covers reports whether the matcher matches a path or one of its parents.
func (m *matcher) covers(names []string, isDir bool) bool {
	if m.filesOnly {
		return m.matches(names, isDir)
	}
	return m.glob == nil || m.glob.ShortestMatch(names, isDir) > 0
}
