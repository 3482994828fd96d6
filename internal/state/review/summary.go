//go:build linux

package review

import (
	"fmt"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
)

// Summarize lists the paths that a request changed: first source, and then an entry for each directory of noise,
// such as "node_modules/ (8553 files)". It returns nil if it would fold nothing. Without a ledger it goes by names.
func Summarize(ledger Ignorer, request string, paths []string) []string {
	const worthFolding = 5
	if len(paths) < worthFolding {
		return nil
	}
	byHand := map[string]bool{}
	markHandEdits(byHand, request, paths)
	listed, folds := foldPaths(ledger, byHand, paths)
	if len(folds) == 0 {
		return nil
	}
	summary := append(listed, folds...)
	if len(summary) > protocol.MaxReported {
		last := protocol.MaxReported - 1
		summary = append(summary[:last], fmt.Sprintf("and %d more", len(summary)-last))
	}
	return summary
}

// FoldChanges is Summarize for waiting changes. Those in a directory of noise become one change to it, whose
// path is as in a summary, and come after the others. Only what is simply pending is folded.
func FoldChanges(ledger Ignorer, steps []fsguard.Step) (changes []fsguard.Change) {
	var pending []string
	byPath := map[string]fsguard.Change{}
	for _, step := range steps {
		if step.State != fsguard.Pending {
			changes = append(changes, step.Change)
		} else if !step.IsDir {
			pending = append(pending, step.Path)
			byPath[step.Path] = step.Change
		}
	}
	listed, folds := foldPaths(ledger, handEdits(steps, nil), pending)
	for _, name := range listed {
		changes = append(changes, byPath[name])
	}
	for _, entry := range folds {
		changes = append(changes, fsguard.Change{Path: entry, Kind: fsguard.Modified, State: fsguard.Pending})
	}
	return changes
}

func foldPaths(ledger Ignorer, byHand map[string]bool, paths []string) (listed, folds []string) {
	noise := findNoise(ledger, paths)
	var dirs []string
	counts := map[string]int{}
	for _, name := range paths {
		dir := noise[name].dir
		if dir == "" || byHand[name] {
			listed = append(listed, name)
			continue
		}
		if counts[dir] == 0 {
			dirs = append(dirs, dir)
		}
		counts[dir]++
	}
	for _, dir := range dirs {
		if dir == "." {
			folds = append(folds, count(counts[dir], "ignored file"))
		} else {
			folds = append(folds, fmt.Sprintf("%s/ (%s)", dir, count(counts[dir], "file")))
		}
	}
	return listed, folds
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
