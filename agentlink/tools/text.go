package tools

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/protocol"
)

// terminalEscape matches control sequences, strings such as titles and links, and the short forms.
var terminalEscape = lazy.Regexp(`\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])`)

// plain returns output as it would look on a terminal, without colours or the
// earlier states of a progress bar.
func plain(output []byte) string {
	lines := strings.Split(string(terminalEscape().ReplaceAll(output, nil)), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = visible(line[strings.LastIndexByte(line, '\r')+1:])
	}
	return strings.Join(lines, "\n")
}

// visible spells out control characters other than tab, and bytes that are not UTF-8.
func visible(line string) string {
	var out strings.Builder
	for len(line) > 0 {
		r, size := utf8.DecodeRuneInString(line)
		if size == 1 && r != '\t' && (r == utf8.RuneError || unicode.IsControl(r)) {
			fmt.Fprintf(&out, `\x%02x`, line[0])
		} else {
			out.WriteString(line[:size])
		}
		line = line[size:]
	}
	return out.String()
}

// boundary returns the start of the character that holds the byte at i.
func boundary[Text string | []byte](text Text, i int) int {
	for start := i; start > 0 && start > i-utf8.UTFMax && start < len(text); start-- {
		if utf8.RuneStart(text[start]) {
			return start
		}
	}
	return i
}

// shortLine returns a visible line of about limit bytes at most.
func shortLine(line string, limit int) string {
	line = visible(line)
	if len(line) <= limit {
		return line
	}
	end := boundary(line, limit)
	return fmt.Sprintf("%s[… %d more bytes on this line]", line[:end], len(line)-end)
}

// middleCut keeps the head and tail of text within limit bytes.
func middleCut(text string, limit int) string {
	const markerSize = 48
	if len(text) <= limit {
		return text
	}
	half := (limit - markerSize) / 2
	head, tail := boundary(text, half), boundary(text, len(text)-half)
	return text[:head] + gap(int64(tail-head)) + text[tail:]
}

func gap(size int64) string { return fmt.Sprintf("\n[… %d bytes cut …]\n", size) }

// sayLines adds as many of count lines as fit in room, and returns how many did.
func (r *run) sayLines(count, room int, line func(i int) string) int {
	for i := range count {
		next := line(i)
		room -= len(next) + 1
		if room < 0 && i > 0 {
			return i
		}
		r.say("%s", next)
	}
	return count
}

// pathList names the first few of count paths.
func pathList(paths []string, count int) string {
	const most, room = 20, 600
	var names []string
	for size := 0; len(names) < min(most, len(paths)) && size < room; {
		names = append(names, shortLine(paths[len(names)], room))
		size += len(names[len(names)-1])
	}
	if more := max(count, len(paths)) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

var fates = map[string]string{
	protocol.Pending:  "Changed in the workspace, but not in the owner's folder until they approve",
	protocol.SetAside: "Set aside, so these changes are NOT in the workspace (the owner can still apply them)",
	protocol.Kept:     "Changed in the workspace, and will reach the owner's folder with a later step",
}

// sayOutcome tells the model what became of its changes.
func (r *run) sayOutcome(o agentlink.Outcome) {
	switch changed := changedList(o.ChangedSummary, o.Changed, o.ChangedCount); {
	case changed == "":
		if o.Changes == protocol.SetAside {
			r.say("[%s.]", fates[o.Changes])
		}
	case o.Changes == protocol.Committed:
		r.say("[Saved to the owner's folder as commit %s: %s]", o.Commit, changed)
	default:
		r.say("[%s: %s]", fates[o.Changes], changed)
	}
	if len(o.Held) > 0 {
		r.say("[Held, because the owner's tools could run them. You see these changes, "+
			"but the owner's folder gets them only after `towline apply`; tell the user: %s]", pathList(o.Held, 0))
	}
	if len(o.Conflicts) > 0 {
		r.say("[Conflict: the owner changed these too. Both versions are kept. Read them again before going on, "+
			"and tell the user: %s]", pathList(o.Conflicts, 0))
	}
	if o.Notice != "" {
		r.say("[Notice: %s]", o.Notice)
	}
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
