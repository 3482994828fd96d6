//go:build linux

package delta

import (
	"slices"
	"strings"
	"unicode"
)

// letters is the same for the names in a directory that differ only in case. Length
// keeps apart the pairs that some filesystems do, such as k and the Kelvin sign.
type letters struct {
	dir, folded string
	length      int
}

func lettersOf(dir, name string) letters {
	return letters{dir, strings.Map(leastCase, name), len(name)}
}

// leastCase returns the lowest of the runes that are r but for case.
func leastCase(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}

// IndexSpellings makes [Delta.Spelling] work, for a folder that ignores letter case.
func (d *Delta) IndexSpellings() {
	d.spellings = map[letters][]string{}
	for dir, names := range d.names {
		for name := range names {
			d.indexSpelling(dir, name)
		}
	}
}

// Spelling returns one of [Delta.Names] that differs from name only in case, or "".
func (d *Delta) Spelling(dir, name string) string {
	names := d.spellings[lettersOf(dir, name)]
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

func (d *Delta) indexSpelling(dir, name string) {
	if d.spellings == nil {
		return
	}
	key := lettersOf(dir, name)
	if !slices.Contains(d.spellings[key], name) {
		d.spellings[key] = append(d.spellings[key], name)
	}
}

func (d *Delta) unindexSpelling(dir, name string) {
	if d.spellings == nil {
		return
	}
	key := lettersOf(dir, name)
	d.spellings[key] = slices.DeleteFunc(d.spellings[key], func(other string) bool { return other == name })
	if len(d.spellings[key]) == 0 {
		delete(d.spellings, key)
	}
}
