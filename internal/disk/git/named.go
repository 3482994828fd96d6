//go:build linux

package git

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

// Limits on the files that settings name, which a mirror copies.
const (
	maxCopies     = 1000
	maxCopiedSize = 32 << 20 // of all together
)

// pathKeys are the settings that name a file or directory, with the git commands that read it.
var pathKeys = map[string]func() *regexp.Regexp{
	"core.excludesfile":        gitCommand("add|status|clean|check-ignore"),
	"core.attributesfile":      gitCommand(`\w+`),
	"core.hookspath":           gitCommand(commitCommands + "|push|checkout|switch"),
	"init.templatedir":         gitCommand("init|clone"),
	"commit.template":          gitCommand("commit"),
	"blame.ignorerevsfile":     gitCommand("blame"),
	"mailmap.file":             gitCommand("log|shortlog|blame"),
	"diff.orderfile":           gitCommand("diff"),
	"format.signaturefile":     gitCommand("format-patch"),
	"fsck.skiplist":            gitCommand("fsck"),
	"gpg.*.allowedsignersfile": gitCommand("verify-commit|verify-tag"),
	"gpg.*.revocationfile":     gitCommand("verify-commit|verify-tag"),
}

// forGit matches the names that people give to such files.
var forGit = lazy.Regexp(`(?i)ignore|exclude|attributes|template|message|mailmap|hooks|signers`)

// translatePath makes a setting name a copy of its file, unless the sandbox has the file itself.
func (m *mirroring) translatePath(s setting, from origin) (_ setting, keep bool) {
	name := absolute(m.folder, s.value)
	resolved := realPath(name)
	// A setting of the agent's must not fetch just any file of the owner's.
	refused := from.untrusted && !forGit().MatchString(path.Base(resolved))
	if s.key == "excludesfile" && from.applies && !refused {
		m.excludes = name
	}
	if !path.IsAbs(s.value) && !strings.HasPrefix(s.value, "~/") {
		return s, true
	}
	m.watch(name)
	copied := path.Join("copy-"+shortHash([]byte(name)), path.Base(name))
	switch {
	case reachesAny(name, m.writable):
		s.value = m.inSandbox(name)
		return s, true
	case m.sources[name] == fileVersion{} || resolved == "/dev/null":
		s.value = name
		return s, true
	case refused:
		m.Notices = append(m.Notices, fileNotice(s, name))
		return s, false
	case s.key == "hookspath":
		m.copyHooks(s, name, copied)
	default:
		m.copy(s, name, copied, 0)
	}
	s.value = path.Join(m.Dir, copied)
	return s, true
}

// inSandbox returns the path by which the sandbox finds a file that the agent can write.
func (m *mirroring) inSandbox(name string) string {
	resolved, err := m.host.resolve(name)
	if inner, inside := m.host.relative(resolved); err == nil && inside {
		return path.Join(m.Places[0], inner)
	}
	return name
}

// copyHooks copies the hooks in a directory, and what they mention of its other entries. It may be a
// directory such as ~/bin, whose other files are not git's business.
func (m *mirroring) copyHooks(s setting, dir, to string) {
	var others []string
	var scripts []byte
	for _, entry := range m.host.list(dir, maxChildren) {
		name := entry.Name()
		if slices.Contains(hookNames, strings.TrimSuffix(name, ".d")) {
			scripts = append(scripts, m.copy(s, path.Join(dir, name), path.Join(to, name), 0)...)
		} else if name[0] != '.' {
			others = append(others, name)
		}
	}
	if !forGit().MatchString(path.Base(dir)) {
		return
	}
	for {
		at := slices.IndexFunc(others, func(name string) bool { return bytes.Contains(scripts, []byte(name)) })
		if at < 0 {
			return
		}
		scripts = append(scripts, m.copy(s, path.Join(dir, others[at]), path.Join(to, others[at]), 0)...)
		others = slices.Delete(others, at, at+1)
	}
}

// copy adds a file or a whole directory to the mirror, and returns the text that it copied.
func (m *mirroring) copy(s setting, name, to string, depth int) (text []byte) {
	const maxDepth = 4
	m.watch(name)
	if reachesAny(name, m.writable) {
		m.Files[to] = File{Link: m.inSandbox(name)} // it is the rules' to give or withhold
		return nil
	}
	info, err := m.host.Stat(name)
	if err != nil {
		return nil
	}
	if info.IsDir() && depth < maxDepth && len(m.sources) < maxCopies {
		for _, entry := range m.host.list(name, maxCopies) {
			if entry.Name() != DirName {
				text = append(text, m.copy(s, path.Join(name, entry.Name()), path.Join(to, entry.Name()), depth+1)...)
			}
		}
		return text
	}
	content, err := readSmall(m.host, name)
	isScanned := s.key == "hookspath" || s.key == "templatedir" || s.key == "template"
	m.copied += len(content)
	if err != nil || m.copied > maxCopiedSize || isScanned && scriptHoldsSecret(content) {
		m.Notices = append(m.Notices, fileNotice(s, name))
		return nil
	}
	m.Files[to] = File{Content: content, Executable: info.Mode()&0o100 != 0}
	return content
}
