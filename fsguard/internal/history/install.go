//go:build linux

package history

import (
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// install changes the folder. Every step can be repeated: whether it was taken
// is read from its slot, so the journal needs no note of progress.
func (t *transaction) install() error {
	if t.Apart && slices.ContainsFunc(t.entries, (*entry).displaces) {
		if err := t.syncOwn(journalFile); err != nil {
			return err
		}
	}
	for _, prepare := range []func() error{t.openDirectories, t.settleSwaps, t.takeLocks, t.checkGuarded} {
		if err := prepare(); err != nil {
			return err
		}
	}
	for _, action := range t.actions() {
		if err := t.step(action.label); err != nil {
			return err
		}
		if err := action.do(t, action.entry); err != nil {
			return err
		}
	}
	return t.closeDirectories(true)
}

// action is one step in the folder, and its inverse.
type action struct {
	*entry
	label    string
	do, undo func(*transaction, *entry) error
}

// actions orders the steps. Files go first, to clear the way. Directories go
// last where they can, so that rolling back on a full disk need not make any.
// Git's objects arrive before the refs to them, and nothing of git's leaves
// until its replacement is there.
func (r *record) actions() []action {
	var early, mkdirs, objects, files, alters, late []action
	replaced := map[string]bool{}
	for _, e := range r.entries {
		inTheWay := e.After.exists() || replaced[path.Dir(e.path())]
		if e.removesDirectory() {
			replaced[e.path()] = inTheWay
			rmdir := action{e, "rmdir", (*transaction).rmdir, (*transaction).unrmdir}
			if inTheWay {
				early = append(early, rmdir)
			} else {
				late = append(late, rmdir)
			}
		}
		if e.displaces() && !e.installs() {
			remove := action{e, "remove", (*transaction).remove, (*transaction).unremove}
			if inTheWay || !inRepository(e.path()) {
				early = append(early, remove)
			} else {
				late = append(late, remove)
			}
		}
		if e.makesDirectory() {
			mkdirs = append(mkdirs, action{e, "mkdir", (*transaction).mkdir, (*transaction).unmkdir})
		}
		put := action{e, "put", (*transaction).put, (*transaction).unput}
		if e.installs() && isObject(e.path()) {
			objects = append(objects, put)
		} else if e.installs() {
			files = append(files, put)
		}
		if e.alters() {
			alters = append(alters, action{e, "alter", (*transaction).alter, (*transaction).unalter})
		}
	}
	slices.Reverse(early)
	slices.Reverse(late)
	return slices.Concat(early, mkdirs, objects, files, alters, late)
}

// waiting reports whether the step that moves e's file has yet to be taken.
func (t *transaction) waiting(e *entry) (bool, error) {
	held, err := t.slot(e).identify()
	if e.After.isLeaf() {
		return held.exists() && held.Ino == e.After.Ino, err
	}
	return !held.exists(), err
}

// checkGuarded looks again at paths that must not be overwritten: git's now that
// its locks are held, and all of them if time has passed since a crash.
func (t *transaction) checkGuarded() error {
	for _, e := range t.entries {
		replacesFile := !e.Before.isDir() && (e.installs() || e.displaces())
		if !e.Guarded || !replacesFile || !t.resumed && !inRepository(e.path()) {
			continue
		}
		waiting, err := t.waiting(e)
		if err != nil {
			return err
		}
		// As in compare, the writer is asked for first.
		writing := waiting && e.Before.isRegular() && t.place(e).hasWriter()
		now, err := t.place(e).identify()
		if err != nil {
			return err
		}
		if writing || waiting && !sameData(now, e.Before) {
			return fmt.Errorf("%w, at %q", errRaced, e.path())
		}
	}
	return nil
}

// stillToDo is waiting for a commit that may have been resumed.
func (t *transaction) stillToDo(e *entry) (bool, error) {
	if !t.resumed {
		return true, nil
	}
	return t.waiting(e)
}

func (t *transaction) put(e *entry) error {
	waiting, err := t.stillToDo(e)
	if err != nil {
		return err
	}
	if waiting {
		swapped, err := t.moveOrSwap(e)
		if err != nil || !swapped && !e.Before.isLeaf() {
			return err
		}
	}
	return t.compare(e)
}

// moveOrSwap installs e's file, and reports whether that displaced another. The owner
// may create or delete the file at any moment, so if one way fails it tries the other.
func (t *transaction) moveOrSwap(e *entry) (swapped bool, err error) {
	const maxTries = 20
	occupied := e.Before.isLeaf()
	for tries := 0; ; tries++ {
		rename, guessedWrong := t.move, unix.EEXIST
		if occupied {
			rename, guessedWrong = t.swap, unix.ENOENT
		}
		err := rename(t.slot(e), t.place(e))
		if beneath.Errno(err) != guessedWrong || tries == maxTries {
			return occupied, err
		}
		occupied = !occupied
	}
}

func (t *transaction) remove(e *entry) error {
	waiting, err := t.stillToDo(e)
	if err != nil {
		return err
	}
	if waiting {
		if err := t.place(e).rename(t.slot(e)); err != nil && !beneath.Absent(err) {
			return err
		}
	}
	return t.compare(e)
}

// compare looks at what a step displaced. Only now can no save slip between the
// look and the rename.
func (t *transaction) compare(e *entry) error {
	if err := t.step("compare"); err != nil {
		return err
	}
	slot := t.slot(e)
	// Ask in this order: a writer that has gone has left its mark on the file.
	writing := e.Before.isRegular() && slot.hasWriter()
	displaced, err := slot.identify()
	switch {
	case err != nil:
		return err
	case displaced.isDir():
		return fmt.Errorf("%w, at %q", errRaced, e.path())
	case !displaced.exists() && !e.Before.isLeaf():
		return nil
	case !writing && sameData(displaced, e.Before) && !e.editedWithinTick(slot):
		return nil
	case !writing && t.resumed && t.altered(displaced, e.Before):
		return nil
	}
	e.Status, e.Before, e.Appended, t.amended = Overwrote, displaced, false, true
	if !e.Before.exists() && !e.After.exists() {
		e.Status = Unchanged
	}
	return nil
}

// editedWithinTick finds an edit that kept the size, and came so soon after the
// one before that a coarse clock gave both one mtime.
func (e *entry) editedWithinTick(displaced File) bool {
	if e.seen == 0 || time.Since(time.Unix(0, e.Before.Mtime)) > time.Minute {
		return false
	}
	data, _ := displaced.content()
	return maphash.Bytes(hashSeed, data) != e.seen
}

func (t *transaction) mkdir(e *entry) error {
	return t.folder.MkdirAll(e.path(), e.After.Mode&0o777|0o700)
}

func (t *transaction) rmdir(e *entry) error {
	err := t.folder.Rmdir(e.path())
	switch errno := beneath.Errno(err); {
	case err == nil || beneath.Absent(err):
		return nil
	case errno != unix.ENOTEMPTY && errno != unix.EEXIST && errno != unix.EBUSY:
		return err
	case e.After.exists():
		return fmt.Errorf("%w, at %q", errRaced, e.path())
	}
	e.leave(Retained, "")
	t.amended = true
	return nil
}
