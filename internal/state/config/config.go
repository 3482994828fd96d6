// Package config fills a command's flags from a TOML file and from TOWLINE_*
// variables. The flags are the only list of settings, so the three cannot drift
// apart: a key is a long option's name, and a variable is that name in capitals.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/text/suggest"
)

// The flags that mean something to this package, where a command has them.
const (
	configFlag = "config"
	presetFlag = "preset"
	ruleFlag   = "rule"
	writeFlag  = "write"
)

// Setting is one value for a flag.
type Setting struct {
	Name, Value string
	// Source is "towline.toml:7", "TOWLINE_NAME" or "--name".
	Source string
	// Guessed means that Value has letters outside ASCII, from a file whose encoding could only be assumed.
	Guessed bool
}

// Typed reports whether the setting came from the command line.
func (s Setting) Typed() bool { return s.Source == "--"+s.Name }

// FromFile reports whether a setting that [Apply] returned came from the config file.
func (s Setting) FromFile() bool { return !s.Typed() && s.Source != Variable(s.Name) }

// Settings are the values that were given, the weakest first.
type Settings []Setting

// Source returns where a flag's last value came from, or "" for its default.
func (s Settings) Source(name string) string {
	for _, setting := range slices.Backward(s) {
		if setting.Name == name {
			return setting.Source
		}
	}
	return ""
}

// Rules returns the values of the flag "rule" in order, each with its source.
func (s Settings) Rules() ([]rules.Rule, error) {
	var all []rules.Rule
	for _, setting := range s {
		if setting.Name == ruleFlag {
			rule, err := rules.Parse(setting.Value, setting.Source)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", setting.Source, err)
			}
			all = append(all, rule)
		}
	}
	return all, nil
}

// Variable returns the name of the environment variable for a flag.
func Variable(flag string) string {
	return "TOWLINE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Apply completes flags that have been parsed. The command line beats the
// environment, which beats the file, which beats the default. The values of a
// repeating option, a [pflag.SliceValue], add up: the file's come first.
//
// The file is the one that the flag "config" or its variable names, if there is
// such a flag. Its default need not exist. An empty variable counts as unset.
func Apply(flags *pflag.FlagSet, lookupEnv func(string) (string, bool)) (Settings, error) {
	fromFlags, fromEnv := readFlags(flags), readVariables(flags, lookupEnv)
	fromFile, err := readFile(flags, lookupEnv)
	if err != nil {
		return nil, err
	}
	typed := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { typed[flag.Name] = flag.Changed })

	// A list is emptied before its first value, and what was typed is put back last.
	emptied := map[string]bool{}
	for _, s := range slices.Concat(fromFile, fromEnv) {
		flag := flags.Lookup(s.Name)
		list, repeats := flag.Value.(pflag.SliceValue)
		if !repeats && typed[s.Name] {
			continue
		}
		if repeats && !emptied[s.Name] {
			emptied[s.Name] = true
			if err := list.Replace(nil); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Source, err)
			}
		}
		if err := Set(flag, s.Value); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		}
	}
	for _, s := range fromFlags {
		if emptied[s.Name] {
			if err := flags.Lookup(s.Name).Value.(pflag.SliceValue).Append(s.Value); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Source, err)
			}
		}
	}
	return slices.Concat(fromFile, fromEnv, fromFlags), nil
}

func readFlags(flags *pflag.FlagSet) (settings Settings) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			settings = append(settings, Setting{Name: flag.Name, Value: value, Source: "--" + flag.Name})
		}
	})
	return settings
}

func readVariables(flags *pflag.FlagSet, lookupEnv func(string) (string, bool)) (settings Settings) {
	flags.VisitAll(func(flag *pflag.Flag) {
		text, _ := lookupEnv(Variable(flag.Name))
		if text == "" || isAction(flag) {
			return
		}
		for _, value := range splitVariable(flag, text) {
			settings = append(settings, Setting{Name: flag.Name, Value: value, Source: Variable(flag.Name)})
		}
	})
	return settings
}

func readFile(flags *pflag.FlagSet, lookupEnv func(string) (string, bool)) (Settings, error) {
	flag := flags.Lookup(configFlag)
	if flag == nil {
		return nil, nil
	}
	name, named := flag.Value.String(), flag.Changed
	if value, _ := lookupEnv(Variable(configFlag)); value != "" && !named {
		name, named = value, true
	}
	if name == "" {
		return nil, nil
	}
	settings, err := Load(name, flags)
	if !named && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return settings, err
}

// isAction tells the flags that do something in place of the command.
func isAction(flag *pflag.Flag) bool { return flag.Name == "help" || flag.Name == "version" }

// splitVariable divides a repeating option's values at line breaks or, unless
// they are assignments, at the commas outside braces.
func splitVariable(flag *pflag.Flag, text string) (values []string) {
	if _, repeats := flag.Value.(pflag.SliceValue); !repeats {
		return []string{text}
	}
	atCommas, depth := !strings.ContainsAny(text, "\n="), 0
	for _, value := range strings.FieldsFunc(text, func(r rune) bool {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
		}
		return r == '\n' || r == ',' && atCommas && depth == 0
	}) {
		value = strings.TrimSpace(value)
		if value != "" {
			values = append(values, value)
		}
	}
	return values
}

// Set gives a flag a value, and explains a bad one in plain words.
func Set(flag *pflag.Flag, value string) error {
	kind := flag.Value.Type()
	if kind == "bool" {
		switch strings.ToLower(value) {
		case "yes", "on":
			value = "true"
		case "no", "off":
			value = "false"
		}
	}
	err := flag.Value.Set(value)
	if err == nil {
		flag.Changed = true
		return nil
	}
	if wanted := describeType(kind); wanted != "" {
		return fmt.Errorf("%s takes %s, not %.64q", flag.Name, wanted, value)
	}
	return fmt.Errorf("%s: %w", flag.Name, err)
}

// describeType names pflag's own types, whose errors speak of strconv.
func describeType(kind string) string {
	switch strings.TrimRight(strings.TrimSuffix(kind, "Slice"), "0123456789") {
	case "bool":
		return "true or false"
	case "int", "uint":
		return "a whole number"
	case "float":
		return "a number"
	case "duration":
		return `a length of time such as "90s" or "5m"`
	}
	return ""
}

// Choice returns a flag value that takes one of a few words, in any letter case.
// A wrong one is then refused with its source and the likely fix.
func Choice(value *string, words ...string) pflag.Value { return &choice{value, words} }

type choice struct {
	value *string
	words []string
}

func (c *choice) String() string { return *c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(text string) error {
	if word := strings.ToLower(strings.TrimSpace(text)); slices.Contains(c.words, word) {
		*c.value = word
		return nil
	}
	return fmt.Errorf("%.64q is not one of %s%s", text, strings.Join(c.words, ", "), didYouMean(text, c.words))
}

func didYouMean(word string, choices []string) string {
	if nearest := suggest.Nearest(word, choices); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
