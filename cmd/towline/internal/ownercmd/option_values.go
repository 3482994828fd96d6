//go:build linux

package ownercmd

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/internal/text/suggest"
)

// whenKey is the annotation of a flag that `set` can change.
const whenKey = "when"

// settable has `set`, `status` and the console offer the flags that add defines.
func settable(flags *pflag.FlagSet, when settings.When, add func(*pflag.FlagSet)) {
	group := pflag.NewFlagSet("", pflag.ContinueOnError)
	group.SortFlags = false
	add(group)
	group.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{whenKey: {string(when)}}
		flags.AddFlag(flag)
	})
}

// when returns how soon a change to a flag takes effect, or "" if only `up` takes it.
func when(flag *pflag.Flag) settings.When {
	if flag == nil || flag.Annotations[whenKey] == nil {
		return ""
	}
	return settings.When(flag.Annotations[whenKey][0])
}

func repeats(flag *pflag.Flag) bool {
	if flag == nil {
		return false
	}
	_, isList := flag.Value.(pflag.SliceValue)
	return isList
}

// upFlags returns the flags of `up`, which fill in o.
func upFlags(o *upOptions) *pflag.FlagSet {
	flags := pflag.NewFlagSet("up", pflag.ContinueOnError)
	o.addFlags(flags)
	return flags
}

func describeOption(flag *pflag.Flag) settings.Option {
	option := settings.Option{Name: flag.Name, When: when(flag), Repeats: repeats(flag)}
	option.Takes, option.Usage = pflag.UnquoteUsage(flag)
	option.Usage = strings.TrimSuffix(option.Usage, " (repeats)")
	// A config.Choice gives its words as its type.
	if words := strings.Split(flag.Value.Type(), "|"); len(words) > 1 {
		option.Choices = words
	} else if flag.Value.Type() == "bool" {
		option.Choices = []string{"true", "false"}
	}
	return option
}

// settableFlag returns a new flag of that name, or says why `set` has none.
func settableFlag(name string) (*pflag.Flag, error) {
	flags := upFlags(new(upOptions))
	flag := flags.Lookup(name)
	if when(flag) != "" {
		return flag, nil
	}
	if flag != nil {
		return nil, fmt.Errorf("--%s cannot be set or unset; give it to `towline up`, or in the config file", name)
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest := suggest.Nearest(name, names); nearest != "" {
		return nil, fmt.Errorf("there is no option %.64q; did you mean --%s?", name, nearest)
	}
	// It is not quoted, since it may be a secret's value in the wrong place.
	return nil, fmt.Errorf("an argument is not an option; `towline set --help` lists them")
}

// spellings returns what a flag makes of a value: one form for equal values, and a list's items apart.
func spellings(flag *pflag.Flag, value string) ([]string, error) {
	list, isList := flag.Value.(pflag.SliceValue)
	if isList {
		if err := list.Replace(nil); err != nil {
			return nil, err
		}
	}
	if err := config.Set(flag, value); err != nil {
		return nil, err
	}
	if isList {
		return list.GetSlice(), nil
	}
	return []string{flag.Value.String()}, nil
}

func canonicalSettings(given config.Settings) (all config.Settings, err error) {
	flags := upFlags(new(upOptions))
	for _, s := range given {
		values := []string{s.Value}
		if flag := flags.Lookup(s.Name); when(flag) != "" {
			values, err = spellings(flag, s.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		}
		for _, s.Value = range values {
			all = append(all, s)
		}
	}
	return all, nil
}

// canonicalEntries checks the values to set. Relative paths start from dir.
func canonicalEntries(given []settings.Entry, dir string) (all []settings.Entry, err error) {
	for _, e := range given {
		flag, err := settableFlag(e.Name)
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(e.Value) == "" {
			return nil, fmt.Errorf("--%s needs a value; `towline unset` takes one away", e.Name)
		}
		values, err := spellings(flag, absolute(e.Name, e.Value, dir))
		if err != nil {
			return nil, err
		}
		for _, e.Value = range values {
			all = append(all, e)
		}
	}
	return all, nil
}

// unsetEntries is canonicalEntries for the values to unset, which may be partial or missing.
func unsetEntries(given []settings.Entry) (all []settings.Entry, err error) {
	for _, e := range given {
		flag, err := settableFlag(e.Name)
		if err != nil {
			return nil, err
		}
		values, err := spellings(flag, e.Value)
		if err != nil || e.Value == "" {
			values = []string{e.Value}
		}
		for _, e.Value = range values {
			all = append(all, e)
		}
	}
	return all, nil
}

// absolute returns an option's value so that it means the same in any directory as it does in dir.
func absolute(option, value, dir string) string {
	isPath := slices.Contains([]string{"config", "ca-file", "refresh-token-file", "mount", "secrets-file"}, option)
	if !isPath || value == "" || strings.ContainsAny(value[:1], "/~") {
		return value
	}
	source, rest, hasRest := strings.Cut(value, ":")
	if hasRest {
		return filepath.Join(dir, source) + ":" + rest
	}
	return filepath.Join(dir, source)
}
