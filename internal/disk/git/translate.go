//go:build linux

package git

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// origin describes the file that settings come from.
type origin struct {
	file string
	// untrusted means that the agent may have had a hand in the file, or in one that includes it.
	untrusted bool
	// visible means that git in the sandbox reads the file itself.
	visible bool
	// applies means that the file surely applies in the folder's own repository, and
	// conditional that it may not apply in another.
	applies, conditional bool
	depth                int
}

var signingKeys = []string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"}

// translate returns what the sandbox needs in place of some settings.
func (m *mirroring) translate(settings []setting, from origin) (out []setting) {
	for _, s := range settings {
		if s.isInclude() {
			out = append(out, m.include(s, from)...)
			continue
		}
		translated, keep := m.translateOne(s, from)
		if from.visible {
			// What an earlier include set must not outrank this.
			out = slices.DeleteFunc(out, func(earlier setting) bool { return earlier.fullName() == s.fullName() })
			keep = keep && translated != s
		}
		if keep {
			out = append(out, translated)
		}
	}
	return out
}

func (m *mirroring) translateOne(s setting, from origin) (_ setting, keep bool) {
	switch {
	case slices.Contains(signingKeys, s.name()):
		if on, isBool := s.boolean(); on && isBool {
			m.signs[s.name()] = true
		} else if from.applies || !from.conditional {
			delete(m.signs, s.name())
		}
		return s, false
	case pathKeys[s.name()] != nil:
		return m.translatePath(s, from)
	case s.name() == "lfs.storage" && path.IsAbs(s.value):
		if m.lacks(s.value) {
			m.Notices = append(m.Notices, borrowedNotice("LFS objects", s.value))
		}
		return s, true
	case s.section == "filter" && s.key != "required":
		// Without its filter git would store or check out the wrong content, so it is left to complain.
		m.Notices = append(m.Notices, filterNotices(s)...)
	case s.section == "alias" && makesCommits().MatchString(s.value):
		m.signingAliases = append(m.signingAliases, s.key)
	}
	switch {
	case from.visible || m.isHostOnly(s):
		return s, false
	case s.isSecret(m.isGits), from.untrusted && !m.isGits(s):
		m.Notices = append(m.Notices, secretNotice(s))
		return s, false
	}
	return s, m.canRun(s)
}

func (m *mirroring) isGits(s setting) bool {
	if m.keys == nil {
		m.keys = m.git.keys(m.ctx)
	}
	return m.keys.has(s)
}

var (
	webAddress = lazy.Regexp(`^(https?|git)://`)
	sshAddress = lazy.Regexp(`^(ssh://|[^/:]+:($|[^/]))`)
)

// isHostOnly reports a setting that describes the owner's machine or keys, and would only break git in the sandbox.
func (m *mirroring) isHostOnly(s setting) bool {
	switch s.section {
	case "trace2":
		return true
	case "http":
		ownFiles := []string{"sslcainfo", "sslcapath", "sslcert"}
		return slices.Contains(ownFiles, s.key) || s.key == "proxy" && !m.HostNetwork
	case "url":
		// A public address works without a key, and its ssh form does not.
		return webAddress().MatchString(s.value) && sshAddress().MatchString(s.subsection)
	}
	return false
}

// commandKeys are the settings that git runs as commands, with the git commands that would miss them.
var commandKeys = map[string]string{
	"diff.external": "diff", "diff.*.command": "diff", "diff.*.textconv": "diff|show|log|blame",
	"merge.*.driver": "merge|rebase|pull|cherry-pick|revert", "interactive.difffilter": "",
	"core.pager": "", "core.editor": "", "sequence.editor": "", "core.fsmonitor": "", "core.sshcommand": "",
	"core.alternaterefscommand": "", "gpg.program": "", "gpg.*.program": "",
	"trailer.*.cmd": "interpret-trailers|commit", "trailer.*.command": "interpret-trailers|commit",
}

// canRun is false for a setting that would run a program which the sandbox lacks.
func (m *mirroring) canRun(s setting) bool {
	commands, isCommand := commandKeys[s.name()]
	if _, isBool := s.boolean(); isBool || !isCommand && s.section != "pager" {
		return true
	}
	can := true
	for _, need := range commandNeeds(s.value) {
		if !m.lacks(need) {
			continue
		}
		can = false
		if commands != "" {
			m.Notices = append(m.Notices, programNotice(s, need, commands))
		}
	}
	return can
}

var shellWord = lazy.Regexp(`"[^"]*"|'[^']*'|[^\s;|&<>()]+`)

// commandNeeds returns the program that a command starts, and the files that it names outside the repository.
func commandNeeds(command string) (needs []string) {
	started := false
	for _, word := range shellWord().FindAllString(command, -1) {
		word = strings.Replace(strings.Trim(word, `"'`), "$HOME/", "~/", 1)
		if strings.Contains(word, "=") {
			continue
		}
		isProgram := !started && !strings.ContainsAny(word, "/$")
		if isProgram || path.IsAbs(word) || strings.HasPrefix(word, "~/") {
			needs = append(needs, word)
		}
		started = true
	}
	return needs
}

// include returns the settings of an included file, or for a conditional one, a like include of a copy.
func (m *mirroring) include(s setting, from origin) []setting {
	m.includes++
	if s.value == "" || from.depth == maxIncludeDepth || m.includes > maxIncludes {
		return nil
	}
	name := absolute(path.Dir(from.file), s.value)
	_, inFolder := m.host.relative(name)
	inner := from
	inner.file = name
	inner.untrusted = from.untrusted || reachesAny(name, m.writable)
	inner.visible = from.visible && inFolder && !strings.HasPrefix(s.value, "~")
	inner.depth++
	if s.subsection == "" {
		return m.translate(m.readConfig(name), inner)
	}

	conditions := []string{s.subsection}
	inner.applies, inner.conditional = false, true
	if condition, ok := parseGitDirCondition(s.subsection, path.Dir(realPath(from.file))); ok {
		conditions = m.relocate(condition)
		inner.applies = from.applies && condition.matches(m.own.gitDir)
	} else if holdsSecret(s.subsection) {
		return nil
	}
	if len(conditions) == 0 {
		return nil
	}
	return m.includeIf(conditions, m.translate(m.readConfig(name), inner))
}

const maxIncludes = 1000

// readConfig has the owner's git parse a file, unless the agent could have written it.
func (m *mirroring) readConfig(name string) []setting {
	m.watch(name)
	content, _ := readSmall(m.host, name) // git passes over a missing file too
	if len(content) == 0 || reachesAny(name, m.writable) {
		settings, _ := parseConfig(content)
		return settings
	}
	settings, err := m.git.parse(m.ctx, content)
	if err != nil {
		m.err = fmt.Errorf("%q: %w", name, err)
	}
	return settings
}

// relocate returns conditions that hold in the sandbox wherever the given one holds for the owner.
// There are none if it is about other folders, whose settings thus stay out.
func (m *mirroring) relocate(c gitDirCondition) (conditions []string) {
	rests := c.inside(m.folder)
	for _, alias := range m.Aliases {
		rests = append(rests, c.inside(alias)...)
	}
	for _, rest := range rests {
		for _, place := range m.Places {
			conditions = append(conditions, c.kind+":"+path.Join(globEscaper.Replace(place), rest))
		}
	}
	if _, inside := m.host.relative(m.own.gitDir); !inside && c.matches(m.own.gitDir) {
		conditions = append(conditions, "gitdir:"+globEscaper.Replace(m.own.gitDir))
	}
	slices.Sort(conditions)
	return slices.Compact(conditions)
}

// includeIf puts settings in a file, and returns those that include it under each of the conditions.
func (m *mirroring) includeIf(conditions []string, settings []setting) (includes []setting) {
	if len(settings) == 0 {
		return nil
	}
	content := formatConfig(settings)
	name := "include-" + shortHash(content)
	m.Files[name] = File{Content: content}
	for _, condition := range conditions {
		includes = append(includes, setting{"includeif", condition, "path", path.Join(m.Dir, name)})
	}
	return includes
}

func shortHash(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }
