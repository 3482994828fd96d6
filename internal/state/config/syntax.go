package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxKeys bounds a file's keys, apart from those of its rules. It is many times the
// number of settings. The decoder compares each key with all before it.
const maxKeys = 1000

// checkSyntax has the decoder, which knows all of TOML's rules, read the text.
func checkSyntax(name, text string) error {
	var document map[string]any
	if err := toml.Unmarshal([]byte(text), &document); err != nil {
		return syntaxError(name, text, err)
	}
	version, _ := document["version"].(int64)
	if version > fileVersion {
		return fmt.Errorf("%s has version %d, and this Towline reads version %d; upgrade Towline", name, version,
			fileVersion)
	}
	return nil
}

// countKeys counts the keys that come before any syntax error.
func countKeys(text string) (count int) {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		count += keysIn(parser.Expression())
	}
	return count
}

func keysIn(node *unstable.Node) (count int) {
	previousWasKey := false
	for children := node.Children(); children.Next(); {
		child := children.Node()
		if child.Kind != unstable.Key {
			count += keysIn(child)
			continue
		}
		switch strings.ToLower(string(child.Data)) {
		case "rule", "rules", "level", "pattern":
			if previousWasKey { // a part of a dotted key
				count++
			}
		default:
			count++
		}
		previousWasKey = true
	}
	return count
}

func syntaxError(name, text string, err error) error {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	decodeErr, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %s", name, message)
	}
	number, _ := decodeErr.Position()
	lines := strings.Split(text, "\n")
	line := strings.TrimSpace(lines[min(max(number, 1), len(lines))-1])
	return fmt.Errorf("%s:%d: %s; %s", name, number, message, likelyFix(message, line))
}

func likelyFix(message, line string) string {
	key, value, assigns := strings.Cut(line, "=")
	value = strings.TrimSpace(value)
	switch {
	case strings.Contains(message, "already"):
		return "give each key once, with an array for several values"
	case strings.ContainsAny(line, "“”‘’"):
		return `use straight quotes (")`
	case strings.ContainsRune(line, '\u00a0'):
		return "replace the no-break space with a plain one"
	case strings.Contains(line, `\`):
		return "put text that has a backslash in single quotes"
	case !assigns && strings.Contains(line, ": "):
		return "write key = value"
	case strings.HasPrefix(line, `"`):
		return "put a comma between the values of an array"
	case strings.EqualFold(value, "true") || strings.EqualFold(value, "false"):
		return "write " + strings.ToLower(value)
	case value != "" && !strings.ContainsAny(value, `"'[{`):
		// The value is left out, since it could be a secret.
		return fmt.Sprintf(`text needs quotes: %.64s = "…"`, strings.TrimSpace(key))
	}
	return "check the quotes, commas and brackets up to here"
}
