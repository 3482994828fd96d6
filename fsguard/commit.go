//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// A commit's token tells recovery which delta it came from.
const (
	fromLive  = "live:"  // followed by the ID of the group for any changes that are refused
	fromGroup = "group:" // followed by the ID of the set-aside group
)

// ownerSession labels what only the owner could have done, which the agent can
// then not undo.
func (w *Workspace) ownerSession() string { return w.config.Session + " (owner)" }

// dispose commits those of the sorted paths that may be committed, and reports on all.
func (w *Workspace) dispose(tx *tree.Tx, author *delta.Author, paths []string) (Outcome, error) {
	if w.halts > 0 && !w.config.Review {
		w.keep(paths...)
		return outcomeOf(Kept, paths), nil
	}
	reasons := w.holds(paths)
	busy := w.busyRepositories(paths)
	var ready, held []string
	waitsForLock := false
	for _, path := range paths {
		switch {
		case reasons[path] != "":
			if w.isUnreported(path) {
				held = append(held, path)
			}
		case !w.config.Review && busy[guard.Classify(path).Repository]:
			waitsForLock = true
			w.forget(path)
			w.keep(path)
			continue
		case !w.isLock(path):
			ready = append(ready, path)
		}
		w.forget(path)
	}

	if w.config.Review {
		ready = w.dropRefreshedIndexes(tx, ready)
	}
	outcome, err := w.commitReady(tx, author, ready)
	outcome.Held = leaves(held)
	if len(held) > 0 {
		outcome.State = cmp.Or(outcome.State, Pending)
	}
	if waitsForLock {
		outcome.State = cmp.Or(outcome.State, Kept)
		dirs := describePaths(slices.Sorted(maps.Keys(busy)))
		outcome.notef("The changes in %s are kept until git's lock files there are gone.", dirs)
	}
	return outcome, err
}

// commitReady commits paths of the live delta, or in review mode leaves them pending.
func (w *Workspace) commitReady(tx *tree.Tx, author *delta.Author, paths []string) (Outcome, error) {
	if w.config.Review || len(paths) == 0 {
		return outcomeOf(Pending, paths), nil
	}
	outcome, err := w.commit(tx, w.delta, w.labelOf(author), history.LastWriterWins, paths, nil)
	if err == nil {
		return outcome, nil
	}
	w.keep(paths...)
	err = fmt.Errorf("the changes stay in the workspace, uncommitted: %w", err)
	return outcomeOf(Kept, paths), err
}

// commit moves paths of d, the live delta or a set-aside group, into the folder. Those in
// overwrite replace the owner's changes under any policy.
func (w *Workspace) commit(
	tx *tree.Tx, d *delta.Delta, label history.Label, policy history.Policy, paths []string, overwrite map[string]bool,
) (Outcome, error) {
	if d == w.delta && w.unfinished != nil {
		return Outcome{}, w.unfinished.err
	}
	tx.Quiesce()
	changes, temporary, err := w.plan(d, paths)
	defer d.Abandon(temporary...)
	if err != nil {
		return Outcome{}, err
	}
	for i := range changes {
		changes[i].Overwrite = overwrite[changes[i].Path]
	}
	token := fromLive + newGroupID()
	if d != w.delta {
		token = fromGroup + d.About.ID
	}
	result, err := w.commitPlan(history.Plan{Label: label, Policy: policy, Token: token, Changes: changes})
	if err != nil {
		return Outcome{}, err
	}
	result.Token = token
	for _, change := range changes {
		// History sets the time only of a directory that it makes.
		if !change.ModTime.IsZero() && tree.IsDir(change.Base.Mode) {
			mtime := unix.NsecToTimespec(change.ModTime.UnixNano())
			_ = w.folder.Utimes(change.Path, unix.Timespec{Nsec: unix.UTIME_OMIT}, mtime) // not worth failing for
		}
	}
	outcome := w.settle(tx, d, label, result)
	w.tellOwner(result, &outcome, label.AppliedFrom != "")
	w.restampIndexes(tx, changes)
	return outcome, nil
}

// commitPlan hands a plan to the history, if the folder is still in its place.
func (w *Workspace) commitPlan(plan history.Plan) (*history.Result, error) {
	if err := w.acknowledge(); err != nil {
		return nil, err
	}
	if err := w.CheckFolder(); err != nil {
		return nil, err
	}
	result, err := w.history.Commit(plan)
	return result, conflictError(err)
}

// announce tells the mount and the watchers of a commit that bypassed the live delta.
func (w *Workspace) announce(tx *tree.Tx, result *history.Result) {
	for _, o := range result.Outcomes {
		tx.Recheck(o.Path)
		w.feed.Changed(o.Path)
	}
}

func conflictError(err error) error {
	if _, ok := errors.AsType[*history.ConflictError](err); ok {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return err
}

// settle clears what a commit took from d, and sets aside what it refused. A crash
// leaves the commit's receipt, and the next Open then settles it again.
func (w *Workspace) settle(tx *tree.Tx, d *delta.Delta, label history.Label, result *history.Result) Outcome {
	outcome := summarize(result)
	var landed []history.Outcome
	var landedPaths, refused []string
	for _, o := range result.Outcomes {
		if o.Status != history.Refused {
			landed = append(landed, o)
			landedPaths = append(landedPaths, o.Path)
		} else if d.Get(o.Path) != nil {
			refused = append(refused, o.Path)
		}
	}

	var err error
	if d == w.delta {
		for _, path := range landedPaths {
			w.overtake(path)
			w.forget(path)
		}
		err = tx.Landed(landed)
	} else {
		err = w.clearGroup(d, landedPaths)
		w.announce(tx, result)
	}
	if len(refused) > 0 {
		about := delta.About{
			ID: strings.TrimPrefix(result.Token, fromLive), Time: time.Now(),
			Task: label.Task, Summary: label.Summary, Reason: strings.Join(outcome.Notes, " "),
		}
		err = errors.Join(err, w.setAsideRefused(tx, d, about, refused, &outcome))
	}
	w.unacknowledged = label.Session
	err = errors.Join(err, w.acknowledge())
	if err != nil {
		w.warn("A commit reached the folder, but recording that failed and will be tried again: " + err.Error() + ".")
	}
	return outcome
}

// setAsideRefused moves what a commit refused to a group, and adds that to its outcome.
func (w *Workspace) setAsideRefused(
	tx *tree.Tx, d *delta.Delta, about delta.About, refused []string, outcome *Outcome,
) error {
	if err := d.Export(w.groupDir(about.ID), about, refused); err != nil {
		// This is finished work, and the next commit judges it again.
		w.keep(refused...)
		outcome.State = cmp.Or(outcome.State, Kept)
		outcome.notef("They are kept in the workspace, since setting them aside failed: %v.", err)
		return nil
	}
	outcome.SetAside, outcome.Group = leaves(refused), about.ID
	if outcome.State == "" {
		outcome.State, outcome.Changed = SetAside, outcome.SetAside
	}
	return w.revert(tx, refused, func() error { return d.Clear(refused) })
}

// acknowledge drops the last commit's receipt, once the delta's journal has caught up.
func (w *Workspace) acknowledge() error {
	if w.unacknowledged == "" {
		return nil
	}
	if err := w.delta.CatchUp(); err != nil {
		return err
	}
	if err := w.history.Acknowledge(w.unacknowledged); err != nil {
		return err
	}
	w.unacknowledged = ""
	return nil
}
