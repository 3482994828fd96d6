package git

import (
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

var (
	secretKey = lazy.Regexp(`token|secret|pass(w|ph|$)|pwd|key$|auth($|[^o]|oriz)|` +
		`credential|cookie|bearer|header$|session|webhook|(^|-)pat$`)

	// secretText matches the ways in which commands and addresses carry a credential.
	secretText = lazy.Regexp(`(?i)` + strings.Join([]string{
		`://[^/\s@:]*:[^/\s@$][^\s@]*@`,
		`https?://[^/\s@$]+@`,
		`(token|secret|passw(or)?d|[_-]pass|pwd|(api|access|private|[?&_-])key|auth|cookie|sig)\w*["']?` +
			`\s*[=:]\s*["']?[\w+/.~-]{4,}`,
		`\b(bearer|authorization:\s*\w+)\s+[\w+/.~-]{4,}`,
		`--[\w-]*(token|secret|pass|password|key)\s+["']?\w`,
		`(\s-u|--user)[\s=]*["']?[\w.@-]+:[^\s$]`,
		`sshpass\s+-p`,
		`\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|npm_)[\w-]{16,}`,
	}, "|"))

	longRun      = lazy.Regexp(`[A-Za-z0-9+]{20,}`)
	digitsInWord = lazy.Regexp(`[0-9][A-Za-z]`)
	objectName   = lazy.Regexp(`\b[0-9a-f]{40}\b`)

	word      = lazy.Regexp(`[\pL\pN]+`)
	plainWord = lazy.Regexp(`^(\p{Lu}?\p{Ll}{1,16}(\p{Lu}\p{Ll}{2,12}){0,2}|\pL|v?\pN{1,5}|[0-9a-f]{6})$`)
)

// holdsSecret reports text that seems to have a password or token in it.
func holdsSecret(text string) bool {
	return secretText().MatchString(text) || slices.ContainsFunc(longRun().FindAllString(text, -1), looksRandom)
}

func looksRandom(run string) bool { return len(digitsInWord().FindAllString(run, 3)) == 3 }

// scriptHoldsSecret is holdsSecret for a hook, which may name git's objects, such as the empty tree.
func scriptHoldsSecret(script []byte) bool {
	return holdsSecret(string(objectName().ReplaceAll(script, nil)))
}

// isPlain reports text made of ordinary words and small numbers.
func isPlain(text string) bool {
	unusual := func(word string) bool { return !plainWord().MatchString(word) }
	return !slices.ContainsFunc(word().FindAllString(text, -1), unusual)
}

// isSecret reports whether a setting seems to hold a credential. Nothing is known of a key that is
// not git's own, so it passes only if it is plain.
func (s setting) isSecret(isGits func(setting) bool) bool {
	// In these sections the owner makes up the keys, so their names say nothing.
	freeKeys := slices.Contains([]string{"alias", "pretty", "pager", "color"}, s.section)
	_, isBool := s.boolean()
	switch {
	case s.section == "credential" || holdsSecret(s.subsection):
		return true
	case isBool || s.name() == "user.name" || s.name() == "user.email":
	case holdsSecret(s.value), !freeKeys && secretKey().MatchString(s.key):
		return true
	}
	speaksOfSecrets := secretKey().MatchString(strings.ToLower(s.section + " " + s.subsection + " " + s.value))
	if isPlain(s.subsection+" "+s.value) && !speaksOfSecrets {
		return false
	}
	return !isGits(s)
}
