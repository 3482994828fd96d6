package safetext

import (
	"github.com/towline-dev/towline/internal/lazy"
)

// A pairing that was wrapped goes on after a line break, which may have been escaped,
// or after the space that a shell made of it.
const (
	blanks   = `(?:\s|\\[nrt])*`
	nextLine = blanks + `(?:\n|\\n)` + blanks + `[\w-]+`
	nextWord = `\s+[\w-]{24,}`
)

var pairingText = lazy.Regexp(`(?i)(towline\d{1,6})[_-][\w-]{8,}(?:` + nextLine + `|` + nextWord + `)*`)

// WithoutPairings cuts every pairing in text down to its prefix. A message that
// quotes what someone typed may quote a pairing that was given in the wrong place.
func WithoutPairings(text string) string {
	return pairingText().ReplaceAllString(text, "${1}_…")
}
