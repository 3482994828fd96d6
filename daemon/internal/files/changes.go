//go:build linux

package files

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/protocol"
)

const (
	defaultCommits = 20
	maxDiff        = protocol.DefaultOutput
)

func (f *Family) registerChanges(handlers family.Handlers) {
	handlers[protocol.OpChangesList] = family.Handler{Run: f.listChanges}
	handlers[protocol.OpChangesDiff] = family.Handler{Run: f.diffChanges}
	handlers[protocol.OpChangesUndo] = family.Handler{Run: f.undoChanges, Describe: f.describeUndo}
}

func (f *Family) listChanges(_ context.Context, c *family.Call) error {
	ledger := f.workspace.Agent()
	steps, err := ledger.Waiting(false)
	if err != nil {
		return err
	}
	commits, err := ledger.Commits(cmp.Or(c.Limit, defaultCommits))
	if err != nil {
		return err
	}
	var changes []fsguard.Change
	for _, step := range steps {
		changes = append(changes, step.Change)
	}
	if c.Fold {
		changes = review.FoldChanges(ledger, steps)
	}
	if len(changes) > defaultEntries {
		changes = changes[:defaultEntries]
		c.Result.Truncated = true
	}
	c.Result.Pending, c.Result.Commits = []protocol.Change{}, []protocol.Commit{}
	for _, change := range changes {
		c.Result.Pending = append(c.Result.Pending, protocol.Change{
			Path: change.Path, Kind: string(change.Kind), State: string(change.State),
		})
	}
	for _, commit := range commits {
		paths := []string{}
		var files []string
		for _, change := range commit.Changes {
			paths = append(paths, change.Path)
			if !change.IsDir {
				files = append(files, change.Path)
			}
		}
		c.Result.Commits = append(c.Result.Commits, protocol.Commit{
			ID: commit.ID, Time: commit.Time, Task: commit.Task, Summary: commit.Summary,
			Changed: paths[:min(len(paths), protocol.MaxReported)], ChangedCount: len(paths),
			ChangedSummary: review.Summarize(ledger, commit.Summary, files),
			Undone:         commit.Undone, Background: commit.Background,
		})
	}
	return nil
}

func (f *Family) selection(c *family.Call) (fsguard.Selection, error) {
	selection := fsguard.Selection{Commit: c.Commit, Task: c.Task}
	name, err := f.relative(c.Path)
	if name != "." {
		selection.Paths = []string{name}
	}
	return selection, err
}

func (f *Family) diffChanges(_ context.Context, c *family.Call) error {
	selection, err := f.selection(c)
	if err != nil {
		return err
	}
	diffOf := plainDiff
	if c.Fold {
		diffOf = foldedDiff
	}
	diff, stale, err := diffOf(f.workspace.Agent(), selection)
	if len(stale) > 0 {
		c.Result.Truncated = true
		c.Notice("Ask again later: " + owner.LeftOut(stale) + ".")
	}
	if len(diff) > maxDiff {
		lastLineEnd := strings.LastIndexByte(diff[:maxDiff], '\n')
		diff = diff[:lastLineEnd+1]
		c.Result.Truncated = true
		c.Notice(`The diff is cut short; ask for one "path" at a time.`)
	}
	c.Result.Diff = diff
	return err
}

// plainDiff returns each selected commit's changes in turn, or those that wait, as git would apply them.
func plainDiff(ledger fsguard.Ledger, s fsguard.Selection) (diff string, stale []string, err error) {
	var changes []fsguard.Change
	if s.Commit == "" && s.Task == "" {
		changes, err = ledger.Changes()
	} else {
		_, changes, err = owner.Committed(ledger, s)
	}
	if err != nil {
		return "", nil, err
	}
	return ledger.DiffUnchanged(fsguard.Under(changes, s.Paths...))
}

// foldedDiff returns the review that the owner would see, which marks its own stale paths.
func foldedDiff(ledger fsguard.Ledger, s fsguard.Selection) (diff string, stale []string, err error) {
	query := review.Query{Task: s.Task, Commit: s.Commit, Paths: s.Paths}
	query.Waiting = s.Task == "" && s.Commit == ""
	opened, err := review.Source{Ledger: ledger}.Open(query)
	if _, missing := errors.AsType[*review.NotFoundError](err); missing {
		return plainDiff(ledger, s) // which also shows an undo
	}
	if err != nil || opened.Task.State == "" {
		return "", nil, err
	}
	return opened.Text(review.Style{ForAgent: true}), nil, nil
}

func (f *Family) undoChanges(_ context.Context, c *family.Call) error {
	selection, err := f.selection(c)
	if err != nil {
		return err
	}
	outcome, err := f.workspace.Agent().Undo(selection)
	if err == nil && outcome.Incomplete != "" {
		err = protocol.Errorf(protocol.NotFound, "%s", outcome.Incomplete)
	}
	return c.Record(outcome, err)
}
