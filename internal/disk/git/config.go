package git

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// A file past one of these limits counts as unreadable from there on.
const (
	maxSettings   = 100_000
	maxSection    = 256
	maxSubsection = 4096
)

// setting is one assignment in a git config file.
type setting struct {
	section, subsection, key string // section and key are in lower case
	value                    string
}

// name returns "core.bare", or "branch.*.merge" where there is a subsection.
func (s setting) name() string {
	if s.subsection != "" {
		return s.section + ".*." + s.key
	}
	return s.section + "." + s.key
}

// fullName is name with the subsection written out.
func (s setting) fullName() string { return strings.Replace(s.name(), "*", s.subsection, 1) }

// boolean returns the value as git reads a switch, if it is one.
func (s setting) boolean() (on, ok bool) {
	switch strings.ToLower(s.value) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0", "":
		return false, true
	}
	return false, false
}

func (s setting) isInclude() bool {
	return s.name() == "include.path" || s.name() == "includeif.*.path"
}

// lastValue returns the value that git would use for a name.
func lastValue(settings []setting, name string) (value string) {
	for _, s := range settings {
		if s.name() == name {
			value = s.value
		}
	}
	return value
}

// parseConfig reads a config file by git's grammar. Where it meets anything
// else, it returns the settings so far and false.
func parseConfig(content []byte) (settings []setting, ok bool) {
	text := strings.ReplaceAll(string(bytes.TrimPrefix(content, byteOrderMark)), "\r\n", "\n")
	var current setting
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		if text == "" {
			return settings, bytes.IndexByte(content, 0) < 0
		}
		switch text[0] {
		case '#', ';':
			_, text, _ = strings.Cut(text, "\n")
		case '[':
			current, text, ok = parseHeader(text[1:])
			if !ok || len(current.section) > maxSection || len(current.subsection) > maxSubsection {
				return settings, false
			}
		default:
			current.key, text = cutWord(text, "-")
			current.value, text = "true", strings.TrimLeft(text, " \t")
			ok = text == "" || text[0] == '\n'
			if !ok && text[0] == '=' {
				current.value, text, ok = parseValue(text[1:])
			}
			if !ok || current.key == "" || len(settings) == maxSettings {
				return settings, false
			}
			settings = append(settings, current)
		}
	}
}

// cutWord takes the letters, digits and extra characters that text starts with.
func cutWord(text, extra string) (word, rest string) {
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+extra)
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func parseHeader(text string) (s setting, rest string, ok bool) {
	s.section, text = cutWord(text, "-.")
	if rest, ok := strings.CutPrefix(text, "]"); ok {
		s.section, s.subsection, _ = strings.Cut(s.section, ".")
		return s, rest, s.section != ""
	}
	text, ok = strings.CutPrefix(strings.TrimLeft(text, " \t"), `"`)
	if !ok {
		return s, "", false
	}
	var subsection []byte
	for i := 0; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == '"' {
			s.subsection = string(subsection)
			rest, ok = strings.CutPrefix(text[i+1:], "]")
			return s, rest, ok
		}
		if text[i] == '\\' && i+1 < len(text) && text[i+1] != '\n' {
			i++
		}
		subsection = append(subsection, text[i])
	}
	return s, "", false
}

func parseValue(text string) (value, rest string, ok bool) {
	var out []byte
	quoted, kept := false, 0 // kept is the length without spaces at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		case i+1 < len(text):
			i++
			if escape := strings.IndexByte(`ntb\"`, text[i]); escape >= 0 {
				out = append(out, "\n\t\b\\\""[escape])
			} else if text[i] != '\n' {
				return "", "", false
			}
		}
		kept = len(out)
	}
	return string(out[:kept]), "", !quoted
}

var valueEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\x00", "")

func quoteValue(value string) string { return `"` + valueEscaper.Replace(value) + `"` }

var subsectionEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "?")

// formatConfig writes settings as a config file. It quotes a value only where it must, since some
// tools that look for core.excludesFile know no quotes.
func formatConfig(settings []setting) (out []byte) {
	for i, s := range settings {
		switch {
		case i > 0 && s.section == settings[i-1].section && s.subsection == settings[i-1].subsection:
		case s.subsection == "":
			out = fmt.Appendf(out, "[%s]\n", s.section)
		default:
			out = fmt.Appendf(out, "[%s \"%s\"]\n", s.section, subsectionEscaper.Replace(s.subsection))
		}
		value := s.value
		if strings.ContainsAny(value, " \t\r\n\v\f\"\\#;") {
			value = quoteValue(value)
		}
		out = fmt.Appendf(out, "\t%s = %s\n", s.key, value)
	}
	return out
}

// UpdateConfig returns a config file in which the settings of next replace those of last. What others
// have added to the file, as with git config --global, comes after them and so still counts.
func UpdateConfig(file, last, next []byte) []byte {
	added, _ := parseConfig(file)
	given, _ := parseConfig(slices.Concat(last, next))
	added = slices.DeleteFunc(added, func(s setting) bool { return s.section == "" || slices.Contains(given, s) })
	return slices.Concat(next, formatConfig(added))
}
