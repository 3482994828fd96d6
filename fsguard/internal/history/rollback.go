//go:build linux

package history

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// rollBack reverses whatever steps were taken, and removes the commit. Like
// install, it can be repeated.
func (t *transaction) rollBack() error {
	if err := t.reverse(); err != nil {
		return fmt.Errorf("commit %d is half rolled back, which is tried again at the next use: %w", t.Seq, err)
	}
	return nil
}

func (t *transaction) reverse() error {
	t.resumed = true
	// Without the mark, recovery goes forward instead, which is as good.
	_ = t.own(journalFile).rename(t.own(rollbackFile))
	receipt := t.receipt(t.Session)
	if rec, err := readRecord(receipt, false); err == nil && rec.Seq == t.Seq {
		if err := receipt.remove(); err != nil {
			return err
		}
	}
	for _, prepare := range []func() error{t.openDirectories, t.settleSwaps} {
		if err := prepare(); err != nil {
			return err
		}
	}
	for _, action := range slices.Backward(t.actions()) {
		if err := t.step("reverse " + action.label); err != nil {
			return err
		}
		if err := action.undo(t, action.entry); err != nil {
			return err
		}
	}
	for _, tidy := range []func() error{
		t.releaseLocks,
		func() error { return t.closeDirectories(false) },
		t.own(journalFile).remove,
		t.own(rollbackFile).remove,
	} {
		if err := tidy(); err != nil {
			return err
		}
	}
	return t.discard(t.Seq)
}

func (t *transaction) unput(e *entry) error {
	slot, place := t.slot(e), t.place(e)
	held, err := slot.identify()
	if err != nil {
		return err
	}
	there, err := place.identify()
	if err != nil {
		return err
	}
	installed := there.exists() && there.Ino == e.After.Ino
	switch {
	case held.exists() && held.Ino == e.After.Ino: // never installed, or already taken out
	case installed && held.exists():
		err = t.swap(slot, place)
	case installed:
		err = place.rename(slot)
	case held.exists():
		return t.putBack(slot, place)
	}
	if err != nil {
		return err
	}
	held, err = slot.identify()
	if err != nil || !held.exists() || sameData(held, e.After) || sameData(held, e.Was) {
		return err
	}
	// The owner edited the new file while it was in the folder.
	return t.keep(t.Seq, slot, e.path(), File.copyTo)
}

func (t *transaction) unremove(e *entry) error {
	if held, err := t.slot(e).identify(); err != nil || !held.exists() {
		return err
	}
	return t.putBack(t.slot(e), t.place(e))
}

// putBack returns a displaced file to the folder. If the owner has saved another
// there since, or removed its directory, it becomes a conflict copy instead.
func (t *transaction) putBack(from, place File) error {
	err := t.move(from, place)
	if beneath.Absent(err) || beneath.Errno(err) == unix.EEXIST {
		return t.keep(t.Seq, from, place.Path, t.moveOut)
	}
	return err
}

func (t *transaction) unmkdir(e *entry) error {
	err := t.folder.Rmdir(e.path())
	if errno := beneath.Errno(err); beneath.Absent(err) || errno == unix.ENOTEMPTY || errno == unix.EEXIST {
		return nil
	}
	return err
}

func (t *transaction) unrmdir(e *entry) error {
	err := t.folder.Mkdir(e.path(), e.Before.Mode&0o777|0o700)
	if beneath.Absent(err) || beneath.Errno(err) == unix.EEXIST {
		return nil
	}
	return err
}
