// Package merge combines two edits of one text, line by line.
package merge

import (
	"bytes"
	"strings"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/text/linediff"
)

// Text returns base with the edits of both ours and theirs. It reports false if
// the edits touch or overlap without being the same, which is git's rule too,
// or if both sides changed data that is not text.
func Text(base, ours, theirs []byte) ([]byte, bool) {
	switch {
	case bytes.Equal(base, theirs), bytes.Equal(ours, theirs):
		return ours, true
	case bytes.Equal(base, ours):
		return theirs, true
	case textfile.HasNUL(base), textfile.HasNUL(ours), textfile.HasNUL(theirs):
		return nil, false
	}
	lines := linediff.Split(string(base))
	left, right := editsTo(lines, ours), editsTo(lines, theirs)
	merged := make([]byte, 0, max(len(ours), len(theirs)))
	done := 0
	for len(left) > 0 || len(right) > 0 {
		if len(left) == 0 || len(right) > 0 && right[0].start < left[0].start {
			left, right = right, left
		}
		edit := left[0]
		left = left[1:]
		if len(right) > 0 && right[0].start <= edit.end {
			if right[0] != edit {
				return nil, false
			}
			right = right[1:]
		}
		merged = append(merged, strings.Join(lines[done:edit.start], "")...)
		merged = append(merged, edit.text...)
		done = edit.end
	}
	return append(merged, strings.Join(lines[done:], "")...), true
}

// lineEdit replaces the lines from start up to end.
type lineEdit struct {
	start, end int
	text       string
}

func editsTo(base []string, version []byte) (edits []lineEdit) {
	lines := linediff.Split(string(version))
	for _, e := range linediff.Compare(base, lines) {
		edits = append(edits, lineEdit{e.Start, e.End, strings.Join(lines[e.ReplStart:e.ReplEnd], "")})
	}
	return edits
}
