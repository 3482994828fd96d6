//go:build linux

package fsguard

import (
	"errors"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Command is a command that runs on the mount. Call exactly one of its methods,
// once its processes have exited or been killed.
type Command struct {
	w     *Workspace
	label Label
	// id names its checkpoint, and then its set-aside group.
	id string
	// fullAtStart is how many writes Config.MaxDelta had refused when it began.
	fullAtStart uint64
}

// Refresh makes running processes see every edit that the owner saved before the call.
func (w *Workspace) Refresh() { w.tree.Sync() }

// Begin comes before a command starts. The command then sees every edit that the
// owner saved before the call.
func (w *Workspace) Begin(label Label) *Command {
	c := &Command{w: w, label: label, id: newGroupID(), fullAtStart: w.tree.Full()}
	w.tree.Sync()
	tx, err := w.tree.Begin()
	if err != nil {
		return c // the workspace is closed, which ending the command reports
	}
	defer w.end(tx)
	_ = w.retrySetAside(tx) // the command's commit reports a failure
	w.tracker.begin(c)
	tx.RunningSince(w.tracker.oldestStart())
	return c
}

// end ends a Tx. The delta can be rolled back only for a command that runs alone,
// and such a command gets its checkpoint here.
func (w *Workspace) end(tx *tree.Tx) {
	if c := w.tracker.soleCommand(); c != nil && w.delta.CheckpointID() == "" {
		w.tree.ForgetWriters()
		w.delta.Begin(delta.About{ID: c.id, Time: time.Now(), Task: c.label.Task, Summary: c.label.Summary})
	}
	if w.quiet.postponed && w.tracker.idle() {
		w.awaitQuiet()
	}
	tx.End()
}

// endCheckpoint keeps what was written since the checkpoint, unless that is still
// to be set aside.
func (w *Workspace) endCheckpoint(tx *tree.Tx) error {
	if w.unfinished != nil {
		return nil
	}
	return tx.Do(w.delta.End)
}

// finish ends the command with do, which learns whether anything was written meanwhile.
func (c *Command) finish(do func(tx *tree.Tx, sawWrites bool) (Outcome, error)) (Outcome, error) {
	w := c.w
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, err
	}
	defer w.end(tx)
	sawWrites, wasRunning := w.tracker.end(c)
	if !wasRunning {
		return Outcome{}, errors.New("the command has already ended")
	}
	tx.RunningSince(w.tracker.oldestStart())
	outcome, err := do(tx, sawWrites)
	// Rolling back another command's checkpoint would now take this one's writes too.
	if id := w.delta.CheckpointID(); id == c.id || id != "" && sawWrites {
		err = errors.Join(err, w.endCheckpoint(tx))
	}
	outcome.Full = w.tree.Full() > c.fullAtStart
	return outcome, err
}

// Commit is for a command that exited by itself. It commits the whole delta, or
// in review mode reports what is now pending. After an error the changes are kept.
func (c *Command) Commit() (Outcome, error) {
	w := c.w
	return c.finish(func(tx *tree.Tx, sawWrites bool) (Outcome, error) {
		if !sawWrites && !w.tracker.idle() {
			return Outcome{}, nil // what there is belongs to a command that is still running
		}
		return w.disposeAll(tx, c.label)
	})
}

// Keep leaves a command's changes in the workspace, to go with a later commit.
func (c *Command) Keep() Outcome {
	// After an error the checkpoint stays in the journal, so at worst a crash sets them aside.
	outcome, _ := c.finish(func(_ *tree.Tx, sawWrites bool) (Outcome, error) {
		return c.kept(sawWrites), nil
	})
	return outcome
}

func (c *Command) kept(sawWrites bool) Outcome {
	if !sawWrites {
		return Outcome{}
	}
	return outcomeOf(Kept, c.w.unreported())
}

// SetAside is for a command that was stopped. It takes the command's changes out
// of the workspace, to where the owner can still apply them. If something else was
// writing at the same time, it keeps everything instead.
//
// If the changes cannot be moved, as on a full disk, it returns the error and Kept.
// Nothing is then committed until a later attempt has set them aside.
func (c *Command) SetAside(reason string) (Outcome, error) {
	w := c.w
	background := w.config.Background != nil && w.config.Background()
	return c.finish(func(tx *tree.Tx, sawWrites bool) (Outcome, error) {
		alone := w.delta.CheckpointID() == c.id && !w.tracker.anySawWrites()
		if !alone || background && w.tree.WriterAlive() {
			return c.kept(sawWrites), nil
		}
		outcome, err := w.setAsideCheckpoint(tx, reason)
		if errors.Is(err, errNotSetAside) {
			w.blockCommits(unfinishedWork{checkpoint: c.id, reason: reason, err: err})
			return c.kept(sawWrites), err
		}
		return outcome, err
	})
}

// changed hears of every change to the delta.
func (w *Workspace) changed(path string) {
	w.feed.Changed(path)
	if w.delta.Get(path) == nil {
		w.tracker.forget(path)
	} else {
		w.tracker.markUnreported(path)
	}
	inBackground := w.tracker.countWrite()
	if inBackground {
		w.awaitQuiet()
	}
}

// unreported returns the changed paths that no Outcome has disposed of, sorted.
func (w *Workspace) unreported() []string { return inDelta(w.delta, w.tracker.unreportedPaths()) }
