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

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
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
	w.overdue = false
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
		case !w.isGitLock(path):
			ready = append(ready, path)
		}
		delete(w.dirty, path)
	}

	var outcome Outcome
	var err error
	if w.config.Review || len(ready) == 0 {
		outcome, err = outcomeOf(Pending, ready), tx.Do(w.delta.End)
	} else {
		outcome, err = w.commit(tx, w.delta, history.Label{Session: w.config.Session, Task: label.Task, Summary: label.Summary}, history.LastWriterWins, ready)
		if err != nil {
			for _, path := range ready {
				w.dirty[path] = struct{}{}
			}
			outcome = outcomeOf(Kept, ready)
			err = errors.Join(fmt.Errorf("the changes stay in the workspace, uncommitted: %w", err), tx.Do(w.delta.End))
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

// announce tells the mount and the watchers of a commit that bypassed the live delta.
func (w *Workspace) announce(tx *overlay.Tx, result *history.Result) {
	for _, o := range result.Outcomes {
		tx.Recheck(o.Path)
		w.feed.Hint(o.Path)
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
		w.announce(tx, result)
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
