package ownercmd

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/towline-dev/towline/internal/text/safetext"
)

// palette colours text if it is true.
type palette bool

const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func paletteFor(out io.Writer) palette {
	return palette(isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func (p palette) paint(colour, text string) string {
	if !p || text == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// some lists the first few names, escaped, and counts the rest.
func some(names []string, few int) string {
	var shown []string
	for _, name := range names[:min(few, len(names))] {
		shown = append(shown, safetext.Short(name, 80))
	}
	if len(names) > few {
		return strings.Join(shown, ", ") + " and " + count(len(names)-few, "other")
	}
	return strings.Join(shown, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
