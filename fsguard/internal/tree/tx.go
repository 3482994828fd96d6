//go:build linux

package tree

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Tx is the sole right to change a Tree. Its holder may read the delta freely.
// Each of its changes happens whole or not at all.
type Tx struct {
	t *Tree
	// Brief promises that each change will be committed at once.
	Brief bool
}

// Begin waits until nothing else is changing the tree.
func (t *Tree) Begin() (*Tx, error) {
	t.writer.Lock()
	tx := &Tx{t: t}
	if err := tx.begin(); err != nil {
		tx.End()
		return nil, err
	}
	return tx, nil
}

func (tx *Tx) begin() (err error) {
	t := tx.t
	// The caller has yet to defer End, so a panic here would leave the lock held.
	defer func() {
		if value := recover(); value != nil {
			t.Panicked(value)
			err = t.Err()
		}
	}()
	if err := t.Err(); err != nil {
		return err
	}
	t.spellings.reset()
	return tx.checkSharedFiles()
}

// End lets others go on, and returns once the kernel has no stale answer left.
func (tx *Tx) End() {
	tx.t.writer.Unlock()
	tx.t.currentCache().Invalidate()
}

// locked runs do with readers kept out.
func (tx *Tx) locked(do func()) {
	tx.t.mu.Lock()
	defer tx.t.mu.Unlock()
	defer tx.t.failOnPanic()
	do()
}

// Do runs a change to the delta that makes no difference to what the agent sees.
func (tx *Tx) Do(do func() error) (err error) {
	tx.locked(func() { err = do() })
	return err
}

// change applies what build adds to a Change. Build may run twice.
func (tx *Tx) change(build func(c *Change) error) error {
	err := tx.tryChange(build, false)
	if tx.t.WalkIfNeeded(err) {
		err = tx.tryChange(build, true)
	}
	return err
}

func (tx *Tx) tryChange(build func(c *Change) error, justWalked bool) error {
	defer tx.t.failOnPanic()
	tx.t.justWalked = justWalked
	c := tx.t.NewChange()
	c.brief, c.direct = tx.Brief, true
	defer c.Done()
	if err := build(c); err != nil {
		return err
	}
	return tx.Do(c.ApplyLocked)
}

// place resolves a path that need not exist, and makes the parents that it lacks.
func (c *Change) place(path string, follow bool) (Found, error) {
	found, err := c.t.View().find(path, follow)
	if err != unix.ENOENT || found.Path == "" {
		return found, err
	}
	var missing []string
	for dir := range delta.Parents(found.Path) {
		err := c.t.Vacant(dir, true)
		if err == unix.EEXIST {
			break
		}
		if err != nil {
			return found, err
		}
		missing = append(missing, dir)
	}
	for _, dir := range slices.Backward(missing) {
		if err := c.Put(dir, newDirectory(beneath.Umasked(0o777))); err != nil {
			return found, err
		}
	}
	return found, nil
}

// putFile makes f, which the caller abandons, the regular file at path.
func (c *Change) putFile(path string, f *delta.File, mode uint32) error {
	c.size += f.Size()
	c.displaced = append(c.displaced, path)
	return c.Put(path, delta.Entry{Mode: mode, File: f})
}

// Put makes f the regular file at path. A zero perm keeps the old file's.
func (tx *Tx) Put(path string, f *delta.File, perm uint32) error {
	defer tx.t.Delta.Abandon(f)
	return tx.change(func(c *Change) error {
		found, err := c.place(path, true)
		mode := unix.S_IFREG | perm
		switch {
		case err != nil:
			return err
		case IsDir(found.Stat.Mode):
			return unix.EISDIR
		case perm == 0 && IsRegular(found.Stat.Mode):
			mode |= found.Stat.Mode & 0o777
		case perm == 0:
			mode |= beneath.Umasked(0o666)
		}
		return c.putFile(found.Path, f, mode)
	})
}

// Replace is Put for a file that was made from old. If the owner has saved the
// file since, it gives ESTALE.
func (tx *Tx) Replace(old Found, f *delta.File) error {
	defer tx.t.Delta.Abandon(f)
	return tx.change(func(c *Change) error {
		if err := c.putFile(old.Path, f, old.Stat.Mode); err != nil {
			return err
		}
		// Checked after the base is taken, so that any later save is a conflict.
		now, err := c.t.Peek(old.Path)
		if err != nil || history.Identify(&now) != history.Identify(&old.Stat) {
			return unix.ESTALE
		}
		return nil
	})
}

// Mkdir makes a directory and its parents, unless they exist.
func (tx *Tx) Mkdir(path string, perm uint32) error {
	return tx.change(func(c *Change) error {
		found, err := c.place(path, true)
		if err != nil || IsDir(found.Stat.Mode) {
			return err
		}
		return c.mkdir(found.Path, perm)
	})
}

// Remove removes a file, a link or a directory.
func (tx *Tx) Remove(path string, recursive bool) error {
	return tx.change(func(c *Change) error {
		found, err := c.t.View().find(path, false)
		if err != nil {
			return err
		}
		return c.t.walk(found.Path, func(path string, _ *unix.Stat_t) error {
			if path != found.Path && !recursive {
				return unix.ENOTEMPTY
			}
			return c.Delete(path)
		})
	})
}

// Rename moves a file or a directory, and makes the parents of its new name. It returns
// both names, with links resolved.
func (tx *Tx) Rename(from, to string) (resolved []string, err error) {
	err = tx.change(func(c *Change) error {
		source, err := c.t.View().find(from, false)
		if err != nil {
			return err
		}
		target, err := c.place(to, false)
		if err != nil {
			return err
		}
		resolved = []string{source.Path, target.Path}
		return c.Rename(source.Path, target.Path, 0)
	})
	return resolved, err
}

// Revert runs a change to the delta that takes back the agent's work on paths.
func (tx *Tx) Revert(paths []string, do func() error) error {
	t := tx.t
	return tx.Do(func() error {
		for _, path := range paths {
			t.cache.PinLocked(path)
		}
		err := do()
		for _, path := range paths {
			t.noteLockFile(path, false)
			t.cache.RecheckLocked(path)
		}
		return err
	})
}

// Recheck tells the kernel of a change that history made to the folder.
func (tx *Tx) Recheck(path string) {
	tx.locked(func() { tx.t.cache.RecheckLocked(path) })
}

// Quiesce closes the descriptors through which files of the delta are written,
// since a commit is about to make them the folder's.
func (tx *Tx) Quiesce() {
	tx.locked(func() { tx.t.cache.CloseWritersLocked() })
}

// Landed takes committed paths out of the delta. A file that a process has open
// stays the same file to it, and is copied up again if it is written again.
func (tx *Tx) Landed(outcomes []history.Outcome) error {
	return tx.Do(func() error { return tx.t.clearLandedLocked(outcomes) })
}

func (t *Tree) clearLandedLocked(outcomes []history.Outcome) error {
	paths := make([]string, len(outcomes))
	for i, outcome := range outcomes {
		paths[i] = outcome.Path
		if f := t.fileOf(outcome.Path); f != nil {
			f.Freeze() // a hard link to it may stay behind
		}
		t.seen.noteLanded(outcome)
	}
	t.spellings.reset()
	landings := t.landingsLocked(outcomes)
	err := t.Delta.Clear(paths)
	for f, l := range landings {
		t.landedLocked(f, l)
	}
	for _, outcome := range outcomes {
		t.cache.LandedLocked(outcome)
	}
	for _, path := range paths {
		t.cache.RecheckLocked(path)
	}
	return err
}
