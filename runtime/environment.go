package runtime

import (
	"maps"
	"slices"
	"strings"
)

// unattended keeps programs from waiting for a person.
var unattended = []string{
	"TERM=dumb", "PAGER=cat", "GIT_PAGER=cat", "MANPAGER=cat", "EDITOR=true", "VISUAL=true", "GIT_EDITOR=true",
	"GIT_TERMINAL_PROMPT=0", "DEBIAN_FRONTEND=noninteractive",
}

// environment holds the NAME=value entries for commands, and for terminals that a
// person may be using.
type environment struct{ command, terminal []string }

// with returns the entries for one command.
func (e environment) with(extra map[string]string, terminal bool) []string {
	base := e.command
	if terminal {
		base = e.terminal
	}
	if len(extra) == 0 {
		return base
	}
	var entries []string
	for name, value := range extra {
		entries = append(entries, name+"="+value)
	}
	return merge(base, entries)
}

// merge keeps the last entry for each name.
func merge(layers ...[]string) []string {
	byName := map[string]string{}
	for _, entry := range slices.Concat(layers...) {
		name, _, _ := strings.Cut(entry, "=")
		byName[name] = entry
	}
	return slices.Sorted(maps.Values(byName))
}

func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
