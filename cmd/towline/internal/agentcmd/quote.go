package agentcmd

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
)

// script returns the shell script that runs exactly args. It quotes no more
// than it must, since the owner reads it.
func script(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = quote(arg)
	}
	// Unquoted, such a first word would set a variable or name a job.
	if words[0] == args[0] && strings.ContainsAny(args[0], "=%") {
		words[0] = "'" + args[0] + "'"
	}
	return strings.Join(words, " ")
}

// quote makes text one word. A script travels as UTF-8, so printf spells any other byte.
func quote(text string) string {
	var word strings.Builder
	start := 0
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			fmt.Fprintf(&word, `%s"$(printf '\%o')"`, shellescape.Quote(text[start:i]), text[i])
			start = i + 1
		}
	}
	return word.String() + shellescape.Quote(text[start:])
}
