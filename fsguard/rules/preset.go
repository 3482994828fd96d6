package rules

import (
	"slices"
	"strings"
)

// DefaultPreset is the preset that an empty name stands for.
const DefaultPreset = "develop"

type preset struct {
	name  string
	holds bool
	// hidesCopies extends the preset's hiding to the copies of what it hides.
	// Its hiding patterns must then be single names.
	hidesCopies bool
	steps       []step
}

// step is a run of rules with one level.
type step struct {
	level    Level
	patterns string
	// exception marks rules that only take back part of the hiding before them.
	// They do not reach into a hidden directory, which they would give away.
	exception bool
	// filesOnly marks rules that match no directory, which no pattern can say.
	filesOnly bool
}

var presets = []preset{
	{name: DefaultPreset, holds: true, hidesCopies: true, steps: []step{
		{level: Write, patterns: "**"},
		{level: None, patterns: "*.env", filesOnly: true},
		{level: Write, patterns: "{,*[._-]}{example,sample,template}.env", exception: true, filesOnly: true},
		{level: None, patterns: ".env*"},
		{level: Write, patterns: ".env.example .env.sample .env.template", exception: true},
		{level: None, patterns: `secrets/ *.key *.pem *.p12 *.pfx *.jks *.ppk
			id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk .ssh/ .gnupg/ .aws/
			.netrc .pgpass .pypirc .git-credentials`},
		{level: Write, patterns: "node_modules/ site-packages/", exception: true},
		// Were a branch named secrets/x hidden, git gc would drop its commits.
		{level: Write, patterns: "**/.git/refs/ **/.git/logs/", exception: true},
	}},
	{name: "agent-safe", holds: true, steps: []step{
		{level: Read, patterns: "**/*"},
		{level: Write, patterns: "/output/**"},
		{level: None, patterns: "**/.env* **/secrets/** **/*.key"},
	}},
	{name: "read-only", holds: true, steps: []step{{level: Read, patterns: "**"}}},
	{name: "full-access", steps: []step{{level: Write, patterns: "**"}}},
}

// Presets returns the names of the presets, the default first.
func Presets() []string {
	var names []string
	for _, p := range presets {
		names = append(names, p.name)
	}
	return names
}

func findPreset(text string) (*preset, error) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "-")
	i := slices.IndexFunc(presets, func(p preset) bool { return p.name == name || name == "" })
	if i < 0 {
		return nil, unknownWord("preset", text, name, Presets())
	}
	return &presets[i], nil
}
