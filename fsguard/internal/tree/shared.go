//go:build linux

package tree

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// The rules judge names, but the agent can also reach an inode of the folder without
// its name: through a hard link in the delta, which a rename, a chmod or a commit made, or
// through a descriptor that is still open. The owner may meanwhile give that inode a
// hidden name and write a secret to it. One rule covers every such route:
//
//	The agent may have what the inode held when it was reached by a readable name.
//	It may have what was written later only while that name still leads to the inode.
//
// So sharing an inode costs no copy, and content that is unchanged needs no lookup.

// OwnerCanWrite reports whether the inode behind path is, or was, the folder's.
// It needs either lock.
func (t *Tree) OwnerCanWrite(path string) bool {
	f := t.fileOf(path)
	return !t.Exclusive && (f == nil || f.Origin != nil)
}

// CheckWritten says whether the agent may read a file that it reached by path, and
// that has been written since. Stat describes it now. An empty path is for a file
// that has lost its name. It needs either lock.
func (t *Tree) CheckWritten(path string, stat *unix.Stat_t, justWalked bool) error {
	if f := t.fileOf(path); f != nil {
		return t.checkShared(f, stat, justWalked)
	}
	if !t.folderHas(path, stat) {
		return unix.ESTALE
	}
	return t.checkLinks(path, stat, justWalked)
}

// folderHas reports whether the folder's path leads to the inode of stat.
func (t *Tree) folderHas(path string, stat *unix.Stat_t) bool {
	if path == "" {
		return false
	}
	now, err := t.Folder.Lstat(path)
	return err == nil && inodeOf(&now) == inodeOf(stat)
}

// checkShared applies the rule to a file of the delta, which stat describes.
func (t *Tree) checkShared(f *delta.File, stat *unix.Stat_t, justWalked bool) error {
	origin := f.Origin
	switch {
	case origin == nil || t.Exclusive:
		return nil
	case origin.Path == "" && origin.Unchanged(stat):
		// It was shared before a restart, and may have been hidden during it.
		return t.checkLinks(f.Paths[0], stat, justWalked)
	case origin.Unchanged(stat):
		return nil
	case !t.folderHas(origin.Path, stat):
		return unix.ESTALE
	case origin.Links == 2 && stat.Nlink == 2:
		return nil // its only names are the origin and the delta's
	}
	return t.checkLinks(origin.Path, stat, justWalked)
}

// hideLaterWrites makes the stat of a file of the delta what the agent may see: it keeps
// even the size of what the agent may not read out of it, and shows the times of a touch.
func (t *Tree) hideLaterWrites(f *delta.File, stat *unix.Stat_t) {
	origin := f.Origin
	if origin != nil && !t.Exclusive && !origin.Unchanged(stat) {
		if t.folderHas(origin.Path, stat) {
			return
		}
		origin.Restore(stat)
	}
	t.showTimes(f, stat)
}

// checkSharedFiles applies the rule to the whole delta, so that a commit, a diff or a
// set-aside can take its files as they are. A file that the owner has only moved gets
// a copy, or the commit would link the two names. One that breaks the rule has lost
// the content that the agent gave it, and leaves the delta.
func (tx *Tx) checkSharedFiles() error {
	t := tx.t
	if t.Exclusive {
		return nil
	}
	var lost []string
	for _, f := range t.Delta.Shared() {
		stat, err := t.Delta.Files.Lstat(f.Name())
		if err != nil {
			continue // whoever uses it will fail
		}
		err = t.checkShared(f, &stat, false)
		if t.WalkIfNeeded(err) {
			err = t.checkShared(f, &stat, true)
		}
		if err != nil {
			lost = append(lost, f.Paths...)
		} else if stat.Nlink > 1 && !t.folderHas(f.Origin.Path, &stat) {
			tx.unshare(f, &stat)
		} else if !f.Origin.Unchanged(&stat) {
			// Under a new name it gets none of the folder's events.
			for _, path := range f.Paths {
				tx.Recheck(path)
			}
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return tx.dropLost(lost)
}

// unshare gives f an inode of its own. If that fails, as on a full disk, f stays
// shared, and [Tree.checkLinks] guards the link that its commit makes.
func (tx *Tx) unshare(f *delta.File, stat *unix.Stat_t) {
	t := tx.t
	private, err := t.Delta.Copy(t.Delta.Files, f.Name(), stat)
	if err != nil {
		return
	}
	defer t.Delta.Abandon(private)
	after, err := t.Delta.Files.Lstat(f.Name())
	if err != nil || history.Identify(&after) != history.Identify(stat) {
		return // it was written during the copy
	}
	tx.locked(func() {
		if t.Delta.Unshare(f, private) == nil {
			for _, path := range f.Paths {
				t.cache.RebindLocked(path)
			}
		}
	})
}

func (tx *Tx) dropLost(paths []string) error {
	t := tx.t
	c := t.NewChange()
	c.direct = true
	for _, path := range paths {
		c.batch[path] = nil
	}
	if err := tx.Do(c.ApplyLocked); err != nil {
		return err
	}
	which := fmt.Sprintf("%q", slices.Min(paths))
	if len(paths) > 1 {
		which += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	t.Warn(fmt.Sprintf("The agent's name for a file (%s) was dropped, because the file was meanwhile moved and "+
		"changed in the folder. It stays where it was moved to.", which))
	return nil
}

// landing is a file of the delta that a commit has linked into the folder.
type landing struct {
	// outcome is that of one of its names, and names counts them.
	outcome history.Outcome
	names   uint64
	// others counts the links that it had before, and that the commit accounts for.
	others uint64
}

// landingsLocked finds the files of a commit that will have more than one link. It
// comes before their entries are cleared.
func (t *Tree) landingsLocked(outcomes []history.Outcome) map[*delta.File]landing {
	displaced := map[string]uint64{}
	for _, outcome := range outcomes {
		if outcome.Changed() && IsRegular(outcome.Before.Mode) && outcome.Before.Ino != outcome.After.Ino {
			displaced[outcome.Path] = outcome.Before.Ino
		}
	}
	landings := map[*delta.File]landing{}
	for _, outcome := range outcomes {
		f := t.fileOf(outcome.Path)
		if f == nil || len(f.Paths) == 1 && f.Origin == nil {
			continue
		}
		l := landing{outcome: outcome, names: landings[f].names + 1}
		// Its old name is now in the history, and its others were checked at the rename.
		if f.Origin != nil && displaced[f.Origin.Path] == outcome.After.Ino {
			l.others = f.Origin.Links - 1
		}
		landings[f] = l
	}
	return landings
}

// landedLocked follows the clearing of f's committed entries.
func (t *Tree) landedLocked(f *delta.File, l landing) {
	stat, err := t.Folder.Lstat(l.outcome.Path)
	known := l.names + l.others
	if len(f.Paths) > 0 && t.shareLandedLocked(f, l) {
		known++
	}
	isLanded := err == nil && history.Identify(&stat) == l.outcome.After
	if isLanded && stat.Nlink > 1 && uint64(stat.Nlink) <= known {
		t.links.noteVisible(&stat)
	}
}

// shareLandedLocked is for a committed file that keeps a name in the delta, as when
// one of its hard links is held. It reports whether the two are one inode.
func (t *Tree) shareLandedLocked(f *delta.File, l landing) bool {
	after := l.outcome.After
	stat, err := t.Delta.Files.Lstat(f.Name())
	if err == nil && stat.Ino != after.Ino {
		return false // the commit made a copy
	}
	origin := delta.Origin{Path: l.outcome.Path, Size: after.Size, Mtime: after.Mtime, Links: l.names + l.others + 1}
	t.Delta.SetOrigin(f, &origin)
	return true
}
