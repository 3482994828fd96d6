//go:build linux

package delta

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// About describes a checkpoint, or a set-aside group.
type About struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Task    string    `json:"task,omitzero"`
	Summary string    `json:"summary,omitzero"`
	Reason  string    `json:"reason,omitzero"`
}

// checkpoint is a state that the delta can go back to.
type checkpoint struct {
	about About
	// before holds the entry that each path had, for those changed since.
	before Batch
	// lastID is the newest file that is part of that state.
	lastID uint64
	// logged stays false until something changes, so an idle command costs no I/O.
	logged bool
}

// remember keeps old if this is the first change to path, and reports whether it did.
func (c *checkpoint) remember(path string, old *Entry) bool {
	if c == nil {
		return false
	}
	c.logged = true
	if _, seen := c.before[path]; seen {
		return false
	}
	c.before[path] = old
	return true
}

// Begin starts a checkpoint. There must be none already.
func (d *Delta) Begin(about About) {
	d.checkpoint = &checkpoint{about: about, before: Batch{}, lastID: d.lastID.Load()}
}

// CheckpointID names the checkpoint, or is empty if there is none.
func (d *Delta) CheckpointID() string {
	if d.checkpoint == nil {
		return ""
	}
	return d.checkpoint.about.ID
}

// Checkpoint describes the checkpoint, and lists the paths that have changed since.
func (d *Delta) Checkpoint() (About, []string) {
	return d.checkpoint.about, slices.Sorted(maps.Keys(d.checkpoint.before))
}

// End drops any checkpoint, and keeps the changes. Like Clear, it takes effect
// even when it fails.
func (d *Delta) End() error {
	if d.checkpoint == nil || !d.checkpoint.logged {
		d.checkpoint = nil
		return nil
	}
	return d.force(nil)
}

// Rollback goes back to the checkpoint, and drops it. Like Clear, it takes
// effect even when it fails.
func (d *Delta) Rollback() error { return d.force(d.checkpoint.before) }

func (d *Delta) releaseCheckpoint(c *checkpoint) {
	if c != nil {
		for _, e := range c.before {
			d.release(e)
		}
	}
}

// Export makes a new Delta in dir with the entries of paths, which the caller
// must then clear or roll back. It appears whole or not at all. If dir exists, an
// earlier call got that far before a crash, and Export does nothing.
func (d *Delta) Export(dir string, about About, paths []string) (err error) {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temp := filepath.Join(filepath.Dir(d.dir), "export")
	defer os.RemoveAll(temp)
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	group, _, err := Open(temp)
	if err != nil {
		return err
	}
	defer group.Close()

	copies := map[*File]*File{}
	batch := Batch{}
	for _, path := range paths {
		e := *d.entries[path]
		// A link will do for a file that the workspace is about to drop, or never writes.
		dropped := e.File != nil && !d.Frozen(e.File) && len(e.File.Paths) == 1
		e.File, err = group.take(d, e.File, dropped, copies)
		if err != nil {
			return err
		}
		e.BaseFile, err = group.take(d, e.BaseFile, true, copies)
		if err != nil {
			return err
		}
		batch[path] = &e
	}
	group.About = about
	group.apply(batch)
	if err := group.compact(); err != nil {
		return err
	}
	return os.Rename(temp, dir)
}

// take returns d's own copy of a file of from, or nil for nil. Copies holds those made so far.
func (d *Delta) take(from *Delta, f *File, linkable bool, copies map[*File]*File) (*File, error) {
	if f == nil || copies[f] != nil {
		return copies[f], nil
	}
	if linkable {
		link, err := d.link(from.Files, f.Name())
		if err == nil {
			copies[f] = link
			return link, nil
		}
	}
	stat, err := from.Files.Lstat(f.Name())
	if err != nil {
		return nil, err
	}
	copies[f], err = d.Copy(from.Files, f.Name(), &stat)
	return copies[f], err
}

// preserved reports whether f's content may be needed to take a command's work back.
func (d *Delta) preserved(f *File) bool { return d.checkpoint != nil && f.id <= d.checkpoint.lastID }

// relog writes the entries that name f to the journal again, since its Origin has changed.
func (d *Delta) relog(f *File) {
	d.behind = d.behind || len(f.Paths) > 0
}
