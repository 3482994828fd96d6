//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/state/secrets"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/runtime"
)

const recordFile = "settings.json"

// liveOptions keeps a session's options while they change. It implements [controls.Options].
type liveOptions struct {
	session session.Session
	// started are the options as the command line, the variables and the config file gave them.
	started *upOptions
	// flags describe the options. Their values are not used.
	flags *pflag.FlagSet
	// adjust, if set, has the last word on each Config.
	adjust func(*daemon.Config, config.Settings) error
	// environment finds the owner's variables.
	environment func(string) (string, bool)
	// first is the state at the start, and yielded means that its record lost to typed options.
	first   *optionState
	yielded bool

	mu  sync.Mutex // guards now
	now *optionState
}

var _ controls.Options[daemon.Config] = (*liveOptions)(nil)

// optionState is the options at one time. It does not change once it is built.
type optionState struct {
	base   config.Settings
	record settings.Record
	// variables hold the values that the owner gave with `set`.
	variables map[string]string
	// file is kept from state to state, so that one that has gone or is half edited stops no other change.
	file secrets.File

	inForce config.Settings
	// valueless are the secrets and variables that were set, and are left out for want of a value.
	valueless config.Settings
	options   *upOptions
	config    daemon.Config
	warnings  []string
}

// openOptions lays what the owner has set over the options of a start.
func openOptions(s session.Session, o *upOptions, given config.Settings) (*liveOptions, error) {
	l := &liveOptions{session: s, started: o, flags: upFlags(new(upOptions)), environment: os.LookupEnv}
	base, err := canonicalSettings(given)
	if err != nil {
		return nil, err
	}
	record, err := settings.Load(s.Path(recordFile))
	l.now = &optionState{base: base, record: record}
	return l, err
}

// start returns the Config to start with, and what the owner should know of it.
func (l *liveOptions) start() (_ daemon.Config, warnings []string, err error) {
	typed := slices.DeleteFunc(slices.Clone(l.now.base), func(s config.Setting) bool { return !s.Typed() })
	record, lost := l.now.record.Yielding(typed, l.repeats)
	for _, e := range lost.Set {
		warnings = append(warnings, fmt.Sprintf("the command line overrides `towline set --%s`", e))
	}
	for _, e := range lost.Unset {
		warnings = append(warnings, fmt.Sprintf("the command line overrides `towline unset --%s`", e))
	}
	l.yielded = len(warnings) > 0
	l.first = &optionState{base: l.now.base, record: record}
	if err := l.build(l.first, nil); err != nil {
		if strings.Contains(err.Error(), settings.BySet) {
			err = fmt.Errorf("%w; `towline unset` takes that back", err)
		}
		return daemon.Config{}, nil, err
	}
	l.now = l.first
	warnings = append(warnings, l.first.warnings...)
	last, err := l.session.Policy()
	if errors.Is(err, fs.ErrNotExist) {
		return l.first.config, warnings, nil
	}
	return l.first.config, append(warnings, forgotten(last, l.first.config, l.first.inForce)...), err
}

// forgetOverridden drops from the record what the command line overrode. It needs the session's lock.
func (l *liveOptions) forgetOverridden() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.yielded {
		return nil
	}
	return l.now.record.Save(l.session.Path(recordFile))
}

func (l *liveOptions) current() *optionState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.now
}

func (l *liveOptions) repeats(option string) bool { return repeats(l.flags.Lookup(option)) }

// build completes a state from its base and record. Needed are the entries that must have a value.
func (l *liveOptions) build(state *optionState, needed []settings.Entry) (err error) {
	lookup := func(name string) (string, bool) {
		if value, given := state.variables[name]; given {
			return value, true
		}
		return l.environment(name)
	}
	all := state.record.Over(state.base, l.repeats)
	o, err := l.started.with(all)
	if err != nil {
		return err
	}
	if state.file.Path != o.secretsFile {
		state.file, err = secrets.Read(o.secretsFile)
		if err != nil {
			return err
		}
	}
	for _, s := range all {
		if s.Guessed {
			state.warnings = append(state.warnings, fmt.Sprintf("%s: the file is not UTF-8, so this was read as "+
				"Latin-1: %s. If that is not what you wrote, save the file as UTF-8", s.Source, settings.EntryOf(s)))
		}
		// No value is stored, so a secret that was set can lack one at a later start, which must not fail for that.
		remembered := s.Source == settings.BySet && !slices.Contains(needed, settings.EntryOf(s))
		if remembered && lacksValue(s, state.file, lookup) {
			state.valueless = append(state.valueless, s)
			state.warnings = append(state.warnings, fmt.Sprintf("--%s %s is left out, since it has no value; "+
				"export it and set it again, or put it in a --secrets-file", s.Name, s.Value))
		} else {
			state.inForce = append(state.inForce, s)
		}
	}
	state.options, err = l.started.with(state.inForce)
	if err != nil {
		return err
	}
	c, warnings, err := state.options.daemonConfig(l.session, state.inForce, state.file, lookup)
	controls.SetOptions(&c, l)
	if err == nil && l.adjust != nil {
		err = l.adjust(&c, state.inForce)
	}
	state.config, state.warnings = c, append(state.warnings, warnings...)
	return err
}

func lacksValue(s config.Setting, file secrets.File, lookup func(string) (string, bool)) bool {
	name, needsOne := variableOf(settings.EntryOf(s))
	if !needsOne {
		return false
	}
	_, _, err := file.Resolve([]string{name + "@example.com"}, nil, lookup)
	return errors.Is(err, secrets.ErrNoValue)
}

// variableOf returns the variable from which a secret, or a bare --env NAME, takes its value.
func variableOf(e settings.Entry) (name string, ok bool) {
	return e.Subject(), e.Name == "secret" || e.Name == "env" && e.Value == e.Subject()
}

func needsSecretsFile(e settings.Entry) bool {
	_, takesValue := variableOf(e)
	return takesValue || e.Name == "secrets-file"
}

// Change implements [controls.Options]. The daemon makes one call at a time.
func (l *liveOptions) Change(
	change settings.Change, apply func(daemon.Config, settings.Outcome) error,
) (outcome settings.Outcome, err error) {
	last := l.current()
	next, err := l.after(last, change)
	if err != nil {
		return outcome, err
	}
	outcome = l.compare(last, next)
	if last.inForce.Source("commit") != "" && next.inForce.Source("commit") == "" && !change.Reload {
		next.config.Commit = daemon.CommitAuto // left empty, the mode would stay as it is
	}
	if err := apply(next.config, outcome); err != nil {
		return outcome, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = next
	if err := next.record.Save(l.session.Path(recordFile)); err != nil {
		return outcome, fmt.Errorf("the change is in force, but a restart would forget it: %w", err)
	}
	return outcome, nil
}

// after returns the state that a change leads to.
func (l *liveOptions) after(last *optionState, change settings.Change) (next *optionState, err error) {
	next = &optionState{base: last.base, variables: map[string]string{}}
	maps.Copy(next.variables, last.variables)
	maps.Copy(next.variables, change.Variables)
	if change.Reload {
		next.base, err = l.reloaded(last.base)
		if err != nil {
			return nil, err
		}
	}
	change.Set, err = canonicalEntries(change.Set, l.session.Folder)
	if err != nil {
		return nil, err
	}
	change.Unset, err = unsetEntries(change.Unset)
	if err != nil {
		return nil, err
	}
	if !change.Reload && !slices.ContainsFunc(change.Set, needsSecretsFile) {
		next.file = last.file
	}
	next.record, err = last.record.After(change, next.base, l.repeats)
	if err != nil {
		return nil, err
	}
	return next, l.build(next, change.Set)
}

// reloaded returns base with what the config file holds now.
func (l *liveOptions) reloaded(base config.Settings) (config.Settings, error) {
	var fromFile config.Settings
	var err error
	if l.started.configFile != "" {
		fromFile, err = config.Load(l.started.configFile, l.started.flags)
	}
	if errors.Is(err, fs.ErrNotExist) && base.Source("config") == "" {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	fromFile, err = canonicalSettings(fromFile)
	return append(fromFile, slices.DeleteFunc(slices.Clone(base), config.Setting.FromFile)...), err
}

func (l *liveOptions) compare(last, next *optionState) settings.Outcome {
	outcome := settings.Compare(last.inForce, next.inForce)
	for _, name := range outcome.Options() {
		if when(l.flags.Lookup(name)) == "" || when(l.flags.Lookup(name)) == settings.AtStart {
			outcome.Notes = append(outcome.Notes, fmt.Sprintf("The new --%s takes effect at the next start.", name))
		}
	}
	// The values of other options, such as a key, stay out of the log.
	fixed := func(e settings.Entry) bool { return when(l.flags.Lookup(e.Name)) == "" }
	outcome.Added, outcome.Removed = slices.DeleteFunc(outcome.Added, fixed), slices.DeleteFunc(outcome.Removed, fixed)
	// A secret that is taken away, or gets another value, binds running processes too.
	isNew := func(secret runtime.Secret) bool {
		sameName := func(old runtime.Secret) bool { return old.Name == secret.Name }
		return !slices.ContainsFunc(last.config.Sandbox.Secrets, sameName)
	}
	sameEnv := slices.Equal(last.config.Sandbox.Env, next.config.Sandbox.Env)
	if !sameEnv || slices.ContainsFunc(next.config.Sandbox.Secrets, isNew) {
		outcome.Notes = append(outcome.Notes, "New commands get the new variables; running processes keep theirs.")
	}
	for _, secret := range next.config.Sandbox.Secrets {
		rotated := func(old runtime.Secret) bool { return old.Name == secret.Name && old.Value != secret.Value }
		if slices.ContainsFunc(last.config.Sandbox.Secrets, rotated) {
			outcome.Added = append(outcome.Added, settings.Entry{Name: "secret", Value: secret.Name + " (a new value)"})
		}
	}
	for _, warning := range next.warnings {
		if !slices.Contains(last.warnings, warning) {
			outcome.Notes = append(outcome.Notes, warning)
		}
	}
	return outcome
}

// List implements [controls.Options].
func (l *liveOptions) List() (options []settings.Option) {
	now := l.current()
	unset := slices.DeleteFunc(slices.Clone(now.base), func(s config.Setting) bool { return !now.record.Unsets(s) })
	l.flags.VisitAll(func(flag *pflag.Flag) {
		if when(flag) == "" {
			return
		}
		option := describeOption(flag)
		option.Values = valuesOf(flag.Name, now.inForce)
		option.Waiting = option.When == settings.AtStart &&
			!slices.Equal(option.Values, valuesOf(flag.Name, l.first.inForce))
		if len(option.Values) == 0 && !slices.Contains([]string{"", "0", "[]"}, flag.DefValue) {
			option.Values = append(option.Values, settings.Value{Text: flag.DefValue, Source: settings.Default})
		}
		for _, value := range valuesOf(flag.Name, now.valueless) {
			value.Source += ", but it has no value"
			option.Values = append(option.Values, value)
		}
		for _, value := range valuesOf(flag.Name, unset) {
			value.Unset = true
			option.Values = append(option.Values, value)
		}
		options = append(options, option)
	})
	return options
}

func valuesOf(option string, all config.Settings) []settings.Value {
	values := []settings.Value{}
	for _, s := range all {
		if s.Name == option {
			values = append(values, settings.Value{Text: settings.EntryOf(s).Shown(), Source: s.Source})
		}
	}
	return values
}
