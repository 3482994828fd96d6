//go:build linux

package tree

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

// Attributes are what a chmod or a touch leaves. A time of zero stays as it is.
type Attributes struct {
	Mode                uint32
	ModTime, AccessTime int64
}

// PutAttributes changes the attributes of a regular file that the delta must not write
// to, and copies nothing: the entries hold them, and share the file. Paths are its
// names, and stat describes it. The result is nil if the file cannot be shared, and
// the change is then of no use.
func (c *Change) PutAttributes(paths []string, stat *unix.Stat_t, a Attributes) (*delta.File, error) {
	t, path := c.t, paths[0]
	if stat.Mode&0o400 == 0 {
		return nil, nil // the file itself would stay unreadable, whatever mode its entry has
	}
	e := delta.Entry{Mode: a.Mode, ModTime: a.ModTime, AccessTime: a.AccessTime}
	if old := t.Delta.Get(path); old != nil {
		e.File = old.File
		e.ModTime, e.AccessTime = cmp.Or(e.ModTime, old.ModTime), cmp.Or(e.AccessTime, old.AccessTime)
		if a.ModTime != 0 && t.ownerWrote(e.File) {
			return nil, nil // the time of the owner's save would hide this one
		}
	}
	c.brief = true // the file is its own base, until it is written
	for _, name := range paths {
		if err := c.Put(name, e); err != nil {
			return nil, err
		}
	}
	if e.File == nil {
		e.File = c.share(path, stat)
		c.SetFile(e.File)
	}
	return e.File, nil
}

// ownerWrote reports whether f has been written since it came to be shared with the folder.
func (t *Tree) ownerWrote(f *delta.File) bool {
	if f.Origin == nil {
		return false
	}
	stat, err := t.Delta.Files.Lstat(f.Name())
	return err != nil || !f.Origin.Unchanged(&stat)
}

// SettleTimesLocked moves the times that the entries of f hold to f itself, which is
// about to be written.
func (t *Tree) SettleTimesLocked(f *delta.File) error {
	e := t.Delta.Get(f.Paths[0])
	if e.ModTime == 0 && e.AccessTime == 0 {
		return nil
	}
	stat, err := t.Peek(f.Paths[0])
	if err != nil {
		return err
	}
	if err := t.Delta.Files.Utimes(f.Name(), stat.Atim, stat.Mtim); err != nil {
		return err
	}
	c := t.NewChange()
	defer c.Done()
	for _, path := range f.Paths {
		if err := c.Put(path, delta.Entry{Mode: e.Mode, File: f}); err != nil {
			return err
		}
	}
	return c.ApplyLocked()
}

// showTimes puts the times that the entries of f hold in stat.
func (t *Tree) showTimes(f *delta.File, stat *unix.Stat_t) {
	e := t.Delta.Get(f.Paths[0])
	if e.ModTime != 0 {
		stat.Mtim = unix.NsecToTimespec(e.ModTime)
	}
	if e.AccessTime != 0 {
		stat.Atim = unix.NsecToTimespec(e.AccessTime)
	}
}
