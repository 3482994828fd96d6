//go:build linux

package console

import (
	"cmp"
	"strings"

	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/linediff"
)

// shownDiff has every line of both versions, so that the page can unfold what did not change.
type shownDiff struct {
	// Notes say what the lines cannot.
	Notes []string  `json:"notes,omitzero"`
	Rows  []diffRow `json:"rows,omitzero"`
	// Mine is the owner's side of a clash.
	Mine *shownDiff `json:"mine,omitzero"`
}

// diffRow is a line that stays, or else one that goes, one that comes, or both.
type diffRow struct {
	Same *string   `json:"same,omitzero"`
	Old  *diffLine `json:"old,omitzero"`
	New  *diffLine `json:"new,omitzero"`
}

type diffLine struct {
	// Parts are the line's text. Those at odd places are the words that changed.
	Parts []string `json:"parts"`
	// Ending is given where it is not the file's usual one.
	Ending string `json:"ending,omitzero"`
}

func showDiff(diff review.Diff) shownDiff {
	shown := shownDiff{Notes: lines(diff.Notes)}
	if diff.Old == diff.New {
		return shown
	}
	usual := usualEnding(cmp.Or(diff.Old, diff.New))
	oldLines, newLines := linediff.Split(diff.Old), linediff.Split(diff.New)
	old, now := withoutEndings(oldLines, usual), withoutEndings(newLines, usual)
	done := 0
	keepUpTo := func(end int) {
		for _, kept := range old[done:end] {
			shown.Rows = append(shown.Rows, diffRow{Same: new(reveal(kept.text))})
		}
	}
	words := wordMarker{budget: wordBudget}
	for _, edit := range linediff.Compare(oldLines, newLines) {
		keepUpTo(edit.Start)
		shown.Rows = append(shown.Rows, words.align(old[edit.Start:edit.End], now[edit.ReplStart:edit.ReplEnd])...)
		done = edit.End
	}
	keepUpTo(len(old))
	return shown
}

// line is a line's text. Its oddity names its ending, if that is not the usual one.
type line struct{ text, oddity string }

var endingNames = map[string]string{"\n": "LF", "\r\n": "CRLF", "": "no newline"}

func usualEnding(text string) string {
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		return "\r\n"
	}
	return "\n"
}

func withoutEndings(whole []string, usual string) []line {
	bare := make([]line, len(whole))
	for i := range whole {
		text, ended := strings.CutSuffix(whole[i], "\n")
		if ended {
			text = strings.TrimSuffix(text, "\r")
		}
		bare[i].text = text
		if ending := whole[i][len(text):]; ending != usual {
			bare[i].oddity = endingNames[ending]
		}
	}
	return bare
}
