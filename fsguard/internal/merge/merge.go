// Package merge combines two edits of one text, line by line.
package merge

import (
	"bytes"

	"github.com/aymanbagabas/go-udiff"

	"github.com/towline-dev/towline/internal/disk/textfile"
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
	text := string(base)
	left, right := udiff.Lines(text, string(ours)), udiff.Lines(text, string(theirs))
	merged := make([]byte, 0, max(len(ours), len(theirs)))
	done := 0
	for len(left) > 0 || len(right) > 0 {
		if len(left) == 0 || len(right) > 0 && right[0].Start < left[0].Start {
			left, right = right, left
		}
		edit := left[0]
		left = left[1:]
		if len(right) > 0 && right[0].Start <= edit.End {
			if right[0] != edit {
				return nil, false
			}
			right = right[1:]
		}
		merged = append(merged, text[done:edit.Start]...)
		merged = append(merged, edit.New...)
		done = edit.End
	}
	return append(merged, text[done:]...), true
}
