package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

var changeTools = []definition{
	define(Tool{
		Name: "changes_list", ReadOnly: true,
		Description: "List your changes that have not reached the owner's folder, and the recent commits that " +
			"have. A commit here is one step's file changes, and has nothing to do with git.",
	}, (*run).changesList),
	define(Tool{
		Name: "changes_diff", ReadOnly: true,
		Description: "Show the net diff of a commit or a task from changes_list, or without one of the changes that " +
			"wait for the owner. A generated directory takes one line, unless you give its path.",
	}, (*run).changesDiff),
	define(Tool{
		Name: "changes_undo",
		Description: "Take back the file changes of a commit from changes_list, by default the latest that a " +
			"tool or a command made, not a background process. It stops rather than lose an edit made since.",
	}, (*run).changesUndo),
}

const mostCommits = 20

// states explains those that their name does not.
var states = map[string]string{
	protocol.SetAside: "set aside, and not in the workspace",
	"conflict":        "a conflict: the version that was replaced is kept",
}

func (r *run) changesList(ctx context.Context, _ noInput) error {
	res, err := r.client.Do(ctx, &protocol.Request{Type: protocol.OpChangesList, Limit: mostCommits, Fold: true})
	if err != nil {
		return err
	}
	if len(res.Pending) == 0 {
		r.say("Nothing waits for the owner.")
	} else {
		r.say("Waiting for the owner to apply or discard:")
	}
	shown := r.sayLines(len(res.Pending), r.room/2, func(i int) string {
		change := res.Pending[i]
		state := cmp.Or(states[change.State], change.State)
		return fmt.Sprintf("  %s %s (%s)", change.Kind, visible(change.Path), state)
	})
	if shown < len(res.Pending) {
		r.say("  and %d more", len(res.Pending)-shown)
	}
	if len(res.Commits) == 0 {
		r.say("There are no commits.")
	} else {
		r.say("Recent commits, the latest first:")
	}
	r.sayLines(len(res.Commits), r.room/2, func(i int) string {
		c := res.Commits[i]
		line := fmt.Sprintf("  %s at %s", c.ID, c.Time.UTC().Format(time.RFC3339))
		if c.Task != "" {
			line += fmt.Sprintf(", task %q", c.Task)
		}
		if c.Background {
			line += ", in the background"
		}
		if c.Undone {
			line += ", undone"
		}
		changed := changedList(c.ChangedSummary, c.Changed, c.ChangedCount)
		return fmt.Sprintf("%s, by %s: %s", line, shortLine(c.Summary, 100), changed)
	})
	return nil
}

// changedList names changed paths by their summary, if the daemon found noise among them.
func changedList(summary, paths []string, count int) string {
	if len(summary) > 0 {
		return pathList(summary, 0)
	}
	return pathList(paths, count)
}

type diffInput struct {
	Commit string `arg:"commit" doc:"A commit's id."`
	Task   string `arg:"task" doc:"A task's label, for all of its commits."`
	Path   string `arg:"path" doc:"Show only this file or directory."`
}

func (r *run) changesDiff(ctx context.Context, in diffInput) error {
	res, err := r.client.Do(ctx, &protocol.Request{
		Type: protocol.OpChangesDiff, Commit: in.Commit, Task: in.Task, Path: in.Path, Fold: true,
	})
	if err != nil {
		return err
	}
	var lines []string
	for line := range strings.Lines(res.Diff) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	r.sayList(len(lines), res.Truncated,
		"There are no differences. For changes that have reached the owner's folder, name a commit from changes_list.",
		"Give a path to see the lines of one file.", func(i int) string { return shortLine(lines[i], longestMatch) })
	return nil
}

type undoInput struct {
	Commit string `arg:"commit" doc:"A commit's id; by default the latest."`
	Task   string `arg:"task" doc:"A task's label, to take back all of its commits."`
}

func (r *run) changesUndo(ctx context.Context, in undoInput) error {
	outcome, err := r.client.Undo(ctx, agentlink.Selection(in))
	if outcome.ChangedCount > 0 {
		r.say("Undone. Restored %s: %s", plural(outcome.ChangedCount, "path"),
			changedList(outcome.ChangedSummary, outcome.Changed, outcome.ChangedCount))
	} else if err == nil {
		r.say("Undone. No file had to change.")
	}
	if len(outcome.Conflicts) > 0 {
		r.say("Not restored: %s", pathList(outcome.Conflicts, 0))
		outcome.Conflicts = nil // they are no clash with the owner
	}
	r.sayOutcome(outcome)
	return err
}
