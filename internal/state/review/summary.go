//go:build linux

package review

import (
	"fmt"
	"path"
	"slices"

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
	summary, folds := foldPaths(ledger, byHand, paths)
	if len(folds) == 0 {
		return nil
	}
	for _, fold := range folds {
		summary = append(summary, fold.String())
	}
	if len(summary) > protocol.MaxReported {
		last := protocol.MaxReported - 1
		summary = append(summary[:last], fmt.Sprintf("and %d more", len(summary)-last))
	}
	return summary
}

// FoldChanges is Summarize for waiting changes. Those in a directory of noise become one change, whose path
// is as in a summary, and come after the others. Only what is simply pending is folded.
func FoldChanges(ledger Ignorer, steps []fsguard.Step) (changes []fsguard.Change) {
	var pending []string
	byPath := map[string]fsguard.Change{}
	parents := map[string]bool{}
	for _, step := range steps {
		parents[path.Dir(step.Path)] = true
	}
	for _, step := range steps {
		if step.State != fsguard.Pending {
			changes = append(changes, step.Change)
		} else if !parents[step.Path] {
			pending = append(pending, step.Path)
			byPath[step.Path] = step.Change
		}
	}
	listed, folds := foldPaths(ledger, handEdits(steps, nil), pending)
	for _, name := range listed {
		changes = append(changes, byPath[name])
	}
	for _, fold := range folds {
		kind := byPath[fold.paths[0]].Kind
		if slices.ContainsFunc(fold.paths, func(name string) bool { return byPath[name].Kind != kind }) {
			kind = fsguard.Modified
		}
		changes = append(changes, fsguard.Change{Path: fold.String(), Kind: kind, State: fsguard.Pending})
	}
	return changes
}

// foldedPaths is the paths in one directory of noise.
type foldedPaths struct {
	dir   string
	paths []string
}

func (f *foldedPaths) String() string {
	if f.dir == "." {
		return count(len(f.paths), "ignored file")
	}
	return fmt.Sprintf("%s/ (%s)", f.dir, count(len(f.paths), "file"))
}

func foldPaths(ledger Ignorer, byHand map[string]bool, paths []string) (listed []string, folds []*foldedPaths) {
	noise := findNoise(ledger, paths)
	byDir := map[string]*foldedPaths{}
	for _, name := range paths {
		dir := noise[name].dir
		if dir == "" || byHand[name] {
			listed = append(listed, name)
			continue
		}
		if byDir[dir] == nil {
			byDir[dir] = &foldedPaths{dir: dir}
			folds = append(folds, byDir[dir])
		}
		byDir[dir].paths = append(byDir[dir].paths, name)
	}
	return listed, folds
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
