//go:build linux

package history

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A chmod or a touch, alone or with a rename, alters the folder's own inode, so that no
// content is copied or stored. That reaches every name of the inode, so it is done only
// if each is part of the commit, the change's source or a slot. Otherwise it is copied.

// keepsContent reports whether a change leaves a regular file with the content of its base.
func (s *Store) keepsContent(e *entry) bool {
	c := &e.change
	if !c.Base.isRegular() || !e.Before.isRegular() || !e.After.isRegular() || c.Source.Root == nil || c.Prefix > 0 {
		return false
	}
	if c.SameContent {
		return true
	}
	source, err := c.Source.Root.Lstat(c.Source.Path)
	return err == nil && source.Dev == s.device && source.Ino == c.Base.Ino
}

// decideInPlace settles a change of attributes alone, and reports whether it could.
func (j *judge) decideInPlace(e *entry) bool {
	if !e.keepsContent {
		return false
	}
	c := &e.change
	after := e.Before
	after.Mode = e.After.Mode
	ownerWrote := !sameData(e.Before, c.Base)
	if ownerWrote {
		c.ModTime = time.Time{} // the time of the owner's save stands
	} else if !c.ModTime.IsZero() {
		after.Mtime = c.ModTime.UnixNano()
	}
	if samePermissions(after, e.Before) && sameData(after, e.Before) && c.AccessTime.IsZero() {
		e.leave(Unchanged, "")
		return true
	}
	stat, err := j.folder.Lstat(e.path())
	if err != nil || !j.mayAlter(j.record, &stat, c.Source, j.alteredNames[alteration{e.Before.Ino, c.Mode}]) {
		return false
	}
	e.InPlace, e.Was, e.After = true, e.Before, after
	if ownerWrote {
		e.Status = Merged
	}
	return true
}

// alteration is a mode that a plan asks for an inode.
type alteration struct {
	ino  uint64
	mode uint32
}

// mayAlter reports whether an inode has no names but source, slots, and so many of the commit's.
func (s *Store) mayAlter(rec *record, stat *unix.Stat_t, source File, names uint64) bool {
	if euid := os.Geteuid(); euid != 0 && int(stat.Uid) != euid {
		return false
	}
	if source.Root != s.folder && source.Root != s.commits {
		linked, err := source.Root.Lstat(source.Path)
		if err == nil && linked.Dev == stat.Dev && linked.Ino == stat.Ino {
			names++
		}
	}
	if uint64(stat.Nlink) <= names {
		return true
	}
	if rec.slotLinks == nil {
		rec.slotLinks = s.countSlotLinks()
	}
	return uint64(stat.Nlink) <= names+rec.slotLinks[inode{stat.Dev, stat.Ino}]
}

// countSlotLinks counts, by inode, the slots that renames have left.
func (s *Store) countSlotLinks() map[inode]uint64 {
	links := map[inode]uint64{}
	// What cannot be read is not counted, which only costs a copy.
	_ = s.walk(s.head, func(rec *record, _ map[name]bool) (bool, error) {
		if !rec.Reuses {
			return true, nil
		}
		rec, err := readRecord(s.inCommit(rec.Seq, recordFile), true)
		if err != nil {
			return false, err
		}
		for _, e := range rec.entries {
			if !rec.moves(e) {
				continue
			}
			slot := s.inCommit(rec.Seq, e.slot)
			if stat, err := slot.Root.Lstat(slot.Path); err == nil {
				links[inode{stat.Dev, stat.Ino}]++
			}
		}
		return true, nil
	})
	return links
}

// alter gives the file at e's path its new mode and times.
func (t *transaction) alter(e *entry) error {
	now, err := t.place(e).identify()
	if err != nil {
		return err
	}
	if !now.isRegular() || now.Ino != e.After.Ino {
		if e.InPlace {
			return fmt.Errorf("%w, at %q", errRaced, e.path())
		}
		return nil // the owner has saved over the renamed file
	}
	if err := t.place(e).setAttributes(now, e.Was, e.After); err != nil {
		return err
	}
	return t.place(e).setTimes(e.change.AccessTime, time.Time{})
}

func (t *transaction) unalter(e *entry) error {
	now, err := t.place(e).identify()
	if err != nil || !now.isRegular() || now.Ino != e.After.Ino {
		return err
	}
	return t.place(e).setAttributes(now, e.After, e.Was)
}

// setAttributes takes a file, which is as now says, from one mode and time to another.
// It leaves whichever the owner has changed meanwhile.
func (f File) setAttributes(now, from, to Identity) error {
	if now.Mode == from.Mode && now.Mode != to.Mode {
		if err := f.Root.Chmod(f.Path, to.Mode); err != nil {
			return err
		}
	}
	if sameData(now, from) && now.Mtime != to.Mtime {
		return f.setTimes(time.Time{}, time.Unix(0, to.Mtime))
	}
	return nil
}

// altered reports whether a file differs from what it was only by this commit's own doing.
func (r *record) altered(now, was Identity) bool {
	e := r.installedAs(now.Ino)
	return e != nil && sameData(e.Was, was) && sameData(e.After, now)
}
