//go:build linux

package fsguard

import (
	"fmt"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/delta"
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
			merged = append(merged, o.Path)
		case history.Overwrote:
			overwritten, conflicts = append(overwritten, o.Path), append(conflicts, o.Path)
		case history.Refused:
			if refused[o.Reason] == nil {
				reasons = append(reasons, o.Reason)
			}
			refused[o.Reason], conflicts = append(refused[o.Reason], o.Path), append(conflicts, o.Path)
		}
	}
	outcome := outcomeOf(Committed, changed)
	outcome.Commit, outcome.Conflicts = result.ID, leaves(conflicts)
	if len(merged) > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The owner also edited %s, and the two edits were merged.", describePaths(merged)))
	}
	if len(overwritten) > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The owner also changed %s. This version replaced theirs, which is kept as a conflict copy.", describePaths(overwritten)))
	}
	for _, reason := range reasons {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The changes to %s did not reach the folder: %s.", describePaths(leaves(refused[reason])), strings.TrimSuffix(reason, ".")))
	}
	return outcome
}

func outcomeOf(state State, paths []string) Outcome {
	if len(paths) == 0 {
		return Outcome{}
	}
	return Outcome{State: state, Changed: leaves(paths)}
}

// leaves drops the directories that other paths in the list speak for.
func leaves(paths []string) (kept []string) {
	parents := map[string]bool{}
	for _, path := range paths {
		for dir := range delta.Parents(path) {
			if parents[dir] {
				break
			}
			parents[dir] = true
		}
	}
	for _, path := range paths {
		if !parents[path] {
			kept = append(kept, path)
		}
	}
	return kept
}
