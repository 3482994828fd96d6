// Package rules decides what an agent may do with each path in a folder.
//
// [Parse] reads a rule, and [New] puts rules after a preset to make a [Set]. The
// last rule that matches a path or one of its parents gives the path its
// [Level], and no match means [None]. A level depends on the path alone, so the
// package opens no file.
package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/text/suggest"
)

// Level is how much the agent may do with a path. Each includes the one before.
type Level uint8

// The levels.
const (
	None  Level = iota // it looks absent
	View               // it is listed, with its size and times; a directory can be entered
	Read               // its content can be read
	Write              // it can be made, changed and removed
)

var levelNames = []string{"none", "view", "read", "write"}

// otherWords are what other tools call the levels.
var otherWords = map[string]Level{
	"hide": None, "hidden": None, "deny": None, "block": None, "exclude": None, "ignore": None,
	"list": View, "stat": View, "r": Read, "ro": Read, "readonly": Read, "read-only": Read,
	"w": Write, "rw": Write, "readwrite": Write, "read-write": Write, "allow": Write, "full": Write,
}

func (l Level) String() string {
	if l > Write {
		return fmt.Sprintf("level(%d)", l)
	}
	return levelNames[l]
}

// ParseLevel reads a level's name in any letter case.
func ParseLevel(text string) (Level, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if i := slices.Index(levelNames, name); i >= 0 {
		return Level(i), nil
	}
	if level, ok := otherWords[name]; ok {
		name = level.String()
	}
	return None, unknownWord("level", text, name, levelNames)
}

func unknownWord(kind, text, like string, choices []string) error {
	fix := "use one of " + strings.Join(choices, ", ")
	if nearest := suggest.Nearest(like, choices); nearest != "" {
		fix = fmt.Sprintf("did you mean %q? The %ss are %s", nearest, kind, strings.Join(choices, ", "))
	}
	return fmt.Errorf("%.64q is not a %s; %s", text, kind, fix)
}

// MarshalText returns the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is [ParseLevel].
func (l *Level) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLevel(string(text))
	return err
}

// Rule gives a level to the paths that a pattern matches, and to all in them.
type Rule struct {
	Level   Level  `json:"level"`
	Pattern string `json:"pattern"`
	// Source says where the rule came from, such as "preset develop",
	// "towline.toml:7" or "--rule".
	Source string `json:"source,omitzero"`
}

// String returns the rule as [Parse] reads it.
func (r Rule) String() string { return r.Level.String() + ":" + r.Pattern }

// Parse reads a rule written as LEVEL:GLOB. An error gives the likely fix, and
// leaves it to the caller to name the source.
func Parse(text, source string) (Rule, error) {
	name, pattern, found := strings.Cut(text, ":")
	if !found {
		example := "none:" + strings.TrimSpace(text)
		if i := strings.IndexAny(text, "= "); i > 0 {
			if level, err := ParseLevel(text[:i]); err == nil {
				example = level.String() + ":" + strings.TrimLeft(text[i:], "= ")
			}
		}
		return Rule{}, fmt.Errorf("the rule %.200q is not LEVEL:GLOB; write it like %.200q", text, example)
	}
	level, err := ParseLevel(name)
	if err != nil {
		lastLevel, notLast := ParseLevel(pattern)
		if notLast != nil {
			return Rule{}, err
		}
		swapped := Rule{Level: lastLevel, Pattern: name}
		return Rule{}, fmt.Errorf("the rule %.200q has its level last; write %.200q", text, swapped)
	}
	rule := Rule{Level: level, Pattern: strings.TrimSpace(pattern), Source: source}
	if _, err := compile(rule.Pattern); err != nil {
		return Rule{}, err
	}
	return rule, nil
}

const maxPattern = 4096

// compile returns a glob for each alternative in a rule's pattern. A nil glob
// stands for the folder itself, and so for everything.
func compile(pattern string) ([]*pathglob.Pattern, error) {
	fail := func(err error) ([]*pathglob.Pattern, error) {
		return nil, fmt.Errorf("the pattern %.200q cannot be used: %w", pattern, err)
	}
	if len(pattern) > maxPattern {
		return fail(fmt.Errorf("it is longer than %d bytes", maxPattern))
	}
	alternatives, err := pathglob.Expand(pattern)
	if err != nil {
		return fail(err)
	}
	var globs []*pathglob.Pattern
	for _, text := range alternatives {
		if err := likelyMistake(text); err != nil {
			return fail(err)
		}
		if text == "." || strings.HasPrefix(text, "./") {
			text = text[1:]
		}
		// A matched directory covers its content, so "/a/**" is just "/a".
		for strings.HasSuffix(text, "/**") {
			text = "/" + strings.TrimPrefix(strings.TrimSuffix(text, "/**"), "/")
		}
		var glob *pathglob.Pattern
		if text != "" && text != "/" && text != "**" {
			glob, err = pathglob.Compile(text)
			if err != nil {
				return fail(err)
			}
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

var (
	windowsSeparator = lazy.Regexp(`[^\\]\\[\pL\pN._]|\\\*\*`)
	dotName          = lazy.Regexp(`(^|/)\.\.(/|$)|/\.(/|$)`)
	patternList      = lazy.Regexp(`[,;] *\*|[,; ](none|view|read|write):`)
)

// likelyMistake refuses patterns that are well formed but would match nothing:
// an owner who wrote one would believe that a secret was hidden.
func likelyMistake(pattern string) error {
	switch {
	case pattern == "":
		return errors.New("it is empty; ** matches everything")
	case strings.ContainsFunc(pattern, unicode.IsControl):
		return errors.New("it holds a control character; " +
			"separate directories with /, and match an odd character with ?")
	case pattern[0] == '!':
		return errors.New("rules have no negation; " +
			`add a later rule with another level, or write \! for the character itself`)
	case len(pattern) > 1 && strings.ContainsRune(`"'`, rune(pattern[0])) && pattern[0] == pattern[len(pattern)-1]:
		return fmt.Errorf("the quotes would be part of the name; write %.200s", pattern[1:len(pattern)-1])
	case strings.HasPrefix(pattern, "~/") || dotName().MatchString(pattern):
		return errors.New("rules reach only inside the folder; " +
			`write the path from the folder down, without "~", "." or ".."`)
	case strings.HasPrefix(pattern, "/workspace/"):
		return fmt.Errorf("a leading / already means the folder; "+
			"write %.200q, or %.200q for a directory named workspace in it",
			strings.TrimPrefix(pattern, "/workspace"), pattern[1:])
	case windowsSeparator().MatchString(pattern):
		return fmt.Errorf("a backslash does not separate directories; write %.200q",
			strings.ReplaceAll(pattern, `\`, "/"))
	case patternList().MatchString(pattern):
		return errors.New("it looks like a list; give each pattern a rule of its own, or write {a,b}")
	}
	return nil
}
