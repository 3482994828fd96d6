package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/state/config"
)

const (
	recordVersion = 1
	// maxEntries bounds a record, and maxValue one value in it.
	maxEntries = 2000
	maxValue   = 64 << 10
)

// Record is what the owner has set and unset in a session. It lies over the settings that the
// flags, the variables and the config file give, which are called its base.
type Record struct {
	Version int     `json:"version"`
	Set     []Entry `json:"set,omitempty"`
	// Unset holds values of the base that are out of force, as [Entry.Shown] gives them.
	Unset []Entry `json:"unset,omitempty"`
}

// Load reads a record, which is empty if there is no such file.
func Load(path string) (r Record, err error) {
	err = statefile.Load(path, recordVersion, &r)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return r, err
}

// Save writes the record.
func (r Record) Save(path string) error {
	r.Version = recordVersion
	return statefile.Save(path, r)
}

// Repeats reports whether the named option takes several values.
type Repeats func(option string) bool

// replaces reports whether a leaves no room for b.
func (repeats Repeats) replaces(a, b Entry) bool {
	return a.Name == b.Name && (!repeats(a.Name) || a.Subject() == b.Subject())
}

// Unsets reports whether the record takes a value of the base out of force.
func (r Record) Unsets(s config.Setting) bool {
	return slices.Contains(r.Unset, Entry{s.Name, EntryOf(s).Shown()})
}

// Over returns the settings in force, the weakest first. An option that does not repeat has one.
func (r Record) Over(base config.Settings, repeats Repeats) (all config.Settings) {
	for i, s := range base {
		outranked := !repeats(s.Name) && base[i+1:].Source(s.Name) != ""
		replaced := slices.ContainsFunc(r.Set, func(e Entry) bool { return repeats.replaces(e, EntryOf(s)) })
		if !outranked && !replaced && !r.Unsets(s) {
			all = append(all, s)
		}
	}
	for _, e := range r.Set {
		all = append(all, config.Setting{Name: e.Name, Value: e.Value, Source: BySet})
	}
	return all
}

// Yielding returns the record without what contradicts the options that were typed for this start,
// and the entries that it has lost.
func (r Record) Yielding(typed config.Settings, repeats Repeats) (rest Record, lost Record) {
	for _, e := range r.Set {
		contradicts := func(s config.Setting) bool { return repeats.replaces(EntryOf(s), e) && EntryOf(s) != e }
		if slices.ContainsFunc(typed, contradicts) && !slices.ContainsFunc(typed, is(e)) {
			lost.Set = append(lost.Set, e)
		} else {
			rest.Set = append(rest.Set, e)
		}
	}
	for _, e := range r.Unset {
		if slices.ContainsFunc(typed, Record{Unset: []Entry{e}}.Unsets) {
			lost.Unset = append(lost.Unset, e)
		} else {
			rest.Unset = append(rest.Unset, e)
		}
	}
	return rest, lost
}

func is(e Entry) func(config.Setting) bool {
	return func(s config.Setting) bool { return EntryOf(s) == e }
}

// After returns the record as a change leaves it.
func (r Record) After(change Change, base config.Settings, repeats Repeats) (Record, error) {
	r.Set, r.Unset = slices.Clone(r.Set), slices.Clone(r.Unset)
	if len(change.Set)+len(change.Unset)+len(r.Set) > maxEntries {
		return r, fmt.Errorf("a session remembers up to %d values; put them in the config file", maxEntries)
	}
	for _, e := range change.Unset {
		if err := r.unset(e, base, repeats); err != nil {
			return r, err
		}
	}
	for _, e := range change.unsetIfSet {
		_ = r.unset(e, base, repeats) // its only errors are for finding nothing to unset
	}
	earlier := r.Set
	for _, e := range change.Set {
		if len(e.Value) > maxValue {
			return r, fmt.Errorf("a value of --%s may have up to %d KiB", e.Name, maxValue>>10)
		}
		earlier = slices.DeleteFunc(earlier, func(old Entry) bool { return repeats.replaces(e, old) })
		r.Unset = slices.DeleteFunc(r.Unset, func(old Entry) bool { return old == Entry{e.Name, e.Shown()} })
	}
	r.Set = earlier
	for i, e := range change.Set {
		// One change may give a secret several hosts.
		later := func(other Entry) bool { return other == e || e.Name != "secret" && repeats.replaces(other, e) }
		if !slices.ContainsFunc(change.Set[i+1:], later) {
			r.Set = append(r.Set, e)
		}
	}
	return r, nil
}

func (r *Record) unset(e Entry, base config.Settings, repeats Repeats) error {
	had := len(r.Set) + len(r.Unset)
	r.Set = slices.DeleteFunc(r.Set, e.Names)
	if e.Value == "" {
		r.Unset = slices.DeleteFunc(r.Unset, e.Names)
	}
	found := len(r.Set)+len(r.Unset) < had
	if found && e.Value == "" {
		return nil // the option is back to its base
	}
	for _, s := range base {
		if !e.Names(EntryOf(s)) || r.Unsets(s) {
			continue
		}
		// One word must not drop all the rules of a config file.
		if e.Value == "" && repeats(e.Name) {
			return fmt.Errorf("no value of --%s was set; to take out one that %s gives, name it, as in `unset --%s`",
				e.Name, s.Source, EntryOf(s))
		}
		found = true
		r.Unset = append(r.Unset, Entry{s.Name, EntryOf(s).Shown()})
	}
	if !found {
		return fmt.Errorf("--%.200s is not set; `towline status` lists what is", e)
	}
	return nil
}
