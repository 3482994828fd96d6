package git

import (
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

const packedRefs = "packed-refs"

var commitName = lazy.Regexp(`^[0-9a-f]{40,64}$`)

// parsePacked returns the value of each ref in a packed-refs file.
func parsePacked(content []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(content)) {
		id, name, found := strings.Cut(strings.TrimSpace(line), " ")
		if found && commitName().MatchString(id) {
			refs[name] = id
		}
	}
	return refs
}

// withoutPacked returns a packed-refs file less some refs.
func withoutPacked(content []byte, names map[string]bool) []byte {
	kept, dropping := []byte{}, false
	for line := range strings.Lines(string(content)) {
		// A line that starts with ^ has the commit of the tag above it.
		if line[0] != '^' {
			_, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			dropping = names[name]
		}
		if !dropping {
			kept = append(kept, line...)
		}
	}
	return kept
}

// logLine is a line of a reflog: the old value, the new one, who and when, and why.
type logLine string

// reflog is a ref's log, oldest first.
type reflog []logLine

func parseReflog(content []byte) (log reflog) {
	for line := range strings.Lines(string(content)) {
		log = append(log, logLine(strings.TrimSuffix(line, "\n")))
	}
	return log
}

// values returns "" for a ref that did not exist.
func (l logLine) values() (from, to string) {
	from, rest, _ := strings.Cut(string(l), " ")
	to, _, _ = strings.Cut(rest, " ")
	orNone := func(id string) string {
		if strings.Trim(id, "0") == "" {
			return ""
		}
		return id
	}
	return orNone(from), orNone(to)
}

// withoutOld leaves out the old value, which git rewrites when it drops the line before.
func (l logLine) withoutOld() string {
	_, rest, _ := strings.Cut(string(l), " ")
	return rest
}

// without returns the lines that none of the others has. One second can hold the same move twice,
// so each line of another log stands for one.
func (log reflog) without(others ...reflog) reflog {
	most := map[string]int{}
	for _, other := range others {
		counts := map[string]int{}
		for _, line := range other {
			key := line.withoutOld()
			counts[key]++
			most[key] = max(most[key], counts[key])
		}
	}
	return slices.DeleteFunc(slices.Clone(log), func(line logLine) bool {
		most[line.withoutOld()]--
		return most[line.withoutOld()] >= 0
	})
}

// span returns the value before the first line, and the one after the last.
func (log reflog) span() (from, to string) {
	from, _ = log[0].values()
	_, to = log[len(log)-1].values()
	return from, to
}

// rechained gives each line the value of the one before as its old value, as git keeps a stash's log.
func (log reflog) rechained() (chained reflog) {
	previous := ""
	for _, line := range log {
		_, to := line.values()
		if previous == "" {
			previous = strings.Repeat("0", len(to))
		}
		chained = append(chained, logLine(previous+" "+line.withoutOld()))
		previous = to
	}
	return chained
}

func (log reflog) encode() []byte {
	content := []byte{}
	for _, line := range log {
		content = append(append(content, line...), '\n')
	}
	return content
}
