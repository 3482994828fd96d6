//go:build linux

package fsguard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// summarize reports what a commit or an undo did to the folder.
func summarize(result *history.Result) Outcome {
	var changed, merged, overwritten, conflicts, reasons []string
	refused := map[string][]string{}
	for _, o := range result.Outcomes {
		if o.Changed() {
			changed = append(changed, o.Path)
		}
		switch o.Status {
		case history.Merged:
			if !guard.Classify(o.Path).InRepository() {
				merged = append(merged, o.Path)
			}
		case history.Overwrote:
			overwritten = append(overwritten, o.Path)
			conflicts = append(conflicts, o.Path)
		case history.Refused:
			if refused[o.Reason] == nil {
				reasons = append(reasons, o.Reason)
			}
			refused[o.Reason] = append(refused[o.Reason], o.Path)
			conflicts = append(conflicts, o.Path)
		}
	}
	outcome := outcomeOf(Committed, changed)
	outcome.Commit, outcome.Conflicts = result.ID, leaves(conflicts)
	outcome.Notes = slices.Clone(result.Notes)
	if len(merged) > 0 {
		outcome.notef("The owner also edited %s, and the two edits were merged.", describePaths(merged))
	}
	if len(result.Superseded) > 0 {
		outcome.notef("The agent made two versions of %s. This one replaced the other, which undo brings back.",
			describePaths(result.Superseded))
	}
	if len(overwritten) > 0 {
		outcome.notef("The owner also changed %s. This version replaced theirs, which is kept as a conflict copy.",
			describePaths(overwritten))
	}
	for _, reason := range reasons {
		paths := describePaths(leaves(refused[reason]))
		outcome.notef("The changes to %s did not reach the folder: %s.", paths, strings.TrimSuffix(reason, "."))
	}
	return outcome
}

// tellOwner passes on what became of git's state. The owner reads the outcome of their own
// command, and is warned of what happened without them.
func (w *Workspace) tellOwner(result *history.Result, outcome *Outcome, isOwners bool) {
	if isOwners {
		outcome.Notes = append(outcome.Notes, result.Switches...)
		return
	}
	for _, sentence := range slices.Concat(result.Notes, result.Switches) {
		w.warn("After the agent's use of git: " + sentence)
	}
}

func (o *Outcome) notef(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// combine reports several commits as one.
func combine(outcomes []Outcome) Outcome {
	var all Outcome
	for _, o := range outcomes {
		all.State = cmp.Or(o.State, all.State)
		all.Commit = cmp.Or(o.Commit, all.Commit)
		all.Changed = append(all.Changed, o.Changed...)
		all.Conflicts = append(all.Conflicts, o.Conflicts...)
		all.Notes = append(all.Notes, o.Notes...)
	}
	slices.Sort(all.Changed)
	all.Changed = slices.Compact(all.Changed)
	slices.Sort(all.Conflicts)
	all.Conflicts = slices.Compact(all.Conflicts)
	return all
}

func outcomeOf(state State, paths []string) Outcome {
	if len(paths) == 0 {
		return Outcome{}
	}
	return Outcome{State: state, Changed: leaves(paths)}
}

// leaves drops the directories that other paths in the list speak for.
func leaves(paths []string) (kept []string) {
	parents := parentsOf(paths)
	for _, path := range paths {
		if !parents[path] {
			kept = append(kept, path)
		}
	}
	return kept
}
