// Package linediff finds the lines that differ between two texts, as a reader would.
//
// Package lcs stops searching after 100 edits, and calls all that remains one
// replacement. So the texts are first cut at lines that each has just once, as in
// git's patience diff, which leaves lcs only short stretches.
package linediff

import (
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Edit replaces before[Start:End] with after[ReplStart:ReplEnd].
type Edit = lcs.Diff

// Split returns the lines of a text, each with its ending.
func Split(text string) []string { return slices.Collect(strings.Lines(text)) }

// Compare returns the edits that turn before into after, in order.
func Compare(before, after []string) (edits []Edit) {
	var from match
	for _, to := range append(anchors(before, after), match{len(before), len(after)}) {
		old, now := before[from.before:to.before], after[from.after:to.after]
		if !slices.Equal(old, now) {
			for _, e := range lcs.DiffLines(old, now) {
				edits = append(edits, Edit{
					Start: from.before + e.Start, End: from.before + e.End,
					ReplStart: from.after + e.ReplStart, ReplEnd: from.after + e.ReplEnd,
				})
			}
		}
		from = match{to.before + 1, to.after + 1}
	}
	return edits
}

// match is where one line stands in both texts.
type match struct{ before, after int }

// anchors returns the longest series of lines that are unique in both texts, and in the same order.
func anchors(before, after []string) []match {
	inBefore, inAfter := uniqueLines(before), uniqueLines(after)
	type link struct {
		match
		previous *link
	}
	// ends[n] is the series of n+1 lines that ends earliest in after.
	var ends []*link
	for i, line := range before {
		j, found := inAfter[line]
		if !found || j == repeated || inBefore[line] == repeated {
			continue
		}
		n := sort.Search(len(ends), func(n int) bool { return ends[n].after > j })
		if n == len(ends) {
			ends = append(ends, nil)
		}
		ends[n] = &link{match: match{i, j}}
		if n > 0 {
			ends[n].previous = ends[n-1]
		}
	}
	series := make([]match, len(ends))
	for n := len(ends) - 1; n >= 0; n-- {
		series[n] = ends[n].match
		if n > 0 {
			ends[n-1] = ends[n].previous
		}
	}
	return series
}

const repeated = -1

// uniqueLines returns where each line stands, or that it is repeated.
func uniqueLines(lines []string) map[string]int {
	places := make(map[string]int, len(lines))
	for i, line := range lines {
		if _, seen := places[line]; seen {
			i = repeated
		}
		places[line] = i
	}
	return places
}
