//go:build unix

package toolchain

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/towline-dev/towline/internal/lazy"
)

// Withheld is a setting of the owner's that the sandbox goes without.
type Withheld struct {
	// Notice tells the agent what is missing and what to ask for. It quotes nothing that may be a credential.
	Notice string
	// Credential means that it matters only once a server has refused the tool.
	Credential bool
	// Programs are those that it would have changed.
	Programs []string
}

// toolFamilies tell from the name of a variable or a file of settings which programs read it.
var toolFamilies = []struct {
	setting  func() *regexp.Regexp
	programs []string
}{
	{lazy.Regexp(`(?i)npm|node|yarn|bun|corepack|nvm|fnm|volta`), []string{"node", "npm", "npx", "pnpm", "yarn", "bun"}},
	{
		lazy.Regexp(`(?i)py|pip|uv|poetry|pdm|conda|ruff|virtual`),
		[]string{"python", "python3", "pytest", "pip", "pip3", "uv", "uvx", "poetry", "pdm", "conda", "ruff"},
	},
	{lazy.Regexp(`(?i)cargo|rust`), []string{"cargo", "rustc", "rustfmt"}},
	{lazy.Regexp(`^C?GO|\bgo\b`), []string{"go"}},
	{lazy.Regexp(`(?i)java|jdk|maven|gradle`), []string{"java", "javac", "mvn", "mvnw", "gradle", "gradlew"}},
	{lazy.Regexp(`(?i)ruby|gem|rbenv|rails`), []string{"ruby", "gem", "bundle", "rake", "rails"}},
	{lazy.Regexp(`^(CC|CXX|CPP|AR|LD|FC)|FLAGS|CMAKE|PKG_CONFIG`), []string{"cc", "gcc", "g++", "clang", "cmake"}},
}

// programsReading returns the programs of the first family that matches, or else of all, as for a
// version manager's file. Make may run any of them.
func programsReading(source string) []string {
	all := []string{"make"}
	// A file such as config.toml is known by its directory.
	name := filepath.Base(source)
	if matchesAny(name, "config", "config.*", "env", "rc") {
		name = filepath.Base(filepath.Dir(source))
	}
	for _, family := range toolFamilies {
		if family.setting().MatchString(name) {
			return append([]string{"make"}, family.programs...)
		}
		all = append(all, family.programs...)
	}
	return all
}

// A source is a variable's name, or the path of a file of settings.
func describe(source string) string {
	if filepath.IsAbs(source) {
		return fmt.Sprintf("settings from the owner's %q", source)
	}
	return fmt.Sprintf("the owner's variable %.80q", source)
}

// withhold records that the sandbox goes without all or part of a source. Why is a whole sentence.
func (s *survey) withhold(source, why string) {
	notice := fmt.Sprintf("The sandbox goes without %s, so the result may differ from theirs. %s", describe(source), why)
	s.addWithheld(source, notice, false)
}

func (s *survey) withholdCredential(source string) {
	notice := fmt.Sprintf("Credentials stay out of the sandbox, so it goes without %s. "+
		"If one is needed, ask the owner to give it with --secret or --env.", describe(source))
	s.addWithheld(source, notice, true)
}

func (s *survey) addWithheld(source, notice string, credential bool) {
	if !slices.ContainsFunc(s.result.Withheld, func(w Withheld) bool { return w.Notice == notice }) {
		s.result.Withheld = append(s.result.Withheld, Withheld{notice, credential, programsReading(source)})
	}
}
