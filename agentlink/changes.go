package agentlink

import (
	"context"

	"github.com/towline-dev/towline/protocol"
)

// Changes returns the changes that have not reached the owner's folder, and the
// recent commits that have, the latest first.
func (c *Client) Changes(ctx context.Context) (pending []protocol.Change, commits []protocol.Commit, err error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpChangesList})
	if err != nil {
		return nil, nil, err
	}
	return res.Pending, res.Commits, nil
}

// Selection picks one commit, or else every commit of a task (see [WithTask]).
type Selection struct {
	Commit, Task string
}

// Diff returns the selected commits in unified format, and reports whether the
// daemon's limit cut it. An empty selection means the pending changes.
func (c *Client) Diff(ctx context.Context, s Selection) (diff string, truncated bool, err error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpChangesDiff, Commit: s.Commit, Task: s.Task})
	if err != nil {
		return "", false, err
	}
	return res.Diff, res.Truncated, nil
}

// Undo takes back the selected commits. An empty selection means the latest that a
// request made. If part of them is no longer kept, it restores the rest, and returns
// that Outcome together with an error.
func (c *Client) Undo(ctx context.Context, s Selection) (Outcome, error) {
	return c.change(ctx, &protocol.Request{Type: protocol.OpChangesUndo, Commit: s.Commit, Task: s.Task})
}

// Watcher reports changes under a path, the owner's included. It holds nothing
// that needs closing, and is not safe for concurrent use.
type Watcher struct {
	client       *Client
	path, cursor string
}

// Watch starts watching path. Every change after it returns is reported.
func (c *Client) Watch(ctx context.Context, path string) (*Watcher, error) {
	res, err := c.Do(ctx, &protocol.Request{Type: protocol.OpWatch, Path: path})
	if err != nil {
		return nil, err
	}
	return &Watcher{client: c, path: path, cursor: res.Cursor}, nil
}

// Next waits for changes. If missed is true, some were not kept for long
// enough, and the caller should look at the files afresh.
func (w *Watcher) Next(ctx context.Context) (events []protocol.Event, missed bool, err error) {
	for {
		res, err := w.client.Do(ctx, &protocol.Request{
			Type: protocol.OpWatch, Path: w.path, Cursor: w.cursor, Wait: protocol.MaxWait,
		})
		if err != nil {
			return nil, false, err
		}
		w.cursor = res.Cursor
		if len(res.Events) > 0 || res.Truncated {
			return res.Events, res.Truncated, nil
		}
	}
}

// TaskOf returns the label that [WithTask] put in ctx, or "".
func TaskOf(ctx context.Context) string {
	label, _ := ctx.Value(taskKey{}).(string)
	return label
}
