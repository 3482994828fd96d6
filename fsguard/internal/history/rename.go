//go:build linux

package history

import (
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// renameWith reports offered as false on a filesystem that lacks the flag, as NFS does.
func (s *Store) renameWith(flag uint, from, to File) (offered bool, err error) {
	if s.plainRename {
		return false, nil
	}
	err = from.Root.Rename(from.Path, to.Root, to.Path, flag)
	errno := beneath.Errno(err)
	return errno != unix.EINVAL && errno != unix.EOPNOTSUPP, err
}

// move renames without replacing: it gives EEXIST if something is there.
func (s *Store) move(from, to File) error {
	if offered, err := s.renameWith(unix.RENAME_NOREPLACE, from, to); offered {
		return err
	}
	err := from.Root.Link(from.Path, to.Root, to.Path)
	if err == nil {
		_ = s.step("linked") // a place to be killed; settleSwaps finishes the move
		return from.Root.Unlink(from.Path)
	} else if !cannotLink(err) {
		return err
	}
	if there, err := to.identify(); err != nil {
		return err
	} else if there.exists() {
		return &fs.PathError{Op: "rename", Path: to.Path, Err: unix.EEXIST}
	}
	return from.rename(to)
}

const asideSuffix = "%aside"

// aside is where a file of the folder waits during a swap in several steps.
func aside(slot File) File { return File{slot.Root, slot.Path + asideSuffix} }

// swap trades a slot's file for the folder's. Without RENAME_EXCHANGE the path
// is empty for a moment, but still nothing is overwritten.
func (t *transaction) swap(slot, place File) error {
	if offered, err := t.renameWith(unix.RENAME_EXCHANGE, slot, place); offered {
		return err
	}
	if err := place.rename(aside(slot)); err != nil {
		return err
	}
	if err := t.step("aside"); err != nil {
		return err
	}
	if err := t.move(slot, place); beneath.Errno(err) == unix.EEXIST {
		// The owner saved into the gap. Keep what was set aside, and displace the new one.
		if err := t.keep(t.Seq, aside(slot), place.Path, t.moveOut); err != nil {
			return err
		}
		return t.swap(slot, place)
	} else if err != nil {
		return err
	}
	return aside(slot).rename(slot)
}

// settleSwaps completes or reverses each move and swap that stopped between its steps.
func (t *transaction) settleSwaps() error {
	if !t.resumed {
		return nil
	}
	for _, e := range t.entries {
		if e.installs() || e.displaces() {
			if err := t.settleSwap(t.slot(e), t.place(e)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transaction) settleSwap(slot, place File) error {
	held, err := slot.identify()
	if err != nil {
		return err
	}
	if there, _ := place.identify(); held.exists() && sameData(there, held) {
		if err := slot.remove(); err != nil {
			return err
		}
		held = Identity{}
	}
	if waiting, err := aside(slot).identify(); err != nil || !waiting.exists() {
		return err
	}
	if !held.exists() {
		return aside(slot).rename(slot)
	}
	return t.putBack(aside(slot), place)
}
