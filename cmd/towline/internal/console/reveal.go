//go:build linux

package console

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// Reveal returns an approval with its text fit to be judged, in the page or a
// terminal: none of it is cut, invisible, or pushed out of sight by padding.
func Reveal(approval daemon.Approval) daemon.Approval {
	details := make([]daemon.Detail, len(approval.Details))
	for i, detail := range approval.Details {
		details[i] = daemon.Detail{Name: detail.Name, Value: reveal(detail.Value)}
	}
	approval.Subject, approval.Details = reveal(approval.Subject), details
	return approval
}

// Measure says how much text an approval holds, so that the owner can tell whether
// they have seen it all.
func Measure(approval daemon.Approval) string {
	texts := []string{approval.Subject}
	for _, detail := range approval.Details {
		texts = append(texts, detail.Value)
	}
	lines, characters := 0, 0
	for _, text := range texts {
		lines += strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
		characters += utf8.RuneCountInString(text)
	}
	if lines == 1 {
		return fmt.Sprintf("1 line, %d characters", characters)
	}
	return fmt.Sprintf("%d lines, %d characters", lines, characters)
}

var (
	// These count as printable, yet show as nothing or pile up over their neighbours.
	// The angle brackets are for our own remarks, which the agent must not imitate.
	deceptive = lazy.Regexp(`[\x{2800}\x{fe00}-\x{fe0f}\x{180b}-\x{180f}` +
		`\x{e0100}-\x{e01ef}\x{1d159}\x{fffc}⟨⟩]|\pM{4,}`)
	blankLines = lazy.Regexp(`\n(?:[ \t]*\n){3,}`)
	blanks     = lazy.Regexp(`[ \t]{7,}`)
)

func reveal(text string) string {
	text = deceptive().ReplaceAllStringFunc(safetext.Block(text), func(found string) string {
		var spelled strings.Builder
		for _, r := range found {
			fmt.Fprintf(&spelled, `\u{%04x}`, r)
		}
		return spelled.String()
	})
	text = blankLines().ReplaceAllStringFunc(text, func(run string) string {
		return fmt.Sprintf("\n⟨%d blank lines⟩\n", strings.Count(run, "\n")-1)
	})
	return blanks().ReplaceAllStringFunc(text, func(run string) string {
		const deepestIndent, tabWidth = 48, 8
		if len(run)+strings.Count(run, "\t")*(tabWidth-1) <= deepestIndent {
			return run
		}
		return fmt.Sprintf(" ⟨%d blanks⟩ ", len(run))
	})
}

// shorten bounds what the timeline keeps of a text. The audit log has all of it.
func shorten(text string) string {
	const limit = 4 << 10
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s… (+%d bytes)", text[:limit], len(text)-limit)
}
