//go:build linux

package git

import (
	"fmt"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// readIgnores gathers the ignores that lie outside the folder: the owner's global ones, and for a
// folder below the top of a repository, those of the directories above it.
func (m *mirroring) readIgnores() {
	global := m.readOutside(m.excludes)
	m.Ignores = global
	top := m.own.worktree
	if _, inside := m.host.relative(m.own.commonDir); top == m.folder && !inside {
		// A linked worktree shares the exclude file of its repository.
		m.watch(m.own.commonDir + "/info/exclude")
		common := openHost(m.own.commonDir)
		defer common.close()
		exclude, _ := readSmall(common, m.own.commonDir+"/info/exclude")
		m.Ignores = fmt.Appendf(global, "\n%s%s", topOnlyMark, exclude)
	}
	if top == "" || top == m.folder {
		return
	}
	patterns, ignored := m.ignoresAbove(top)
	if ignored {
		// It is no part of that repository, as with a project in a home directory that git tracks.
		return
	}
	m.Ignores = fmt.Appendf(global, "\n%s%s", topOnlyMark, formatIgnores(patterns, ""))
	var forRoot []byte
	for _, place := range m.Places {
		forRoot = append(forRoot, formatIgnores(patterns, globEscaper.Replace(place))...)
	}
	m.Files[AboveFile] = File{Content: forRoot}
	if top != realPath(absolute("/", "~/")) {
		dir, _ := subpath.Relative(m.folder, top)
		m.Notices = append(m.Notices, subdirectoryNotice(top, dir))
	}
}

// readOutside reads a file unless it is the folder's, and so the rules' to give or withhold.
func (m *mirroring) readOutside(name string) []byte {
	m.watch(name)
	if reachesAny(name, m.writable) {
		return nil
	}
	content, _ := readSmall(m.host, name)
	return content
}

// ignoresAbove returns the patterns from above that can match in the folder, weakest first and
// rewritten to start there. It also reports whether the folder itself is ignored.
func (m *mirroring) ignoresAbove(top string) (patterns []ignorePattern, ignored bool) {
	way := namesOf(strings.TrimPrefix(m.folder, top))
	// ignoredAt says for each directory on the way down whether the last pattern to match it ignores it.
	ignoredAt := make([]bool, len(way))
	read := func(file string, depth int) {
		for _, p := range splitIgnores(m.readOutside(file)) {
			for end := depth; end < len(way); end++ {
				for _, rest := range remainders(p.names(), way[depth:end+1]) {
					if rest == "" {
						ignoredAt[end] = !p.negated
					} else if end == len(way)-1 {
						patterns = append(patterns, p.startingAt(rest))
					}
				}
			}
		}
	}
	read(m.own.commonDir+"/info/exclude", 0)
	for depth := range way {
		read(path.Join(top, path.Join(way[:depth]...), ".gitignore"), depth)
	}
	for _, dirIgnored := range ignoredAt {
		ignored = ignored || dirIgnored
	}
	return patterns, ignored
}

// names returns the names that a path must have, from the ignore file's directory down.
func (p ignorePattern) names() []string {
	if strings.Contains(strings.TrimSuffix(p.text, "/"), "/") {
		return namesOf(p.text)
	}
	return namesOf(anyDirectories + "/" + p.text)
}

// startingAt returns a pattern like p for one of its remainders.
func (p ignorePattern) startingAt(rest string) ignorePattern {
	if strings.HasSuffix(p.text, "/") {
		rest += "/"
	}
	return ignorePattern{"/" + rest, p.negated}
}

func formatIgnores(patterns []ignorePattern, prefix string) (out []byte) {
	for _, p := range patterns {
		if p.negated {
			out = append(out, '!')
		}
		out = fmt.Appendf(out, "%s%s\n", prefix, p.text)
	}
	return out
}
