//go:build linux

package fsguard

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// Undo takes commits back by making a new one. It keeps later edits, and gives
// ErrConflict, having done nothing, if it cannot. With nothing to undo it gives
// fs.ErrNotExist. In review mode only the owner may undo. If something that it needs is
// no longer kept, it restores the rest, and says so in the Outcome's Incomplete.
func (l Ledger) Undo(s Selection) (Outcome, error) { return l.takeBack(s, false) }

// Redo brings back what Undo took of the selected commits, or with no Commit, Task or
// Since, what the latest undo took. It fails as Undo does.
func (l Ledger) Redo(s Selection) (Outcome, error) { return l.takeBack(s, true) }

func (l Ledger) takeBack(s Selection, redo bool) (Outcome, error) {
	w := l.w
	if l.agent && w.config.Review {
		return Outcome{}, fmt.Errorf("in review mode only the owner changes the folder: %w", fs.ErrPermission)
	}
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, err
	}
	defer w.end(tx)
	selection := history.Selection{
		Commit: s.Commit, Task: s.Task, Since: s.Since, Until: s.Until, Paths: s.Paths,
		Redo: redo, ByAgent: l.agent, Stored: w.tree.Stored,
	}
	ignore := w.git.Ignore()
	selection.Ignored = func(path string) bool { return ignore.Ignored(path, false) }
	label := history.Label{Session: w.ownerSession()}
	if l.agent {
		holds := w.git.UndoHolds()
		label.Session, selection.Session = w.config.Session, w.config.Session
		selection.Allow = func(path string, isDir bool) bool {
			reason := holds.UndoReason
			if isDir {
				reason = holds.Reason
			}
			return w.tree.Level(path, isDir) == rules.Write && (!w.config.Rules.Holds() || reason(path) == "")
		}
	}
	if err := w.CheckFolder(); err != nil {
		return Outcome{}, err
	}
	result, err := w.history.Undo(selection, label)
	isNothing := errors.Is(err, history.ErrNothingToUndo) || errors.Is(err, history.ErrNothingToRedo)
	if isNothing || errors.Is(err, history.ErrNotFound) {
		return Outcome{}, notKept{err}
	} else if err != nil {
		return Outcome{}, conflictError(err)
	}
	w.announce(tx, result)
	all := len(result.Outcomes)
	if l.agent {
		result.Outcomes = slices.DeleteFunc(result.Outcomes, func(o history.Outcome) bool {
			hidden := min(w.tree.Level(o.Path, false), w.tree.Level(o.Path, true)) == rules.None
			return hidden && o.Status == history.Refused
		})
	}
	outcome := l.summarizeUndo(s, result)
	w.tellOwner(result, &outcome, !l.agent)
	if len(result.Outcomes) < all {
		outcome.notef("The rules now hide some of the paths, so only the owner can undo those.")
	}
	return outcome, nil
}

// summarizeUndo says what an undo took back, and what it could not.
func (l Ledger) summarizeUndo(s Selection, result *history.Result) Outcome {
	outcome := summarize(result)
	outcome.Missing = slices.DeleteFunc(result.Missing, func(path string) bool {
		return l.agent && l.w.unreadable(path, false)
	})
	if len(result.Rewritten) > 0 {
		outcome.notef("Ignored files that have changed since stay as they are: %s.", describePaths(result.Rewritten))
	}
	var lacks []string
	if len(outcome.Missing) > 0 {
		lacks = append(lacks, describePaths(outcome.Missing)+" could not be restored from what is still kept")
	}
	if !result.DroppedUntil.IsZero() {
		lacks = append(lacks, fmt.Sprintf("it reaches commits from %s and before that are no longer kept, "+
			"whose changes stay", result.DroppedUntil.Local().Format(time.DateTime+" MST")))
	}
	if len(lacks) > 0 {
		outcome.Incomplete = "the undo is not whole: " + strings.Join(lacks, ", and ")
	}
	if s.Commit == "" && s.Task == "" && s.Since.IsZero() && len(result.Undone) > 0 && !result.Undone[0].IsUndo {
		l.explainLatest(&outcome, result.Undone[0])
	}
	return outcome
}

// explainLatest follows an undo of the latest commit. If that held only ignored files,
// the caller probably meant an earlier one, which it names.
func (l Ledger) explainLatest(outcome *Outcome, undone history.Commit) {
	ignore := l.w.git.Ignore()
	isSource := func(o history.Outcome) bool {
		isDir := tree.IsDir(o.Before.Mode) || tree.IsDir(o.After.Mode)
		return !isDir && !guard.Classify(o.Path).InRepository() && !ignore.Ignored(o.Path, false)
	}
	isIgnored := func(o history.Outcome) bool {
		return ignore.Ignored(o.Path, tree.IsDir(o.Before.Mode) || tree.IsDir(o.After.Mode))
	}
	changes, _ := l.w.history.Changes(undone.ID) // the undo is done, with or without advice
	if slices.ContainsFunc(changes, isSource) || !slices.ContainsFunc(changes, isIgnored) {
		return
	}
	sources, _ := l.w.history.List(1, func(commit history.Commit) bool {
		if !l.includes(commit) || commit.Undone || commit.IsUndo || commit.Background {
			return false
		}
		changes, _ := l.w.history.Changes(commit.ID)
		return slices.ContainsFunc(changes, isSource)
	})
	outcome.notef("That took back commit %s%s, which changed only files that git ignores.",
		undone.ID, l.quoteSummary(undone))
	if len(sources) > 0 {
		outcome.notef("The latest commit that changed source is %s%s; name it to undo that.",
			sources[0].ID, l.quoteSummary(sources[0]))
	}
}

// quoteSummary returns a commit's summary in brackets, unless it may name a hidden path.
func (l Ledger) quoteSummary(commit history.Commit) string {
	changes, err := l.w.history.Changes(commit.ID)
	isHidden := func(o history.Outcome) bool { return !l.shows(o.Path, o.Before.Mode, o.After.Mode) }
	if err != nil || commit.Summary == "" || slices.ContainsFunc(changes, isHidden) {
		return ""
	}
	return fmt.Sprintf(" (%.80q)", commit.Summary)
}
