package fsguard

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/fsguard/rules"
)

// The bounds on the search for files that a rule exposes, and on what is said of them.
const (
	maxExposureEntries  = 200_000
	maxExposureWarnings = 10
	namedExposures      = 10
)

// exposure is a rule that reopens hidden patterns, with the files that it shows.
type exposure struct {
	rules.Reopening
	// files holds the first few of count.
	files []string
	count int
}

// exposureWarnings says which of the owner's rules show what earlier rules hide. It
// reads at most maxEntries of the folder's entries, those nearest the top first.
func exposureWarnings(ctx context.Context, folder string, set *rules.Set, maxEntries int) []string {
	var exposures []*exposure
	byRule := map[rules.Rule]*exposure{}
	record := func(reopening rules.Reopening) *exposure {
		e := byRule[reopening.Rule]
		if e == nil {
			e = &exposure{Reopening: rules.Reopening{Rule: reopening.Rule}}
			byRule[reopening.Rule] = e
			exposures = append(exposures, e)
		}
		for _, pattern := range reopening.Patterns {
			if !slices.Contains(e.Patterns, pattern) {
				e.Patterns = append(e.Patterns, pattern)
			}
		}
		return e
	}
	// The search goes first, so that the rules and patterns with files are named first.
	complete := searchFolder(ctx, folder, maxEntries, set.MayExpose, func(file string) {
		reopening, exposed := set.Exposes(file)
		if !exposed {
			return
		}
		e := record(reopening)
		e.count++
		if len(e.files) < namedExposures {
			e.files = append(e.files, file)
		}
	})
	for _, reopening := range set.Reopenings(os.DirFS(folder)) {
		record(reopening)
	}

	var warnings []string
	for _, e := range exposures[:min(len(exposures), maxExposureWarnings)] {
		warnings = append(warnings, e.describe(complete))
	}
	if rest := len(exposures) - len(warnings); rest > 0 {
		warnings = append(warnings, fmt.Sprintf("further rules that reopen hidden patterns: %d", rest))
	}
	return warnings
}

// searchFolder visits the files in the directories that enter accepts, breadth first
// and without following links. It reports whether it saw them all.
func searchFolder(ctx context.Context, folder string, budget int, enter func(string) bool, visit func(string)) bool {
	const costOfOpening = 10 // in entries
	complete := true
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		if !enter(dir) {
			continue
		}
		if budget <= 0 || ctx.Err() != nil {
			return false
		}
		entries, err := firstEntries(filepath.Join(folder, dir), budget)
		if err != nil || len(entries) == budget {
			complete = false
		}
		budget -= len(entries) + costOfOpening
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if entry.IsDir() {
				queue = append(queue, name)
			} else {
				visit(name)
			}
		}
	}
	return complete
}

// firstEntries returns up to limit entries of a directory, sorted by name.
func firstEntries(dir string, limit int) ([]os.DirEntry, error) {
	// The final "/." refuses anything but a directory. Opening a named pipe would wait for a writer.
	file, err := os.Open(dir + "/.")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(limit)
	if err == io.EOF {
		err = nil
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (e *exposure) describe(complete bool) string {
	const namedPatterns = 4
	text := "the rule " + e.Rule.String()
	if e.Rule.Source != "" {
		text += " (" + e.Rule.Source + ")"
	}
	text += " reopens " + listSome(e.Patterns[:min(len(e.Patterns), namedPatterns)], len(e.Patterns))

	var quoted []string
	for _, file := range e.files {
		quoted = append(quoted, strconv.Quote(file))
	}
	access := map[rules.Level]string{rules.View: "list", rules.Read: "read", rules.Write: "read and change"}
	switch {
	case e.count > 0:
		text += ", so the agent can " + access[e.Rule.Level] + " " + listSome(quoted, e.count)
		if !complete {
			text += ", and perhaps others, since the search did not finish"
		}
	case complete:
		text += ", though no such file is there now"
	default:
		text += ", and the search for such files did not finish"
	}
	return text + ". If you did not mean that, hide them again with a later rule; " +
		"to limit where the agent writes, use --write PATH in place of rules"
}

// listSome joins the first names of total, and counts the rest.
func listSome(names []string, total int) string {
	text := strings.Join(names, ", ")
	if total > len(names) {
		text += fmt.Sprintf(" and %d more", total-len(names))
	}
	return text
}
