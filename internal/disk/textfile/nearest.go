package textfile

import (
	"fmt"
	"slices"
	"strings"
)

// NoMatchError reports that the old text is not in the file.
type NoMatchError struct {
	// Nearest is the passage most like it, if any is.
	Nearest []Line
	// SpacingOnly means that the passage differs in white space alone.
	SpacingOnly bool
}

func (e *NoMatchError) Error() string {
	const intro = "the old text is not in the file, so nothing was changed"
	switch {
	case len(e.Nearest) == 0:
		return intro + "; nothing there is like it, so read the file again"
	case e.SpacingOnly:
		return intro + "; these lines differ only in spaces or tabs, so copy them exactly:" + listing(e.Nearest)
	}
	return intro + "; the nearest lines are:" + listing(e.Nearest)
}

// AmbiguousError reports that the old text is in the file more than once.
type AmbiguousError struct {
	Count int
	// Starts are the lines where the first few matches start.
	Starts []Line
}

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("the old text is in the file %d times, so nothing was changed; "+
		"add the lines around the one that you mean, or set all. It starts at:%s",
		e.Count, listing(e.Starts))
}

// Line is a line of a file, counted from 1.
type Line struct {
	Number int
	Text   string
}

const (
	maxListed     = 10
	maxListedLine = 240
)

func listing(lines []Line) string {
	var out strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&out, "\n%6d\t%s", line.Number, line.Text)
	}
	return out.String()
}

func newLine(number int, text string) Line {
	if len(text) > maxListedLine {
		text = strings.ToValidUTF8(text[:maxListedLine], "") + "…"
	}
	return Line{number, strings.ToValidUTF8(text, "\ufffd")}
}

func ambiguous(text, old string, count int) error {
	e := &AmbiguousError{Count: count}
	// A match that opens with a line break is better shown by the line after.
	lead := min(len(old)-len(strings.TrimLeft(old, "\n")), len(old)-1)
	for from := 0; len(e.Starts) < maxListed; {
		i := strings.Index(text[from:], old)
		if i < 0 {
			break
		}
		start := strings.LastIndexByte(text[:from+i+lead], '\n') + 1
		line, _, _ := strings.Cut(text[start:], "\n")
		e.Starts = append(e.Starts, newLine(strings.Count(text[:start], "\n")+1, line))
		from = min(max(from+i+1, start+len(line)+1-lead), len(text))
	}
	return e
}

func noMatch(text, old string) error {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	wanted := strings.Split(strings.Trim(old, "\n"), "\n")
	start, found := alignByEqualLines(lines, wanted)
	if !found {
		start, found = alignBySimilarLine(lines, wanted)
		if !found {
			return &NoMatchError{}
		}
	}
	end := min(start+len(wanted), len(lines))
	e := &NoMatchError{SpacingOnly: squeeze(strings.Join(lines[start:end], "")) == squeeze(old)}
	// Of a long passage, show the part where it first differs.
	from := start
	for from < end-1 && lines[from] == wanted[from-start] {
		from++
	}
	from = max(start-1, min(from-2, end+1-maxListed), 0)
	for i := from; i < min(from+maxListed, end+1, len(lines)); i++ {
		e.Nearest = append(e.Nearest, newLine(i+1, lines[i]))
	}
	return e
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

// alignByEqualLines lets each line that equals a wanted one, but for spacing,
// vote for where the passage starts. Longer lines count for more.
func alignByEqualLines(lines, wanted []string) (start int, found bool) {
	offsets := map[string][]int{}
	for i, line := range wanted {
		if key := squeeze(line); len(key) > 2 && len(offsets[key]) < 4 {
			offsets[key] = append(offsets[key], i)
		}
	}
	votes := make([]int, len(lines))
	for i, line := range lines {
		key := squeeze(line)
		for _, offset := range offsets[key] {
			votes[max(i-offset, 0)] += len(key)
		}
	}
	most := slices.Max(votes)
	return slices.Index(votes, most), most > 0
}

// alignBySimilarLine finds the line that shares the most pairs of bytes with the
// longest wanted one.
func alignBySimilarLine(lines, wanted []string) (start int, found bool) {
	longest := slices.MaxFunc(wanted, func(a, b string) int {
		return len(strings.TrimSpace(a)) - len(strings.TrimSpace(b))
	})
	longestAt := slices.Index(wanted, longest)
	probe := strings.ToLower(strings.TrimSpace(longest))
	// seenIn holds the last line, from 1, that had each of the probe's pairs.
	seenIn, pairs := make([]int32, 1<<16), 0
	for i := 1; i < len(probe); i++ {
		if pair := int(probe[i-1])<<8 | int(probe[i]); seenIn[pair] == 0 {
			seenIn[pair] = -1
			pairs++
		}
	}
	best := 0.0
	for n, line := range lines {
		line = strings.ToLower(strings.TrimSpace(line))
		shared := 0
		for i := 1; i < len(line); i++ {
			if pair := int(line[i-1])<<8 | int(line[i]); seenIn[pair] != 0 && seenIn[pair] != int32(n+1) {
				seenIn[pair] = int32(n + 1)
				shared++
			}
		}
		// The old text may be part of a line, so extra length costs little.
		if score := float64(shared) / float64(8*pairs+len(line)+1); shared*2 >= pairs && score > best {
			start, best = max(n-longestAt, 0), score
		}
	}
	return start, best > 0
}
