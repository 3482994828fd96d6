//go:build linux

package review

import (
	"fmt"
	"strings"

	"github.com/towline-dev/towline/internal/text/linediff"
)

const contextLines = 3

// hunks returns the difference between two lists of lines in unified format.
func hunks(old, now []string) string {
	var out strings.Builder
	edits := linediff.Compare(old, now)
	for len(edits) > 0 {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		first, last := edits[0], edits[n-1]
		above, below := min(contextLines, first.Start), min(contextLines, len(old)-last.End)
		fmt.Fprintf(&out, "@@ -%s +%s @@\n",
			span(first.Start-above, last.End+below), span(first.ReplStart-above, last.ReplEnd+below))
		at := first.Start - above
		for _, edit := range edits[:n] {
			writeLines(&out, " ", old[at:edit.Start])
			writeLines(&out, "-", old[edit.Start:edit.End])
			writeLines(&out, "+", now[edit.ReplStart:edit.ReplEnd])
			at = edit.End
		}
		writeLines(&out, " ", old[at:at+below])
		edits = edits[n:]
	}
	return out.String()
}

func span(start, end int) string {
	if start == end {
		return fmt.Sprintf("%d,0", start)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}

func writeLines(out *strings.Builder, mark string, lines []string) {
	for _, line := range lines {
		out.WriteString(mark + line)
		if !strings.HasSuffix(line, "\n") {
			out.WriteString("\n\\ No newline at end of file\n")
		}
	}
}
