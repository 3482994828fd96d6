package git

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/internal/disk/pathglob"
)

// Ignore tells which paths git's ignore files match: each .gitignore, a
// repository's info/exclude and the owner's global ignores. It does not consult
// the index, and it obeys a .gitignore outside any repository too.
//
// It reads each file once, so make one for each search or commit. It is safe
// for concurrent use.
type Ignore struct {
	fsys fs.FS
	// global applies in every repository, and above only in the one around the folder.
	global, above []ignoreRule
	dirs          sync.Map // of *ignoreDir, by path
}

// maxIgnoreRules is how many patterns of one file are obeyed.
const maxIgnoreRules = 100_000

type ignoreDir struct {
	ignored bool
	// rules is the strongest of the files that apply in the directory, or nil.
	rules *ignoreFile
}

// ignoreFile is one of a chain of files, which directories share with their parents.
type ignoreFile struct {
	rules []ignoreRule
	// depth is the number of names in the directory that the patterns start from.
	depth  int
	weaker *ignoreFile
}

// overriddenBy returns the chain with one more file at its strong end.
func (f *ignoreFile) overriddenBy(rules []ignoreRule, depth int) *ignoreFile {
	if len(rules) == 0 {
		return f
	}
	return &ignoreFile{rules: rules, depth: depth, weaker: f}
}

type ignoreRule struct {
	glob    *pathglob.Pattern
	negated bool
}

// topOnlyMark is a comment that parts the global ignores from those of the directories above the folder.
const topOnlyMark = "# From above the folder\n"

// NewIgnore returns the matcher for a folder. outside holds the patterns from outside it; see [Mirror.Ignores].
func NewIgnore(fsys fs.FS, outside []byte) *Ignore {
	global, above, _ := bytes.Cut(outside, []byte(topOnlyMark))
	return &Ignore{fsys: fsys, global: parseIgnore(global), above: parseIgnore(above)}
}

// Ignored reports whether a path, or a directory that it lies in, is ignored.
func (g *Ignore) Ignored(name string, isDir bool) bool {
	if name == "." {
		return false
	}
	parent := "."
	if i := strings.LastIndexByte(name, '/'); i > 0 {
		parent = name[:i]
	}
	dir := g.dir(parent)
	if dir.ignored || dir.rules == nil {
		return dir.ignored
	}
	names := pathglob.Split(make([]string, 0, 24), name)
	for file := dir.rules; file != nil; file = file.weaker {
		for _, rule := range slices.Backward(file.rules) {
			if rule.glob.Match(names[file.depth:], isDir) {
				return !rule.negated
			}
		}
	}
	return false
}

// Root returns the outermost ignored directory around a path, else the path if it is ignored, else "".
// A directory's path ends in a slash, on both sides.
func (g *Ignore) Root(name string) string {
	clean := path.Clean(name)
	if !g.Ignored(clean, clean != name) {
		return ""
	}
	for dir := path.Dir(clean); g.Ignored(dir, true); dir = path.Dir(dir) {
		name = dir + "/"
	}
	return name
}

func (g *Ignore) dir(name string) *ignoreDir {
	if known, ok := g.dirs.Load(name); ok {
		return known.(*ignoreDir)
	}
	dir := &ignoreDir{ignored: g.Ignored(name, true)}
	if !dir.ignored {
		depth := len(pathglob.Split(nil, name))
		if _, err := fs.Lstat(g.fsys, path.Join(name, DirName)); err == nil || depth == 0 {
			// A repository starts afresh, whatever the one around it ignores.
			exclude := g.read(path.Join(name, DirName, "info/exclude"))
			dir.rules = dir.rules.overriddenBy(g.global, depth).overriddenBy(exclude, depth)
			if depth == 0 {
				dir.rules = dir.rules.overriddenBy(g.above, depth)
			}
		} else {
			dir.rules = g.dir(path.Dir(name)).rules
		}
		dir.rules = dir.rules.overriddenBy(g.read(path.Join(name, ".gitignore")), depth)
	}
	g.dirs.Store(name, dir)
	return dir
}

func (g *Ignore) read(name string) []ignoreRule {
	content, _ := readSmall(g.fsys, name)
	return parseIgnore(content)
}

func parseIgnore(content []byte) (rules []ignoreRule) {
	for _, p := range splitIgnores(content) {
		// As in git, a malformed pattern matches nothing.
		if glob, err := pathglob.Compile(p.text); err == nil {
			rules = append(rules, ignoreRule{glob, p.negated})
		}
	}
	return rules
}

// ignorePattern is a line of an ignore file.
type ignorePattern struct {
	text    string
	negated bool
}

func splitIgnores(content []byte) (patterns []ignorePattern) {
	for line := range strings.Lines(string(bytes.TrimPrefix(content, byteOrderMark))) {
		line = strings.TrimRight(line, "\r\n")
		text := strings.TrimRight(line, " ")
		if backslashes := len(text) - len(strings.TrimRight(text, `\`)); backslashes%2 == 1 && text != line {
			text += " "
		}
		if text == "" || text[0] == '#' {
			continue
		}
		text, negated := strings.CutPrefix(text, "!")
		patterns = append(patterns, ignorePattern{text, negated})
		if len(patterns) == maxIgnoreRules {
			break
		}
	}
	return patterns
}
