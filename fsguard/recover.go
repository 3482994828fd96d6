//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

// recover deals with what the last run left. If a step fails the workspace does not
// open, since going on could commit what must not land.
func (w *Workspace) recover() error {
	w.kept = map[string]struct{}{}
	w.quiet = newQuietTimer()
	w.tree.Authorship = attribution{w}
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	if err := w.recoverReplacedFolder(tx); err != nil {
		return err
	}
	for _, session := range []string{w.config.Session, w.ownerSession()} {
		if err := w.recoverCommit(tx, session); err != nil {
			return err
		}
	}
	if err := w.recoverCommands(tx); err != nil {
		return err
	}
	if err := w.recoverHalt(tx); err != nil {
		return err
	}
	if !w.config.Review {
		paths := w.delta.Paths()
		held := w.holds(paths)
		for _, path := range paths {
			if held[path] == "" {
				w.keep(path)
			}
		}
	}
	return nil
}

// recoverReplacedFolder sets the whole delta aside if it was made for another directory.
func (w *Workspace) recoverReplacedFolder(tx *tree.Tx) error {
	replaced, err := w.belongsElsewhere(w.config.StateDir)
	if err != nil || !replaced {
		return err
	}
	if err := w.recoverCommands(tx); err != nil {
		return err
	}
	outcome, err := w.setAsidePaths(tx, w.delta.Paths(), "They were made for the folder that this one replaced.")
	if err != nil {
		return err
	}
	w.warn(fmt.Sprintf("%q is not the folder that was last shared at that path. Any uncommitted changes to the "+
		"earlier one are set aside. Its commits and conflict copies stay in %s, and return if it is put back.",
		w.config.Folder, w.config.HistoryDir))
	w.report(outcome)
	return statefile.Save(folderFile(w.config.StateDir), w.folderID)
}

// recoverCommit settles a commit that landed just before a crash.
func (w *Workspace) recoverCommit(tx *tree.Tx, session string) error {
	result, err := w.history.Receipt(session)
	if err != nil || result == nil {
		return err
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
	return w.acknowledge()
}

// recoverCommands sets aside the work of each command that never ended.
func (w *Workspace) recoverCommands(tx *tree.Tx) error {
	for _, author := range w.delta.Interrupted() {
		author.Reason = cmp.Or(author.Reason, "Towline stopped while the command was running.")
		outcome, err := w.withdraw(tx, author)
		if err != nil {
			return err
		}
		w.report(outcome)
	}
	return nil
}

// recoverHalt finishes a [Workspace.Halt].
func (w *Workspace) recoverHalt(tx *tree.Tx) error {
	_, err := os.Lstat(w.haltFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	outcome, err := w.setAsidePaths(tx, w.landable(), haltedReason)
	if err != nil {
		return err
	}
	w.report(outcome)
	return os.Remove(w.haltFile())
}
