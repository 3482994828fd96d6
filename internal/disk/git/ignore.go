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
	fsys   fs.FS
	global []ignoreRule
	dirs   sync.Map // of *ignoreDir, by path
}

type ignoreDir struct {
	ignored bool
	// rules are all that apply in the directory, the weakest first.
	rules []ignoreRule
}

type ignoreRule struct {
	glob    *pathglob.Pattern
	negated bool
	// depth is the number of names in the directory that the pattern starts from.
	depth int
}

// NewIgnore returns the matcher for a folder. globalIgnores is [Owner.Ignores].
func NewIgnore(fsys fs.FS, globalIgnores []byte) *Ignore {
	return &Ignore{fsys: fsys, global: parseIgnore(globalIgnores, 0)}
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
	if dir.ignored || len(dir.rules) == 0 {
		return dir.ignored
	}
	names := pathglob.Split(make([]string, 0, 24), name)
	for _, rule := range slices.Backward(dir.rules) {
		if rule.glob.Match(names[rule.depth:], isDir) {
			return !rule.negated
		}
	}
	return false
}

func (g *Ignore) dir(name string) *ignoreDir {
	if known, ok := g.dirs.Load(name); ok {
		return known.(*ignoreDir)
	}
	dir := &ignoreDir{ignored: g.Ignored(name, true)}
	if !dir.ignored {
		depth := len(pathglob.Split(nil, name))
		if _, err := fs.Lstat(g.fsys, path.Join(name, ".git")); err == nil || depth == 0 {
			// A repository starts afresh, whatever the one around it ignores.
			for _, rule := range g.global {
				rule.depth = depth
				dir.rules = append(dir.rules, rule)
			}
			dir.rules = append(dir.rules, g.read(path.Join(name, ".git/info/exclude"), depth)...)
		} else {
			dir.rules = slices.Clip(g.dir(path.Dir(name)).rules)
		}
		dir.rules = append(dir.rules, g.read(path.Join(name, ".gitignore"), depth)...)
	}
	g.dirs.Store(name, dir)
	return dir
}

func (g *Ignore) read(name string, depth int) []ignoreRule {
	content, _ := readSmall(g.fsys, name)
	return parseIgnore(content, depth)
}

func parseIgnore(content []byte, depth int) (rules []ignoreRule) {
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
		// As in git, a malformed pattern matches nothing.
		if glob, err := pathglob.Compile(text); err == nil {
			rules = append(rules, ignoreRule{glob, negated, depth})
		}
	}
	return rules
}
