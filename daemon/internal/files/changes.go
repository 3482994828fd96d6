//go:build linux

package files

import (
	"cmp"
	"context"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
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
	changes, err := ledger.Changes()
	if err != nil {
		return err
	}
	commits, err := ledger.Commits(cmp.Or(c.Limit, defaultCommits))
	if err != nil {
		return err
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
		for _, change := range commit.Changes[:min(len(commit.Changes), protocol.MaxReported)] {
			paths = append(paths, change.Path)
		}
		c.Result.Commits = append(c.Result.Commits, protocol.Commit{
			ID: commit.ID, Time: commit.Time, Task: commit.Task, Summary: commit.Summary,
			Changed: paths, ChangedCount: len(commit.Changes), Undone: commit.Undone, Background: commit.Background,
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
	ledger := f.workspace.Agent()
	var changes []fsguard.Change
	if c.Commit == "" && c.Task == "" {
		changes, err = ledger.Changes()
	} else {
		_, changes, err = owner.Committed(ledger, selection)
	}
	if err != nil {
		return err
	}
	if selection.Paths != nil {
		changes = fsguard.Under(changes, selection.Paths...)
	}
	diff, err := ledger.Diff(changes)
	if len(diff) > maxDiff {
		lastLineEnd := strings.LastIndexByte(diff[:maxDiff], '\n')
		diff = diff[:lastLineEnd+1]
		c.Result.Truncated = true
		c.Notice(`The diff is cut short; ask for one "path" at a time.`)
	}
	c.Result.Diff = diff
	return err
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
