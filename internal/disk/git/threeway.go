package git

import (
	"maps"
	"slices"
	"strings"
)

// mergeMaps returns ours with the changes from base to theirs. It reports false if both changed one key differently.
func mergeMaps[V any](base, ours, theirs map[string]V, equal func(a, b V) bool) (map[string]V, bool) {
	same := func(a, b map[string]V, key string) bool {
		x, inA := a[key]
		y, inB := b[key]
		return inA == inB && (!inA || equal(x, y))
	}
	merged := maps.Clone(ours)
	for _, side := range []map[string]V{base, theirs} {
		for key := range side {
			if same(base, theirs, key) || same(ours, theirs, key) {
				continue
			}
			if !same(base, ours, key) {
				return nil, false
			}
			delete(merged, key)
			if value, stays := theirs[key]; stays {
				merged[key] = value
			}
		}
	}
	return merged, true
}

// mergeIndexes returns an index that stages the changes of both sides, or nil if they overlap, or
// if any of the three has a conflict or cannot be read.
func mergeIndexes(base, ours, theirs []byte) []byte {
	var sides [3]map[string]indexEntry
	var collapsed [3][]string
	var result *index
	for i, content := range [][]byte{base, theirs, ours} {
		x, err := parseIndex(content)
		if err != nil || slices.ContainsFunc(x.extensions, extension.obscuresEntries) {
			return nil
		}
		sides[i], result = make(map[string]indexEntry, len(x.entries)), x
		for _, e := range x.entries {
			if e.flags&flagStage != 0 {
				return nil
			}
			sides[i][e.path] = e
			if strings.HasSuffix(e.path, "/") {
				collapsed[i] = append(collapsed[i], e.path)
			}
		}
	}
	// A directory that is one entry on one side cannot be compared with its files on another.
	if !slices.Equal(collapsed[0], collapsed[1]) || !slices.Equal(collapsed[0], collapsed[2]) {
		return nil
	}
	merged, clean := mergeMaps(sides[0], sides[2], sides[1], indexEntry.stagesSame)
	if !clean {
		return nil
	}
	result.entries = nil
	result.extensions = slices.DeleteFunc(result.extensions, func(e extension) bool { return !e.isSparse() })
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		for dir := parent(name); dir != ""; dir = parent(dir) {
			if _, isFile := merged[dir]; isFile {
				return nil
			}
		}
		result.entries = append(result.entries, merged[name])
	}
	return result.encode()
}

// mergeSections merges two edits of a config file that change different sections. Lines would not
// do, since git adds every new section at the end.
func mergeSections(base, ours, theirs []byte) ([]byte, bool) {
	baseSections, _ := splitSections(base)
	ourSections, ourOrder := splitSections(ours)
	theirSections, theirOrder := splitSections(theirs)
	if baseSections == nil || ourSections == nil || theirSections == nil {
		return nil, false
	}
	sections, clean := mergeMaps(baseSections, ourSections, theirSections, func(a, b string) bool { return a == b })
	merged := []byte{}
	for _, header := range slices.Concat(ourOrder, theirOrder) {
		merged = append(merged, sections[header]...)
		delete(sections, header)
	}
	return merged, clean
}

// splitSections returns the text of each section by its first line, and their order. It returns nil
// for a file in which one comes twice or a line is continued, whose meaning could change in a merge.
func splitSections(content []byte) (sections map[string]string, order []string) {
	texts := map[string]*strings.Builder{"": {}}
	order = []string{""}
	for line := range strings.Lines(string(content)) {
		trimmed := strings.TrimSpace(line)
		startsSection := strings.HasPrefix(trimmed, "[")
		if startsSection && texts[trimmed] != nil || strings.HasSuffix(trimmed, `\`) {
			return nil, nil
		}
		if startsSection {
			texts[trimmed], order = &strings.Builder{}, append(order, trimmed)
		}
		texts[order[len(order)-1]].WriteString(strings.TrimSuffix(line, "\n") + "\n")
	}
	sections = map[string]string{}
	for header, text := range texts {
		sections[header] = text.String()
	}
	return sections, order
}
