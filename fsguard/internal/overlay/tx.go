//go:build linux

package overlay

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// Tx is the sole right to change a Tree. Its holder may read the delta freely.
// Each of its changes happens whole or not at all, and returns the path that it
// acted on, with links resolved.
type Tx struct {
	t *Tree
	// Brief promises that each change will be committed at once.
	Brief bool
}

// Begin waits until nothing else is changing the tree.
func (t *Tree) Begin() (*Tx, error) {
	t.writer.Lock()
	if t.closed {
		t.writer.Unlock()
		return nil, unix.ESHUTDOWN
	}
	t.spellings.reset()
	return &Tx{t: t}, nil
}

// End lets others go on, and returns once the kernel has no stale answer left.
func (tx *Tx) End() {
	tx.t.writer.Unlock()
	tx.t.currentMount().notify()
}

func (t *Tree) currentMount() *Mount {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.mount
}

func (tx *Tx) change(do func(c *change) error) error {
	tx.t.mu.Lock()
	defer tx.t.mu.Unlock()
	c := tx.t.newChange()
	c.brief, c.direct = tx.Brief, true
	defer c.done()
	if err := do(c); err != nil {
		return err
	}
	for path := range c.batch {
		tx.t.mount.recheckPath(path)
	}
	return nil
}

// place resolves a path that need not exist, and makes the parents that it lacks.
func (c *change) place(path string, follow bool) (Found, error) {
	found, err := c.t.View().find(path, follow)
	if err != unix.ENOENT || found.Path == "" {
		return found, err
	}
	for _, dir := range slices.Backward(slices.Collect(delta.Parents(found.Path))) {
		if err := c.mkdir(dir, 0o755); err != nil && err != unix.EEXIST {
			return found, err
		}
	}
	return found, nil
}

// Put makes f the regular file at path. A zero perm keeps the old file's.
func (tx *Tx) Put(path string, f *delta.File, perm uint32) (resolved string, err error) {
	err = tx.change(func(c *change) error {
		c.made, c.size = append(c.made, f), f.Size()
		found, err := c.place(path, true)
		switch {
		case err != nil:
			return err
		case IsDir(found.Stat.Mode):
			return unix.EISDIR
		case perm == 0 && IsRegular(found.Stat.Mode):
			perm = found.Stat.Mode & 0o777
		case perm == 0:
			perm = 0o644
		}
		resolved = found.Path
		if err := c.put(resolved, delta.Entry{Mode: unix.S_IFREG | perm, File: f}); err != nil {
			return err
		}
		c.t.mount.pin(resolved)
		return c.apply()
	})
	return resolved, err
}

// Replace is Put for a file that was made from old. If the owner has saved the
// file since, it gives ESTALE.
func (tx *Tx) Replace(old Found, f *delta.File) (resolved string, err error) {
	return old.Path, tx.change(func(c *change) error {
		c.made, c.size = append(c.made, f), f.Size()
		if err := c.put(old.Path, delta.Entry{Mode: old.Stat.Mode, File: f}); err != nil {
			return err
		}
		// Checked after the base is taken, so that any later save is a conflict.
		if now, err := c.t.peek(old.Path); err != nil || history.Identify(&now) != history.Identify(&old.Stat) {
			return unix.ESTALE
		}
		c.t.mount.pin(old.Path)
		return c.apply()
	})
}

// Mkdir makes a directory and its parents, unless they exist.
func (tx *Tx) Mkdir(path string, perm uint32) (resolved string, made bool, err error) {
	err = tx.change(func(c *change) error {
		found, err := c.place(path, true)
		if resolved = found.Path; err != nil || IsDir(found.Stat.Mode) {
			return err
		}
		if err := c.mkdir(resolved, perm); err != nil {
			return err
		}
		made = true
		return c.apply()
	})
	return resolved, made, err
}

// Remove removes a file, a link or a directory.
func (tx *Tx) Remove(path string, recursive bool) (resolved string, err error) {
	err = tx.change(func(c *change) error {
		t := c.t
		found, err := t.View().find(path, false)
		if err != nil {
			return err
		}
		resolved = found.Path
		err = t.walk(resolved, func(path string, _ *unix.Stat_t) error {
			if path != resolved && !recursive {
				return unix.ENOTEMPTY
			}
			return c.put(path, delta.Entry{})
		})
		if err != nil {
			return err
		}
		for path := range c.batch {
			t.mount.pin(path)
		}
		return c.apply()
	})
	return resolved, err
}

// Rename moves a file or a directory, and makes the parents of its new name.
func (tx *Tx) Rename(from, to string) (resolved []string, err error) {
	err = tx.change(func(c *change) error {
		source, err := c.t.View().find(from, false)
		if err != nil {
			return err
		}
		target, err := c.place(to, false)
		if err != nil {
			return err
		}
		resolved = []string{source.Path, target.Path}
		if err := c.rename(source.Path, target.Path, 0); err != nil {
			return err
		}
		for _, path := range resolved {
			c.t.mount.dropName(path)
		}
		return nil
	})
	return resolved, err
}

// Do runs a change to the delta that makes no difference to what the agent sees.
func (tx *Tx) Do(do func() error) error {
	tx.t.mu.Lock()
	defer tx.t.mu.Unlock()
	return do()
}

// Revert runs a change to the delta that takes back the agent's work on paths.
func (tx *Tx) Revert(paths []string, do func() error) error {
	t := tx.t
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, path := range paths {
		t.mount.pin(path)
	}
	err := do()
	for _, path := range paths {
		if target, ok := GitLock(path); ok {
			t.noteLock(target, false)
		}
		t.mount.recheckPath(path)
	}
	return err
}

// Recheck tells the kernel of a change that history made to the folder.
func (tx *Tx) Recheck(path string) {
	tx.t.mu.Lock()
	defer tx.t.mu.Unlock()
	tx.t.mount.recheckPath(path)
}

// Quiesce closes the descriptors through which files of the delta are written,
// since a commit is about to make them the folder's.
func (tx *Tx) Quiesce() {
	tx.t.mu.Lock()
	defer tx.t.mu.Unlock()
	tx.t.mount.closeWriters()
}

// Landed takes committed paths out of the delta. A file that a process has open
// stays the same file to it, and is copied up again if it is written again.
func (tx *Tx) Landed(outcomes []history.Outcome) error {
	t := tx.t
	t.mu.Lock()
	defer t.mu.Unlock()
	paths := make([]string, len(outcomes))
	var linked []string
	for i, outcome := range outcomes {
		paths[i] = outcome.Path
		if e := t.Delta.Get(outcome.Path); e != nil && e.File != nil {
			e.File.Freeze() // a hard link to it may stay behind
			if len(e.File.Paths) > 1 || e.File.Ino == outcome.After.Ino {
				linked = append(linked, outcome.Path)
			}
		}
		if outcome.Status == history.Applied || outcome.Status == history.Overwrote {
			t.sightings.add(outcome.After)
		}
	}
	t.spellings.reset()
	err := t.Delta.Clear(paths)
	for _, path := range linked {
		t.landedLink(path)
	}
	for _, outcome := range outcomes {
		t.mount.landed(outcome)
	}
	for _, path := range paths {
		t.mount.recheckPath(path)
	}
	return err
}
