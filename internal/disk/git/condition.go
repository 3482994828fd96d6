package git

import (
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/pathglob"
)

const anyDirectories = "**"

// remainders returns what is left of a pattern, given as its names, once it has matched
// the names of a directory: the patterns that mean the same from inside it. An empty
// one says that the pattern matches the directory itself.
func remainders(pattern, dir []string) (rests []string) {
	// reached[i] says that pattern[:i] can match the names seen so far.
	reached := make([]bool, len(pattern)+1)
	reached[0] = true
	for _, name := range dir {
		next := make([]bool, len(reached))
		for i, part := range pattern {
			switch {
			case !reached[i]:
			case part == anyDirectories:
				next[i] = true
				reached[i+1] = true
			case matchesName(part, name):
				next[i+1] = true
			}
		}
		reached = next
	}
	for i := range reached {
		if reached[i] {
			rests = append(rests, strings.Join(pattern[i:], "/"))
		}
	}
	return rests
}

func matchesName(pattern, name string) bool {
	glob, err := pathglob.Compile("/" + pattern)
	return err == nil && glob.Match([]string{name}, true)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// gitDirCondition is an includeIf condition on where the repository lies.
type gitDirCondition struct {
	kind    string // "gitdir", or "gitdir/i" to ignore letter case
	pattern string
}

// parseGitDirCondition reads a condition of a config file in dir. It reports false for other kinds.
func parseGitDirCondition(condition, dir string) (gitDirCondition, bool) {
	kind, pattern, _ := strings.Cut(condition, ":")
	if pattern == "" || strings.HasSuffix(pattern, "/") {
		pattern += anyDirectories
	}
	switch {
	case strings.HasPrefix(pattern, "~/"):
		pattern = path.Join(globEscaper.Replace(realPath(absolute("/", "~/"))), pattern[2:])
	case strings.HasPrefix(pattern, "./"):
		pattern = path.Join(globEscaper.Replace(dir), pattern)
	case !path.IsAbs(pattern):
		pattern = anyDirectories + "/" + pattern
	}
	return gitDirCondition{kind, pattern}, kind == "gitdir" || kind == "gitdir/i"
}

// inside returns the condition's [remainders] in a directory, given by its absolute path.
func (c gitDirCondition) inside(dir string) []string {
	pattern := c.pattern
	if c.kind == "gitdir/i" {
		pattern, dir = strings.ToLower(pattern), strings.ToLower(dir)
	}
	return remainders(namesOf(pattern), namesOf(dir))
}

func (c gitDirCondition) matches(gitDir string) bool {
	rests := c.inside(gitDir)
	return gitDir != "" && (slices.Contains(rests, "") || slices.Contains(rests, anyDirectories))
}

func namesOf(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}
