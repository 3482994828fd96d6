//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

const haltedReason = "The processes that made them were stopped."

// unfinishedWork is work that had to be set aside, and could not be.
type unfinishedWork struct {
	// authors are the stopped commands whose work it is.
	authors []*delta.Author
	// haltReason is set if it is also all that could land, and is why.
	haltReason string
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
	defer w.awaitQuiet()
	var outcome Outcome
	err = w.retrySetAside(tx)
	if err == nil {
		outcome, err = w.setAsidePaths(tx, w.landable(), reason)
	}
	if errors.Is(err, errNotSetAside) {
		w.blockCommits(nil, cmp.Or(reason, haltedReason), err)
		return outcomeOf(Kept, w.landable()), err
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
func (w *Workspace) blockCommits(authors []*delta.Author, haltReason string, err error) {
	if w.unfinished == nil {
		w.unfinished = &unfinishedWork{err: err}
		w.warn("The agent's " + err.Error() + ". Free some space in " + w.config.StateDir + ", or mend its disk.")
	}
	work := w.unfinished
	work.authors = append(work.authors, authors...)
	work.haltReason = cmp.Or(work.haltReason, haltReason)
	w.updateHaltFile()
}

// retrySetAside returns nil if no unfinished work is left in the delta, and reports
// any that it sets aside as an event.
func (w *Workspace) retrySetAside(tx *tree.Tx) error {
	work := w.unfinished
	if work == nil {
		return nil
	}
	for _, author := range work.authors {
		outcome, err := w.withdraw(tx, author)
		if errors.Is(err, errNotSetAside) {
			work.err = err
			return err
		}
		w.report(outcome)
	}
	work.authors = nil
	if work.haltReason != "" {
		if len(w.commands) > 0 {
			return work.err // files must not vanish from under a running command
		}
		outcome, err := w.setAsidePaths(tx, w.landable(), work.haltReason)
		if errors.Is(err, errNotSetAside) {
			work.err = err
			return err
		}
		w.report(outcome)
	}
	w.unfinished = nil
	w.updateHaltFile()
	return nil
}

// haltFile, if it exists, tells the next Open to set aside all that could land.
func (w *Workspace) haltFile() string { return filepath.Join(w.config.StateDir, "halted") }

// updateHaltFile ignores errors, since this process blocks commits without the file.
// The file is empty, so that a full disk has room for it.
func (w *Workspace) updateHaltFile() {
	if w.halts > 0 || w.unfinished != nil && w.unfinished.haltReason != "" {
		_ = os.WriteFile(w.haltFile(), nil, 0o600)
	} else {
		_ = os.Remove(w.haltFile())
	}
}

// alreadyWarnedOf reports an error of which the owner was warned when it first arose.
func alreadyWarnedOf(err error) bool {
	return errors.Is(err, errNotSetAside) || errors.Is(err, ErrFolderGone)
}
