//go:build linux

package fsguard

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/overlay"
)

// quietPeriod is how long background processes must stop writing before their
// changes are committed.
const quietPeriod = 500 * time.Millisecond

// Command is a command that runs on the mount. Call exactly one of its methods,
// once its processes have exited or been killed.
type Command struct {
	w     *Workspace
	label Label
	// id names its checkpoint, and then its set-aside group.
	id string
	// writes and full are the workspace's counts when it began.
	writes, full uint64
	began        time.Time
}

// Refresh makes running processes see every edit that the owner saved before the call.
func (w *Workspace) Refresh() { w.tree.Sync() }

// Begin comes before a command starts. The command then sees every edit that the
// owner saved before the call.
func (w *Workspace) Begin(label Label) *Command {
	c := &Command{w: w, label: label, id: newGroupID(), full: w.tree.Full()}
	w.tree.Sync()
	if tx, err := w.tree.Begin(); err == nil {
		c.writes, c.began = w.writes, time.Now()
		w.running[c] = struct{}{}
		tx.RunningSince(w.oldestStart())
		w.end(tx)
	}
	return c
}

func (w *Workspace) oldestStart() (oldest time.Time) {
	for c := range w.running {
		if oldest.IsZero() || c.began.Before(oldest) {
			oldest = c.began
		}
	}
	return oldest
}

func newGroupID() string {
	var id [5]byte
	rand.Read(id[:])
	return "s" + hex.EncodeToString(id[:])
}

// end ends a Tx. Writes cannot be told apart by command, so the delta can be rolled
// back only for one that runs alone, and it gets its checkpoint here.
func (w *Workspace) end(tx *overlay.Tx) {
	if len(w.running) == 1 && w.delta.CheckpointID() == "" {
		for c := range w.running {
			if c.writes == w.writes {
				w.tree.ForgetWriters()
				w.delta.Begin(delta.About{ID: c.id, Time: time.Now(), Task: c.label.Task, Summary: c.label.Summary})
			}
		}
	}
	if w.overdue && len(w.running) == 0 && w.quiet == nil {
		w.awaitQuiet()
	}
	tx.End()
}

func (c *Command) finish(do func(tx *overlay.Tx) (Outcome, error)) (Outcome, error) {
	w := c.w
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, err
	}
	defer w.end(tx)
	if _, running := w.running[c]; !running {
		return Outcome{}, errors.New("the command has already ended")
	}
	delete(w.running, c)
	tx.RunningSince(w.oldestStart())
	outcome, err := do(tx)
	if id := w.delta.CheckpointID(); id == c.id || id != "" && c.writes != w.writes {
		err = errors.Join(err, tx.Do(w.delta.End))
	}
	outcome.Full = w.tree.Full() > c.full
	return outcome, err
}

// Commit is for a command that exited by itself. It commits the whole delta, or
// in review mode reports what is now pending. After an error the changes are kept.
func (c *Command) Commit() (Outcome, error) {
	w := c.w
	return c.finish(func(tx *overlay.Tx) (Outcome, error) {
		if len(w.dirty) == 0 || c.writes == w.writes && len(w.running) > 0 {
			return Outcome{}, nil // what there is belongs to a command that is still running
		}
		return w.disposeAll(tx, c.label)
	})
}

// Keep leaves a command's changes in the workspace, to go with a later commit.
func (c *Command) Keep() Outcome {
	outcome, _ := c.finish(c.keep) // at worst, a crash now would set them aside
	return outcome
}

func (c *Command) keep(*overlay.Tx) (Outcome, error) {
	w := c.w
	if c.writes == w.writes {
		return Outcome{}, nil
	}
	return outcomeOf(Kept, inDelta(w.delta, slices.Sorted(maps.Keys(w.dirty)))), nil
}

// SetAside is for a command that was stopped. It takes the command's changes out
// of the workspace, to where the owner can still apply them. If something else was
// writing at the same time, it keeps everything instead.
func (c *Command) SetAside(reason string) (Outcome, error) {
	w := c.w
	background := w.config.Background != nil && w.config.Background()
	return c.finish(func(tx *overlay.Tx) (Outcome, error) {
		overlapped := w.delta.CheckpointID() != c.id || background && w.tree.WriterAlive()
		for other := range w.running {
			overlapped = overlapped || other.writes != w.writes
		}
		if overlapped {
			return c.keep(tx)
		}
		outcome, err := w.setAsideCheckpoint(tx, reason)
		if err != nil && outcome.State == "" {
			outcome, _ = c.keep(tx)
		}
		return outcome, err
	})
}

func (w *Workspace) setAsideCheckpoint(tx *overlay.Tx, reason string) (Outcome, error) {
	about, touched := w.delta.Checkpoint()
	if len(touched) == 0 {
		return Outcome{}, tx.Do(w.delta.End)
	}
	about.Reason = reason
	paths := slices.DeleteFunc(inDelta(w.delta, slices.Clone(touched)), w.isGitLock)
	outcome := outcomeOf(SetAside, paths)
	if len(paths) > 0 {
		tx.Quiesce()
		if err := w.delta.Export(w.groupDir(about.ID), about, withParents(w.delta, paths)); err != nil {
			return Outcome{}, fmt.Errorf("setting the changes aside: %w", err)
		}
		outcome.SetAside, outcome.Group = outcome.Changed, about.ID
	}
	return outcome, w.revert(tx, touched, w.delta.Rollback)
}

// revert takes back the agent's work on paths, by way of do.
func (w *Workspace) revert(tx *overlay.Tx, paths []string, do func() error) error {
	err := tx.Revert(paths, do)
	for _, path := range paths {
		if w.delta.Get(path) == nil {
			delete(w.dirty, path)
		}
		w.feed.Hint(path)
	}
	return err
}

// changed hears of every change to the delta.
func (w *Workspace) changed(path string) {
	w.feed.Hint(path)
	if w.delta.Get(path) == nil {
		delete(w.dirty, path)
	} else {
		w.dirty[path] = struct{}{}
	}
	if w.direct {
		return
	}
	w.writes++
	if len(w.running) == 0 && w.quiet == nil {
		w.awaitQuiet()
	}
}

func (w *Workspace) awaitQuiet() {
	w.writesAtTimer, w.overdue = w.writes, false
	w.background.Add(1)
	w.quiet = time.AfterFunc(quietPeriod, func() {
		defer w.background.Done()
		w.commitQuiet(false)
	})
}

// commitQuiet commits what background processes wrote, if they have stopped.
func (w *Workspace) commitQuiet(closing bool) {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return
	}
	defer w.end(tx)
	if w.quiet == nil {
		return
	}
	if w.quiet.Stop() {
		w.background.Done()
	}
	w.quiet = nil
	switch {
	case len(w.dirty) == 0:
	case len(w.running) > 0:
		w.overdue = !closing // unless the command's commit takes them
	case w.writes != w.writesAtTimer && !closing:
		w.awaitQuiet()
	default:
		outcome, err := w.disposeAll(tx, Label{Summary: "background processes"})
		if err != nil {
			w.warn("The commit of what background processes wrote failed: " + err.Error() + ".")
		} else if outcome.State != "" {
			w.events.send(Event{Background: &outcome})
		}
	}
}
