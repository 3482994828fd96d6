//go:build linux

package daemon

import (
	"cmp"
	"context"
	"strings"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/protocol"
)

const (
	defaultCommits = 20
	maxDiff        = protocol.DefaultOutput
)

func (d *Daemon) listChanges(_ context.Context, c *call) error {
	ledger := d.workspace.Agent()
	changes, err := ledger.Changes()
	if err != nil {
		return err
	}
	commits, err := ledger.Commits(cmp.Or(c.Limit, defaultCommits))
	if err != nil {
		return err
	}
	if len(changes) > defaultEntries {
		changes, c.result.Truncated = changes[:defaultEntries], true
	}
	c.result.Pending, c.result.Commits = []protocol.Change{}, []protocol.Commit{}
	for _, change := range changes {
		c.result.Pending = append(c.result.Pending, protocol.Change{Path: change.Path, Kind: string(change.Kind), State: string(change.State)})
	}
	for _, commit := range commits {
		paths := []string{}
		for _, change := range commit.Changes[:min(len(commit.Changes), protocol.MaxReported)] {
			paths = append(paths, change.Path)
		}
		c.result.Commits = append(c.result.Commits, protocol.Commit{
			ID: commit.ID, Time: commit.Time, Task: commit.Task, Summary: commit.Summary,
			Changed: paths, ChangedCount: len(commit.Changes), Undone: commit.Undone,
		})
	}
	return nil
}

func (d *Daemon) selection(c *call) (fsguard.Selection, error) {
	selection := fsguard.Selection{Commit: c.Commit, Task: c.Task}
	name, err := d.relative(c.Path)
	if name != "." {
		selection.Paths = []string{name}
	}
	return selection, err
}

func (d *Daemon) diffChanges(_ context.Context, c *call) error {
	selection, err := d.selection(c)
	if err != nil {
		return err
	}
	ledger := d.workspace.Agent()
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
		diff, c.result.Truncated = diff[:strings.LastIndexByte(diff[:maxDiff], '\n')+1], true
		c.notice(`The diff is cut short; ask for one "path" at a time.`)
	}
	c.result.Diff = diff
	return err
}

func (d *Daemon) undoChanges(_ context.Context, c *call) error {
	selection, err := d.selection(c)
	if err != nil {
		return err
	}
	return c.record(d.workspace.Agent().Undo(selection))
}
