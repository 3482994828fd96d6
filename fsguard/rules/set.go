package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/pathglob"
)

// Set is a preset and the rules after it. It never changes, though the answers of its
// [Adapter] may, and is safe for concurrent use.
//
// Its methods take clean, slash-separated paths relative to the folder, with "."
// for the folder itself. A symbolic link is not a directory.
type Set struct {
	preset   *preset
	extra    []Rule
	fold     bool
	readOnly []limit
	// writable, unless it is empty, holds the only paths that may change.
	writable []limit
	hidden   []limit
	grants   []grant
	adapter  Adapter

	rules    []Rule
	matchers []matcher
	// presetEnd is the first matcher that is not the preset's.
	presetEnd int
	// bare is the preset alone. It is nil if there are no other rules.
	bare *Set
	// root is the last matcher that covers the whole folder.
	root int
	// byLastByte lists the matchers after root that a name could satisfy, last first.
	byLastByte [256][]int32
}

type matcher struct {
	glob      *pathglob.Pattern
	rule      int // index in Set.rules, or -1 for the stand-in for "no match"
	level     Level
	exception bool
	filesOnly bool
}

// matches reports whether the matcher matches the path itself.
func (m *matcher) matches(names []string, isDir bool) bool {
	return (!m.filesOnly || !isDir) && m.glob.Match(names, isDir)
}

// limit is a literal path that, with all in it, is read-only or writable.
type limit struct {
	path, reason string
	names        []string
}

// maxPatterns bounds a set's memory, which braces could make thousands of times its text.
const maxPatterns = 1 << 16

// New returns the rules of the named preset followed by extra.
func New(preset string, extra ...Rule) (*Set, error) {
	p, err := findPreset(preset)
	if err != nil {
		return nil, err
	}
	patterns := 0
	for _, rule := range extra {
		if rule.Level > Write {
			return nil, fmt.Errorf("the rule %.200q has no valid level", rule)
		}
		globs, err := compile(rule.Pattern)
		if err != nil {
			return nil, err
		}
		patterns += len(globs)
		if patterns > maxPatterns {
			return nil, fmt.Errorf("the rules have more than %d patterns, counting each alternative in braces; "+
				"use wildcards, or name directories", maxPatterns)
		}
	}
	return (&Set{preset: p, extra: slices.Clone(extra)}).build(), nil
}

// FoldCase returns the set for a folder that ignores letter case, where every
// spelling of a name must get the same level.
func (s *Set) FoldCase() *Set {
	next := s.unbuilt()
	next.fold = true
	return next.build()
}

// WritableOnly returns a set in which only the given paths, and all in them, may
// change. They may do so even where the preset says [Read]. Unlike a rule, it shows
// nothing that is hidden. The paths are literal, and giving none changes nothing.
func (s *Set) WritableOnly(paths ...string) *Set {
	if len(paths) == 0 {
		return s
	}
	next := s.unbuilt()
	next.writable = nil
	for _, path := range paths {
		next.writable = append(next.writable, limit{path: path})
	}
	return next.build()
}

// unbuilt returns a copy of what the set was made from.
func (s *Set) unbuilt() *Set {
	return &Set{
		preset: s.preset, extra: s.extra, fold: s.fold, adapter: s.adapter,
		readOnly: slices.Clone(s.readOnly), writable: slices.Clone(s.writable),
		hidden: slices.Clone(s.hidden), grants: slices.Clone(s.grants),
	}
}

// ReadOnly returns a set in which path and all in it are at most [Read],
// whatever the rules say. The path is literal, and [Set.Explain] gives the reason.
func (s *Set) ReadOnly(path, reason string) *Set {
	next := *s
	next.readOnly = append(slices.Clip(s.readOnly), limit{path, reason, s.split(nil, path)})
	return &next
}

func (s *Set) build() *Set {
	s.matchers = []matcher{{rule: -1}}
	for _, step := range s.preset.steps {
		kind := matcher{level: step.level, exception: step.exception, filesOnly: step.filesOnly}
		if kind.level == Read && len(s.writable) > 0 {
			kind.level = Write // Set.level lowers it again outside those paths
		}
		for pattern := range strings.FieldsSeq(step.patterns) {
			s.add(Rule{step.level, pattern, "preset " + s.preset.name}, kind)
		}
	}
	s.presetEnd = len(s.matchers)
	for _, rule := range s.extra {
		s.add(rule, matcher{level: rule.Level})
	}
	if len(s.extra) > 0 {
		s.bare = (&Set{preset: s.preset, fold: s.fold}).build()
	}
	for i := len(s.matchers) - 1; i > s.root; i-- {
		for b := range s.byLastByte {
			if s.matchers[i].glob.CanEndIn(byte(b)) {
				s.byLastByte[b] = append(s.byLastByte[b], int32(i))
			}
		}
	}
	for _, limits := range [][]limit{s.readOnly, s.writable, s.hidden} {
		for i := range limits {
			limits[i].names = s.split(nil, limits[i].path)
		}
	}
	for i := range s.grants {
		s.grants[i].names = s.split(nil, s.grants[i].path)
	}
	return s
}

// add appends a rule, with a matcher like kind for each of its alternatives.
func (s *Set) add(rule Rule, kind matcher) {
	globs, _ := compile(rule.Pattern) // New has checked it
	if s.fold {
		// Folding can turn a range such as [Z-a] backwards.
		if folded, err := compile(pathglob.Fold(rule.Pattern)); err == nil {
			globs = folded
		}
	}
	for _, glob := range globs {
		if glob == nil {
			s.root = len(s.matchers)
		}
		kind.glob, kind.rule = glob, len(s.rules)
		s.matchers = append(s.matchers, kind)
	}
	s.rules = append(s.rules, rule)
}

// Preset returns the name of the set's preset.
func (s *Set) Preset() string { return s.preset.name }

// Rules returns every rule in order, the preset's first.
func (s *Set) Rules() []Rule { return slices.Clone(s.rules) }

// Holds reports whether changes to held paths, such as git hooks, wait for the owner.
func (s *Set) Holds() bool { return s.preset.holds }

// usualDepth is how deep a path can be before looking it up allocates.
const usualDepth = 24

// Level returns the level of a path. A directory that the rules leave at [None]
// is [View] if a later rule could grant something in it, so the parents of a
// visible path are always visible. The folder itself is at least View.
func (s *Set) Level(path string, isDir bool) Level {
	path, most, _ := s.adapt(path)
	names := s.split(make([]string, 0, usualDepth), path)
	return min(most, s.level(names, isDir, s.decide(names, isDir)))
}

func (s *Set) level(names []string, isDir bool, decider int) Level {
	if find(s.hidden, names) != nil {
		return None
	}
	level := s.ruled(names, isDir, decider)
	if level == Write || len(s.grants) == 0 {
		return level
	}
	granted, _ := s.granted(names, isDir)
	return max(level, granted)
}

// ruled is a path's level before grants.
func (s *Set) ruled(names []string, isDir bool, decider int) Level {
	switch level := s.matchers[decider].level; {
	case level == None && (len(names) == 0 || isDir && s.beneath(names, decider, View, Write) != nil):
		return View
	case level == Write && (find(s.readOnly, names) != nil || s.outsideWritable(names)):
		return Read
	default:
		return level
	}
}

// AnyWritable reports whether something inside dir could be writable. The agent
// can then add to dir, or make it, even if dir's own level is lower.
func (s *Set) AnyWritable(dir string) bool {
	dir, most, _ := s.adapt(dir)
	if most < Read {
		return false
	}
	names := s.split(make([]string, 0, usualDepth), dir)
	if s.grantsWriteIn(names) {
		return true
	}
	if !s.outsideWritable(names) {
		return s.anyWritable(names)
	}
	for _, l := range s.writable {
		if !hasPrefix(l.names, names) {
			continue
		}
		if s.anyWritable(l.names) || s.level(l.names, false, s.decide(l.names, false)) == Write {
			return true
		}
	}
	return false
}

func (s *Set) anyWritable(names []string) bool {
	if find(s.readOnly, names) != nil {
		return false
	}
	decider := s.decide(names, true)
	return s.matchers[decider].level == Write || s.beneath(names, decider, Write, Write) != nil
}

// AllWritable reports whether dir and everything that could be in it are
// writable. Renaming a directory is safe only if each path in it is writable
// under both its old and its new name; where AllWritable is true of both
// names, the caller need not look.
func (s *Set) AllWritable(dir string) bool {
	if s.adapter != nil || len(s.hidden)+len(s.grants) > 0 {
		return false
	}
	names := s.split(make([]string, 0, usualDepth), dir)
	decider := s.decide(names, true)
	return s.level(names, true, decider) == Write && s.beneath(names, decider, None, Read) == nil &&
		!slices.ContainsFunc(s.readOnly, func(l limit) bool { return hasPrefix(l.names, names) })
}

// Explanation says why a path has its level.
type Explanation struct {
	Level Level `json:"level"`
	// Rule is the last rule that matches, or nil if none does.
	Rule *Rule `json:"rule,omitzero"`
	// Reason is a phrase for people, such as "by the rule none:.env* (preset develop)".
	Reason string `json:"reason"`
}

// Explain is [Set.Level] with its reasons.
func (s *Set) Explain(path string, isDir bool) Explanation {
	path, most, limit := s.adapt(path)
	names := s.split(nil, path)
	decider := s.decide(names, isDir)
	e := Explanation{Level: s.level(names, isDir, decider), Reason: "no rule matches"}
	describe := func(rule Rule) string {
		if rule.Source == "" {
			return "the rule " + rule.String()
		}
		return fmt.Sprintf("the rule %s (%s)", rule, rule.Source)
	}
	m := s.matchers[decider]
	if m.rule >= 0 {
		e.Rule = new(s.rules[m.rule])
		e.Reason = "by " + describe(*e.Rule)
	}
	switch {
	case e.Level > most:
		e.Level, e.Reason = most, "no more, since "+limit
	case find(s.hidden, names) != nil:
		e.Reason = "always hidden, " + find(s.hidden, names).reason
	case e.Level > s.ruled(names, isDir, decider):
		_, e.Reason = s.granted(names, isDir)
	case e.Level < m.level && find(s.readOnly, names) != nil:
		e.Reason = "never writable: " + find(s.readOnly, names).reason
	case e.Level < m.level:
		e.Reason = "outside the paths that --write names"
	case e.Level == Write && len(s.writable) > 0:
		e.Reason = "by --write " + find(s.writable, names).path
	case e.Level == None && m.rule >= 0 && !m.covers(names, isDir):
		e.Reason = "as a copy of what is hidden " + e.Reason
	case e.Level > m.level && len(names) == 0:
		e.Reason = "the folder itself is always listed"
	case e.Level > m.level:
		opener := s.beneath(names, decider, View, Write)
		e.Reason = "listed because " + describe(s.rules[opener.rule]) + " could match inside it"
	}
	return e
}

func (s *Set) split(names []string, path string) []string {
	if !s.fold {
		return pathglob.Split(names, path)
	}
	names = pathglob.Split(names, pathglob.Fold(path))
	for i, name := range names {
		// FAT and Windows shares also ignore dots and spaces at a name's end.
		trimmed := strings.TrimRight(name, ". ")
		if trimmed != "" {
			names[i] = trimmed
		}
	}
	return names
}

// decide returns the last matcher that matches the path or one of its parents.
func (s *Set) decide(names []string, isDir bool) int {
	var deep deepPath
	decider := s.root
	for depth, name := range names {
		nameIsDir := isDir || depth < len(names)-1
		inHidden := s.matchers[decider].level == None
		for _, i := range s.byLastByte[name[len(name)-1]] {
			if int(i) <= decider {
				break
			}
			m := &s.matchers[i]
			if m.exception && inHidden {
				continue
			}
			var matches bool
			if depth < usualDepth || m.filesOnly {
				matches = m.matches(names[:depth+1], nameIsDir)
			} else {
				matches = deep.shortestMatch(m, names, isDir) == depth+1
			}
			if matches {
				decider = int(i)
				break
			}
		}
		if s.preset.hidesCopies && decider < s.presetEnd {
			decider = max(decider, s.hiderOfCopy(name, nameIsDir))
		}
	}
	return decider
}

// deepPath remembers where each matcher first matches one path. Matching every
// parent afresh would take time in the square of the path's depth.
type deepPath struct {
	shortest map[*matcher]int
}

func (d *deepPath) shortestMatch(m *matcher, names []string, isDir bool) int {
	length, known := d.shortest[m]
	if !known {
		if d.shortest == nil {
			d.shortest = map[*matcher]int{}
		}
		length = m.glob.ShortestMatch(names, isDir)
		d.shortest[m] = length
	}
	return length
}

// beneath finds a matcher after decider, with a level in the given range, that
// could match inside a directory.
func (s *Set) beneath(names []string, decider int, least, most Level) *matcher {
	for i := len(s.matchers) - 1; i > decider; i-- {
		m := &s.matchers[i]
		if !m.exception && least <= m.level && m.level <= most && m.glob.MatchBeneath(names) {
			return m
		}
	}
	return nil
}

func (s *Set) outsideWritable(names []string) bool {
	return len(s.writable) > 0 && find(s.writable, names) == nil
}

// find returns the limit that is, or holds, the path.
func find(limits []limit, names []string) *limit {
	for i := range limits {
		if hasPrefix(names, limits[i].names) {
			return &limits[i]
		}
	}
	return nil
}

func hasPrefix(names, prefix []string) bool {
	return len(names) >= len(prefix) && slices.Equal(names[:len(prefix)], prefix)
}
