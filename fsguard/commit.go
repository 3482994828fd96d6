//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/history"
	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/overlay"
)

// A commit's token tells recovery which delta it came from: the live one, with
// the name for any set-aside group, or a set-aside group.
const (
	fromLive  = "live:"
	fromGroup = "group:"
)

func (w *Workspace) groupDir(id string) string { return filepath.Join(w.config.StateDir, "aside", id) }

// ownerSession labels what only the owner could have done, which the agent can
// then not undo.
func (w *Workspace) ownerSession() string { return w.config.Session + " (owner)" }

func (w *Workspace) disposeAll(tx *overlay.Tx, label Label) (Outcome, error) {
	if w.config.Review {
		return w.dispose(tx, label, inDelta(w.delta, slices.Sorted(maps.Keys(w.dirty))))
	}
	return w.dispose(tx, label, w.delta.Paths())
}

// dispose commits those of the sorted paths that may be committed, and reports on all.
func (w *Workspace) dispose(tx *overlay.Tx, label Label, paths []string) (Outcome, error) {
	reasons := w.holds(paths)
	busy := w.busyGitDirs(paths)
	var ready, held, waiting []string
	for _, path := range paths {
		_, dirty := w.dirty[path]
		gitDir, _ := overlay.GitDir(path + "/")
		switch {
		case reasons[path] != "":
			if dirty {
				held = append(held, path)
			}
		case busy[gitDir] && !w.config.Review:
			waiting = append(waiting, path)
			continue
		default:
			ready = append(ready, path)
		}
		delete(w.dirty, path)
	}

	var outcome Outcome
	var err error
	if w.config.Review || len(ready) == 0 {
		outcome, err = outcomeOf(Pending, slices.DeleteFunc(ready, w.isGitLock)), tx.Do(w.delta.End)
	} else {
		outcome, err = w.commit(tx, w.delta, history.Label{Session: w.config.Session, Task: label.Task, Summary: label.Summary}, history.LastWriterWins, ready)
		if err != nil {
			for _, path := range ready {
				w.dirty[path] = struct{}{}
			}
			outcome = outcomeOf(Kept, ready)
			err = errors.Join(fmt.Errorf("the changes are kept in the workspace, but could not be committed: %w", err), tx.Do(w.delta.End))
		}
	}
	if outcome.Held = leaves(held); len(held) > 0 {
		outcome.State = cmp.Or(outcome.State, Pending)
	}
	if len(waiting) > 0 {
		outcome.State = cmp.Or(outcome.State, Kept)
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The changes in %s are kept until git's lock files there are gone.", describePaths(slices.Sorted(maps.Keys(busy)))))
	}
	return outcome, err
}

// commit moves paths of d, the live delta or a set-aside group, into the folder.
func (w *Workspace) commit(tx *overlay.Tx, d *delta.Delta, label history.Label, policy history.Policy, paths []string) (Outcome, error) {
	if err := w.acknowledge(); err != nil {
		return Outcome{}, err
	}
	tx.Quiesce()
	changes, temporary, err := w.plan(d, paths)
	defer d.Abandon(temporary...)
	if err != nil {
		return Outcome{}, err
	}
	token := fromLive + newGroupID()
	if d != w.delta {
		token = fromGroup + d.About.ID
	}
	result, err := w.history.Commit(history.Plan{Label: label, Policy: policy, Token: token, Changes: changes})
	if err != nil {
		return Outcome{}, conflictError(err)
	}
	result.Token = token
	for _, change := range changes {
		// History sets the time only of a directory that it makes.
		if !change.ModTime.IsZero() && overlay.IsDir(change.Base.Mode) {
			mtime := unix.NsecToTimespec(change.ModTime.UnixNano())
			_ = w.folder.Utimes(change.Path, unix.Timespec{Nsec: unix.UTIME_OMIT}, mtime) // not worth failing for
		}
	}
	return w.settle(tx, d, label, result), nil
}

func conflictError(err error) error {
	if _, ok := errors.AsType[*history.ConflictError](err); ok {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return err
}

// settle clears what a commit took from d, and sets aside what it refused. A crash
// leaves the commit's receipt, and the next Open then settles it again.
func (w *Workspace) settle(tx *overlay.Tx, d *delta.Delta, label history.Label, result *history.Result) Outcome {
	outcome := summarize(result)
	var landed []history.Outcome
	var landedPaths, refused []string
	for _, o := range result.Outcomes {
		if o.Status != history.Refused {
			landed, landedPaths = append(landed, o), append(landedPaths, o.Path)
			if d == w.delta {
				delete(w.dirty, o.Path)
			}
		} else if d.Get(o.Path) != nil {
			refused = append(refused, o.Path)
		}
	}

	var err error
	if d != w.delta {
		err = w.clearGroup(d, landedPaths)
	} else {
		err = tx.Landed(landed)
	}
	if len(refused) > 0 {
		id := strings.TrimPrefix(result.Token, fromLive)
		about := delta.About{ID: id, Time: time.Now(), Task: label.Task, Summary: label.Summary, Reason: strings.Join(outcome.Notes, " ")}
		if exportErr := d.Export(w.groupDir(id), about, refused); exportErr != nil {
			outcome.State = cmp.Or(outcome.State, Kept)
			outcome.Notes = append(outcome.Notes, "They are kept in the workspace, since setting them aside failed: "+exportErr.Error()+".")
		} else {
			err = errors.Join(err, w.revert(tx, refused, func() error { return d.Clear(refused) }))
			outcome.SetAside, outcome.Group = leaves(refused), id
			if outcome.State == "" {
				outcome.State, outcome.Changed = SetAside, outcome.SetAside
			}
		}
	}
	w.unacknowledged = label.Session
	if err = cmp.Or(err, w.acknowledge()); err != nil {
		w.warn("A commit reached the folder, but recording that failed and will be tried again: " + err.Error() + ".")
	}
	return outcome
}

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

// recover finishes what a crash cut short: first a commit, then a command.
func (w *Workspace) recover() error {
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	for _, session := range []string{w.config.Session, w.ownerSession()} {
		result, err := w.history.Receipt(session)
		if err != nil {
			return err
		}
		if result == nil {
			continue
		}
		label := history.Label{Session: session}
		if id, ok := strings.CutPrefix(result.Token, fromGroup); ok {
			err = w.inGroup(id, func(group *delta.Delta) error {
				w.settle(tx, group, label, result)
				return nil
			})
			if err != nil && !errors.Is(err, errNoGroup) {
				return err
			}
		} else if strings.HasPrefix(result.Token, fromLive) {
			outcome := w.settle(tx, w.delta, label, result)
			w.events.send(Event{Background: &outcome})
		}
		w.unacknowledged = session
		if err := w.acknowledge(); err != nil {
			return err
		}
	}
	if w.delta.CheckpointID() != "" {
		outcome, err := w.setAsideCheckpoint(tx, "Towline stopped while the command was running.")
		if err != nil {
			return err // keeping them would commit half of the command
		}
		if outcome.State != "" {
			w.events.send(Event{Background: &outcome})
		}
	}
	if !w.config.Review {
		paths := w.delta.Paths()
		held := w.holds(paths)
		for _, path := range paths {
			if held[path] == "" {
				w.dirty[path] = struct{}{}
			}
		}
	}
	return nil
}
