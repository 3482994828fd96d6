//go:build linux

package guest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Terms are what a session lets its agent do. They hold no variable's value.
type Terms struct {
	Preset string       `json:"preset"`
	Rules  []rules.Rule `json:"rules"`
	// Write, unless it is empty, names the only paths that may change.
	Write  []string `json:"write"`
	Review bool     `json:"review"`
	// Grants are the options that give commands more, such as "--allow-host example.com".
	Grants []string `json:"grants"`
	// Limits are by their option. One that is missing or zero is no limit.
	Limits map[string]float64 `json:"limits"`
	// Approvals are the kinds of request that wait for the owner.
	Approvals []string `json:"approvals"`
}

// Wish is what a guest would have had in a session of its own.
type Wish struct {
	Terms Terms `json:"terms"`
	// Firm names the options that the guest was given itself, of which preset, rule, write, commit and net
	// count. It is refused where the session is looser in those, and warned where it is looser in the rest.
	Firm []string `json:"firm"`
}

// judge returns a sentence for each way in which a session with the given terms may be looser than
// the wish, or an error if that is in something firm.
func (w *Wish) judge(session Terms) (warnings []string, err error) {
	if w == nil {
		return nil, nil
	}
	var refusals []string
	looser := func(how string, options ...string) {
		if slices.ContainsFunc(options, func(option string) bool { return slices.Contains(w.Firm, option) }) {
			refusals = append(refusals, how)
		}
		warnings = append(warnings, "the running session, which this command joined, "+how)
	}
	wished := w.Terms
	if !session.rulesWithin(wished) {
		looser(fmt.Sprintf("has %s, not %s", session.describeRules(), wished.describeRules()), "preset", "rule")
	}
	if !writeWithin(session.Write, wished.Write) {
		looser("lets more change than --write "+strings.Join(wished.Write, ", "), "write")
	}
	if wished.Review && !session.Review {
		looser("lands changes without review", "commit")
	}
	extra := missingFrom(wished.Grants, session.Grants)
	// A further host is no cause for refusal, since the owner may grant one at the agent's own request.
	if slices.Contains(extra, "--net host") {
		looser("also has "+strings.Join(extra, ", "), "net")
	} else if len(extra) > 0 {
		looser("also has " + strings.Join(extra, ", "))
	}
	if skipped := missingFrom(session.Approvals, wished.Approvals); len(skipped) > 0 {
		looser("does not ask for approval of " + strings.Join(skipped, ", "))
	}
	for option, limit := range wished.Limits {
		if actual := session.Limits[option]; limit > 0 && (actual == 0 || actual > limit) {
			looser("has a higher " + option + ", or none")
		}
	}
	if len(refusals) > 0 {
		return nil, fmt.Errorf("the folder's running session is looser than this command asks: it %s. "+
			"Give --name for a session of its own, or end that one with `towline stop`",
			strings.Join(refusals, "; it "))
	}
	return warnings, nil
}

// FilesWithin reports whether t is sure to allow no more on any path than other does.
func (t Terms) FilesWithin(other Terms) bool {
	return t.rulesWithin(other) && writeWithin(t.Write, other.Write)
}

func (t Terms) rulesWithin(other Terms) bool {
	return presetWithin(t.Preset, other.Preset) && rulesWithin(t.Rules, other.Rules)
}

func (t Terms) describeRules() string {
	text := "--preset " + cmp.Or(t.Preset, rules.DefaultPreset)
	for _, rule := range t.Rules {
		text += " --rule " + rule.String()
	}
	return text
}

// presetWithin knows only that every preset is within full-access. Each of the others shows something
// that another hides: read-only shows .env, and agent-safe shows *.pem.
func presetWithin(session, wished string) bool {
	return wished == "full-access" || cmp.Or(session, rules.DefaultPreset) == cmp.Or(wished, rules.DefaultPreset)
}

// rulesWithin reports whether the session's rules are sure to allow no more than the wished ones. The last
// match wins, so that holds if they are the wished ones in order, less any that allow all, plus any that hide.
func rulesWithin(session, wished []rules.Rule) bool {
	for len(session) > 0 || len(wished) > 0 {
		switch {
		case len(session) > 0 && len(wished) > 0 && session[0].String() == wished[0].String():
			session, wished = session[1:], wished[1:]
		case len(session) > 0 && session[0].Level == rules.None:
			session = session[1:]
		case len(wished) > 0 && wished[0].Level == rules.Write:
			wished = wished[1:]
		default:
			return false
		}
	}
	return true
}

func writeWithin(session, wished []string) bool {
	if len(wished) == 0 {
		return true
	}
	for _, path := range session {
		if !slices.ContainsFunc(wished, func(dir string) bool { return subpath.Within(path, dir) }) {
			return false
		}
	}
	return len(session) > 0
}

// missingFrom returns those of items that list lacks.
func missingFrom(list, items []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(list, item) })
}
