//go:build linux

package console

import (
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	// lookAhead is how many new lines are tried as the successor of an old one.
	lookAhead = 12
	// A successor needs leastLikeness, after losing distanceCost for each line that it passes over.
	leastLikeness = 0.35
	distanceCost  = 0.03
	// wordBudget bounds the bytes of one diff that are compared by word. Lines past it get no marks.
	wordBudget = 4 << 20
)

// A word's letters stay with their accents, and a run of blanks stays whole, since reveal counts both.
var word = lazy.Regexp(`[\pL\pN\pM_]+|[ \t]+|(?s:.)`)

// wordMarker pairs changed lines, and marks the words in which they differ.
type wordMarker struct{ budget int }

// align puts each old line beside the new one that was made from it.
func (m *wordMarker) align(old, now []line) (rows []diffRow) {
	var unpaired []line
	for _, from := range old {
		at, row := m.successor(from, now[:min(len(now), lookAhead)])
		if at < 0 {
			unpaired = append(unpaired, from)
			continue
		}
		rows = append(rows, sideBySide(unpaired, now[:at])...)
		rows = append(rows, row)
		unpaired, now = nil, now[at+1:]
	}
	return append(rows, sideBySide(unpaired, now)...)
}

// successor returns the place of the candidate that is most like from, or -1 if none is like it.
func (m *wordMarker) successor(from line, candidates []line) (at int, row diffRow) {
	at, best := -1, leastLikeness
	for i, to := range candidates {
		m.budget -= len(from.text) + len(to.text) + 1
		if m.budget < 0 {
			break
		}
		oldParts, newParts := splitAtChanges(from.text, to.text)
		// Passing a line over may take another's successor, so the nearer of two similar ones wins.
		score := likeness(oldParts, newParts) - float64(i)*distanceCost
		if score > best {
			at, best = i, score
			row = diffRow{Old: showLine(from, oldParts...), New: showLine(to, newParts...)}
		}
		if best >= 1-float64(i+1)*distanceCost {
			break
		}
	}
	return at, row
}

// splitAtChanges cuts two lines into parts that are in turn common and changed.
func splitAtChanges(from, to string) (oldParts, newParts []string) {
	old, now := word().FindAllString(from, -1), word().FindAllString(to, -1)
	done := 0
	for _, edit := range lcs.DiffLines(old, now) {
		common := strings.Join(old[done:edit.Start], "")
		gone, come := strings.Join(old[edit.Start:edit.End], ""), strings.Join(now[edit.ReplStart:edit.ReplEnd], "")
		done = edit.End
		// Changes with only a blank between them read as one.
		if last := len(oldParts) - 1; last >= 0 && common == " " {
			oldParts[last] += common + gone
			newParts[last] += common + come
			continue
		}
		oldParts, newParts = append(oldParts, common, gone), append(newParts, common, come)
	}
	rest := strings.Join(old[done:], "")
	return append(oldParts, rest), append(newParts, rest)
}

// likeness returns the share of two lines that is common, indentation aside.
func likeness(oldParts, newParts []string) float64 {
	var common, changed int
	for i := range oldParts {
		size := len(strings.TrimSpace(oldParts[i])) + len(strings.TrimSpace(newParts[i]))
		if i%2 == 0 {
			common += size
		} else {
			changed += size
		}
	}
	return float64(common+1) / float64(common+changed+1)
}

func sideBySide(old, now []line) []diffRow {
	rows := make([]diffRow, max(len(old), len(now)))
	for i, from := range old {
		rows[i].Old = showLine(from, from.text)
	}
	for i, to := range now {
		rows[i].New = showLine(to, to.text)
	}
	return rows
}

func showLine(whole line, parts ...string) *diffLine {
	for i, part := range parts {
		parts[i] = reveal(part)
	}
	return &diffLine{parts, whole.oddity}
}
