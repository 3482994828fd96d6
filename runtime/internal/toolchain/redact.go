//go:build unix

package toolchain

import (
	"bytes"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/towline-dev/towline/internal/lazy"
)

// A format writes a file of settings again with only those that keep passes, and with no comment,
// since people comment out their old tokens. It returns nil for a file that it cannot read.
type format func(text []byte, keep keeper) []byte

// A keeper decides about one setting, and returns its value for the sandbox.
type keeper func(key, value string) (string, bool)

func formatOf(name string) format {
	if filepath.Ext(name) == ".toml" {
		return redactTOML
	}
	return redactLines
}

var (
	// secretName matches what names a credential, or a proxy or certificate, which the sandbox has its own of.
	secretName = lazy.Regexp(`(?i)token|secret|pass(w|phrase|$|[^a-z])|pwd|auth($|[^o]|oriz)|credential|` +
		`key($|[^a-z]|file|store|ring|id)|cert|cafile|cainfo|(^|[^a-z])(ca|otp|pat|dsn)($|[^a-z])|` +
		`user(name)?$|login|email|header|cookie|session|signing|` +
		`https?[-_.]?proxy|(^|[-.]|no_?)proxy($|[^a-z])|proxy(host|port)`)
	// optionName finds the names of the options in a value, as in -Dpassword=x or --token x.
	optionName = lazy.Regexp(`[\w.-]+\s*[=:]|(^|\s)--?[\w.-]+`)
	userInfo   = lazy.Regexp(`://[^/\s]*@`)
	// urlWithSecret matches an address with a query, or with a token where conda's and others' go.
	urlWithSecret = lazy.Regexp(`://\S*(\?|/t/|@)|://[^/\s]*fury\.io|://dl\.cloudsmith\.io`)
	versionNumber = lazy.Regexp(`^v?\d{1,4}(\.\d{1,4}){1,2}$`)
	longWord      = lazy.Regexp(`[A-Za-z0-9]{20,}`)
)

// withoutSecrets returns a value without any name and password in its addresses, or false if the
// setting may be a credential.
func withoutSecrets(key, value string) (string, bool) {
	if versionNumber().MatchString(value) {
		return value, true // of a tool, whatever its name
	}
	value = userInfo().ReplaceAllString(value, "://")
	if secretName().MatchString(key) || urlWithSecret().MatchString(value) {
		return "", false
	}
	for _, name := range optionName().FindAllString(value, -1) {
		if secretName().MatchString(strings.Trim(name, " \t=:")) {
			return "", false
		}
	}
	for _, word := range longWord().FindAllString(key+" "+value, -1) {
		if strings.ContainsAny(word, "0123456789") && !strings.HasPrefix(value, "/") {
			return "", false
		}
	}
	return value, true
}

// lineSetting splits key=value, or key and value as Yarn and asdf write them.
var lineSetting = lazy.Regexp(`^(\s*[^=\s]+)(\s*=\s*|\s+|$)(.*)$`)

// trailingComment matches a comment that follows a value.
var trailingComment = lazy.Regexp(`\s+[#;].*`)

// redactLines is for INI files and their like. An indented line, or one after a backslash, shares
// the fate of the one that it continues.
func redactLines(text []byte, keep keeper) []byte {
	kept := []byte{}
	dropping, continued := false, false
	for line := range strings.Lines(string(text)) {
		line = trailingComment().ReplaceAllString(strings.TrimRight(line, " \t\r\n"), "")
		parts := lineSetting().FindStringSubmatch(line)
		if parts == nil || strings.ContainsAny(line[:1], "#;!") {
			continue
		}
		continues := continued || strings.ContainsAny(line[:1], " \t")
		continued = strings.HasSuffix(line, `\`)
		if continues && dropping {
			continue
		}
		key, separator, value := parts[1], parts[2], parts[3]
		if separator == "" || strings.Contains(key, "://") {
			key, separator, value = "", "", line
		}
		value, ok := keep(strings.TrimSpace(key), value)
		if !continues {
			dropping = !ok
		}
		if ok {
			kept = append(kept, key+separator+value+"\n"...)
		}
	}
	return kept
}

var gradleProperty = lazy.Regexp(`^(org\.gradle\.|kotlin\.|android\.|-)`)

// redactGradle keeps only the properties of Gradle and its usual plugins, since builds give their
// credentials any name.
func redactGradle(text []byte, keep keeper) []byte {
	return redactLines(text, func(key, value string) (string, bool) {
		// A line that starts with a dash continues the JVM's arguments.
		start := strings.TrimSpace(key + value)
		if !gradleProperty().MatchString(start) || strings.HasPrefix(start, "org.gradle.project.") {
			return keep("credential", "") // which drops it, and records that
		}
		return keep(key, value)
	})
}

func redactTOML(text []byte, keep keeper) []byte {
	return redactTree(text, keep, toml.Unmarshal, toml.Marshal)
}

func redactYAML(text []byte, keep keeper) []byte {
	return redactTree(text, keep, yaml.Unmarshal, yaml.Marshal)
}

func redactTree(text []byte, keep keeper, parse func([]byte, any) error, write func(any) ([]byte, error)) []byte {
	var whole, settings map[string]any
	if parse(text, &whole) != nil || parse(text, &settings) != nil {
		return nil
	}
	pruned, ok := prune("", settings, keep)
	if !ok {
		return []byte{}
	}
	if reflect.DeepEqual(whole, settings) && !bytes.Contains(text, []byte("#")) {
		return text
	}
	text, _ = write(pruned) // what was parsed can be written
	return text
}

// prune returns a setting without its credentials, or false if nothing is left of it.
func prune(key string, value any, keep keeper) (any, bool) {
	if text, isText := value.(string); isText {
		return keep(key, text)
	}
	if _, ok := keep(key, ""); !ok {
		return nil, false
	}
	switch value := value.(type) {
	case []any:
		// Half of a command line is of no use, so a list is kept whole or not at all.
		for i, item := range value {
			pruned, ok := prune(key, item, keep)
			if !ok {
				return nil, false
			}
			value[i] = pruned
		}
	case map[string]any:
		for name, item := range value {
			pruned, ok := prune(name, item, keep)
			// A table of variables may hold anything.
			if ok && (key != "env" || isToolVariable(name)) {
				value[name] = pruned
			} else {
				delete(value, name)
			}
		}
		return value, len(value) > 0
	case map[any]any:
		return nil, false
	}
	return value, true
}
