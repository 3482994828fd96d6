// Package settings is what the owner's commands, the console and the daemon say to each other about
// the options of a running session, and the record of those that the owner has set.
package settings

import (
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/state/config"
)

// When says how soon a change to an option takes effect.
type When string

// The times at which a change takes effect.
const (
	AtOnce    When = "at once"
	WhenQuiet When = "when nothing runs" // it needs a new sandbox
	AtStart   When = "at the next start"
)

// Option is one option of `up`, with the values in force.
type Option struct {
	Name  string `json:"name"`
	Usage string `json:"usage"`
	// Takes names the kind of value, such as "host". Choices lists the values, if they are few.
	Takes   string   `json:"takes,omitzero"`
	Choices []string `json:"choices,omitzero"`
	Repeats bool     `json:"repeats,omitzero"`
	When    When     `json:"when"`
	// Waiting means that the values have yet to take effect.
	Waiting bool    `json:"waiting,omitzero"`
	Values  []Value `json:"values"`
}

// Value is one value of an option. It never holds that of a secret or a variable.
type Value struct {
	Text   string `json:"value"`
	Source string `json:"source"`
	// Unset means that the owner has taken it out of force.
	Unset bool `json:"unset,omitzero"`
}

// Sources of a value, besides those of [config.Setting].
const (
	Default = "default"
	BySet   = "towline set"
)

// Entry is a value for the named option.
type Entry struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// EntryOf returns a setting without its source.
func EntryOf(s config.Setting) Entry { return Entry{s.Name, s.Value} }

// String leaves out a variable's value.
func (e Entry) String() string { return strings.TrimSpace(e.Name + " " + e.Shown()) }

// Shown is the value as the owner's screen may have it.
func (e Entry) Shown() string {
	if name, _, assigns := strings.Cut(e.Value, "="); assigns && e.Name == "env" {
		return name + "=…"
	}
	return e.Value
}

// logged also leaves out the owner's command, which may hold a token.
func (e Entry) logged() Entry {
	if e.Name == "notify" && e.Value != "auto" && e.Value != "off" {
		return Entry{e.Name, "(a command)"}
	}
	return Entry{e.Name, e.Shown()}
}

// Subject is what a value of a repeating option is about: a rule's pattern, or the name of a
// variable or a secret. A new value replaces an older one with the same subject.
func (e Entry) Subject() string {
	switch e.Name {
	case "rule":
		if _, pattern, found := strings.Cut(e.Value, ":"); found {
			return strings.TrimSpace(pattern)
		}
	case "env":
		name, _, _ := strings.Cut(e.Value, "=")
		return name
	case "secret":
		name, _, _ := strings.Cut(e.Value, "@")
		return name
	case "allow-host", "approve":
		return strings.ToLower(strings.TrimSpace(e.Value))
	}
	return e.Value
}

// Names reports whether e, given to unset, means other: in full, by its subject, or by its option alone.
func (e Entry) Names(other Entry) bool {
	bySubject := e.Name != "rule" || e.Value == e.Subject()
	sameValue := e.Value == other.Value || bySubject && e.Subject() == other.Subject()
	return e.Name == other.Name && (e.Value == "" || sameValue)
}

// Change is what the owner asks for. It is made whole or not at all.
type Change struct {
	Set []Entry `json:"set,omitzero"`
	// Unset takes values out of force. An entry with no value stands for its option.
	Unset []Entry `json:"unset,omitzero"`
	// unsetIfSet is the same, for values that need not be there.
	unsetIfSet []Entry
	// Reload reads the config file again.
	Reload bool `json:"reload,omitzero"`
	// Now replaces the sandbox, if that is needed, even though it ends what runs there.
	Now bool `json:"now,omitzero"`
	// Variables gives values to the secrets and variables in Set. They are kept in memory only.
	Variables map[string]string `json:"variables,omitzero"`
}

// WithoutUnset drops the grants that a change unsets, each of which the owner knows as an entry.
// It returns the change for the record, in which those need not be found again.
func WithoutUnset[G any](grants []G, entry func(G) Entry, change Change) ([]G, Change) {
	grants, unset := slices.Clone(grants), change.Unset
	change.Unset = nil
	for _, e := range unset {
		had := len(grants)
		grants = slices.DeleteFunc(grants, func(g G) bool { return e.Names(entry(g)) })
		if len(grants) < had {
			change.unsetIfSet = append(change.unsetIfSet, e)
		} else {
			change.Unset = append(change.Unset, e)
		}
	}
	return grants, change
}

// Outcome is what a Change did.
type Outcome struct {
	// Added and Removed are the values that came into force, and went out of it.
	Added   []Entry `json:"added"`
	Removed []Entry `json:"removed"`
	// Notes are sentences for the owner.
	Notes []string `json:"notes"`
}

// Compare returns the outcome of going from one list of settings to another.
func Compare(before, after config.Settings) Outcome {
	return Outcome{Added: missingFrom(before, after), Removed: missingFrom(after, before), Notes: []string{}}
}

func missingFrom(some, all config.Settings) []Entry {
	had := map[Entry]bool{}
	for _, s := range some {
		had[EntryOf(s)] = true
	}
	missing := []Entry{}
	for _, s := range all {
		if e := EntryOf(s); !had[e] {
			had[e] = true
			missing = append(missing, e.logged())
		}
	}
	return missing
}

// Lines describes each value that came or went.
func (o Outcome) Lines() (lines []string) {
	for _, e := range o.Removed {
		lines = append(lines, "unset "+e.String())
	}
	for _, e := range o.Added {
		lines = append(lines, "set "+e.String())
	}
	return lines
}

// Options returns the names of the options that changed, sorted.
func (o Outcome) Options() (names []string) {
	for _, e := range slices.Concat(o.Added, o.Removed) {
		names = append(names, e.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
