//go:build linux

package fsguard

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// unfinishedWork is work that had to be set aside, and could not be.
type unfinishedWork struct {
	// checkpoint marks where the work began. Without one, it is all that could land.
	checkpoint string
	reason     string
	// err is why the last attempt failed.
	err error
}

// Halt is for a caller that is about to kill every process. From now on no change
// lands unless the owner applies it, even after a crash.
//
// Call finish once, when the processes are dead. It sets aside, for the given
// reason, all that would otherwise land by itself, and lets commits go on. Held
// changes, and in review mode pending ones, stay. It fails as [Command.SetAside] does.
func (w *Workspace) Halt(reason string) (finish func() (Outcome, error)) {
	tx, err := w.tree.Begin()
	if err != nil {
		return func() (Outcome, error) { return Outcome{}, err }
	}
	defer w.end(tx)
	w.halts++
	w.updateHaltFile()
	return func() (Outcome, error) { return w.finishHalt(reason) }
}

func (w *Workspace) finishHalt(reason string) (Outcome, error) {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, err
	}
	defer w.end(tx)
	w.halts--
	defer w.updateHaltFile()
	var outcome Outcome
	err = w.retrySetAside(tx)
	if err == nil {
		outcome, err = w.setAsidePaths(tx, w.landable(), reason)
	}
	if errors.Is(err, errNotSetAside) {
		w.blockCommits(unfinishedWork{reason: reason, err: err})
		return outcomeOf(Kept, w.unreported()), err
	}
	return outcome, err
}

// landable returns the paths that a later commit would take without the owner, sorted.
func (w *Workspace) landable() []string {
	if w.config.Review {
		return nil
	}
	paths := w.delta.Paths()
	held := w.holds(paths)
	paths = slices.DeleteFunc(paths, func(path string) bool { return held[path] != "" })
	return withRemovedParents(w.delta, paths)
}

// blockCommits keeps everything from landing until the work has been set aside.
func (w *Workspace) blockCommits(work unfinishedWork) {
	if w.unfinished == nil {
		w.unfinished = &work
		w.warn("The agent's " + work.err.Error() + ". Free some space in " + w.config.StateDir + ", or mend its disk.")
	} else if !w.config.Review {
		w.unfinished.checkpoint = "" // no one checkpoint covers both failures
	}
	w.updateHaltFile()
}

// retrySetAside returns nil if no unfinished work is left in the delta, and reports
// any that it sets aside as an event.
func (w *Workspace) retrySetAside(tx *tree.Tx) error {
	outcome, err := w.setAsideUnfinished(tx)
	w.report(outcome)
	return err
}

func (w *Workspace) setAsideUnfinished(tx *tree.Tx) (outcome Outcome, err error) {
	work := w.unfinished
	switch {
	case work == nil:
		return Outcome{}, nil
	case !w.tracker.idle():
		return Outcome{}, work.err // files must not vanish from under a running command
	case work.checkpoint != "" && work.checkpoint == w.delta.CheckpointID():
		outcome, err = w.setAsideCheckpoint(tx, work.reason)
	default:
		outcome, err = w.setAsidePaths(tx, w.landable(), work.reason)
	}
	if errors.Is(err, errNotSetAside) {
		work.err = err
		return Outcome{}, err
	}
	w.unfinished = nil
	w.updateHaltFile()
	return outcome, err
}

// haltFile, if it exists, tells the next Open to set aside all that could land.
func (w *Workspace) haltFile() string { return filepath.Join(w.config.StateDir, "halted") }

// updateHaltFile ignores errors, since this process blocks commits without the file.
// The file is empty, so that a full disk has room for it.
func (w *Workspace) updateHaltFile() {
	if w.halts > 0 || w.unfinished != nil {
		_ = os.WriteFile(w.haltFile(), nil, 0o600)
	} else {
		_ = os.Remove(w.haltFile())
	}
}

// alreadyWarnedOf reports an error of which the owner was warned when it first arose.
func alreadyWarnedOf(err error) bool {
	return errors.Is(err, errNotSetAside) || errors.Is(err, ErrFolderGone)
}
