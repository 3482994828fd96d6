//go:build linux

package overlay

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// change is a set of edits to the delta that take effect together. Making one
// needs both locks. Every write by the agent goes through one, and so past
// [change.put], which is where the rules are enforced.
type change struct {
	t     *Tree
	batch delta.Batch
	made  []*delta.File
	// size is what the change adds to the delta.
	size int64
	// brief means that a commit follows at once, so no merge will need a base.
	brief bool
	// direct marks a file operation, which is no part of any command.
	direct bool
}

func (t *Tree) newChange() *change { return &change{t: t, batch: delta.Batch{}} }

// done removes the files that the change made and the delta did not take.
func (c *change) done() { c.t.Delta.Abandon(c.made...) }

func (c *change) track(f *delta.File, err error) (*delta.File, error) {
	if err == nil {
		c.made = append(c.made, f)
		c.size += f.Size()
	}
	return f, err
}

// room refuses to let the delta grow past its cap. It needs only writer.
func (t *Tree) room(size int64) error {
	if t.MaxDelta > 0 && size > 0 && size > t.MaxDelta-t.Delta.Used() {
		t.refusals.Add(1)
		return unix.ENOSPC
	}
	return nil
}

// writable refuses a path that the rules do not let the agent change.
func (t *Tree) writable(path string, isDir bool) error {
	if t.Level(path, isDir) < rules.Write {
		return &refusal{path}
	}
	return nil
}

// refusal is an EACCES that comes from the rules.
type refusal struct{ path string }

func (r *refusal) Error() string { return "the rules do not allow it" }
func (r *refusal) Unwrap() error { return unix.EACCES }

// put makes e the entry of path, and fills in its base. A zero e deletes the path.
func (c *change) put(path string, e delta.Entry) error {
	t := c.t
	if _, name := delta.Split(path); len(name) > maxName {
		return unix.ENAMETOOLONG
	}
	if path == "." {
		return unix.EPERM
	}
	was := uint32(0)
	if old := t.Delta.Get(path); old != nil {
		was, e.Base, e.BaseFile = old.Mode, old.Base, old.BaseFile
	} else {
		stat, err := t.Folder.Lstat(path)
		if err != nil && !beneath.Absent(err) {
			return err
		}
		if err == nil {
			if t.linksToSecret(path, &stat) {
				return &refusal{path} // a diff or a rename would show its content
			}
			was, e.Base = stat.Mode, history.Identify(&stat)
		}
		// Git decides what a file becomes when it takes the lock, which can be long
		// before it renames the lock over the file.
		if locked, ok := t.lockedAt[path]; ok && t.Delta.Get(path+".lock") != nil {
			e.Base = locked
		}
	}

	// A path's level can depend on whether it is a directory, so judge both what it
	// was and what it becomes. A directory may be made on the way to a writable path.
	if was != 0 {
		if err := t.writable(path, IsDir(was)); err != nil {
			return err
		}
	}
	if e.Mode != 0 {
		if err := t.writable(path, e.IsDir()); err != nil && (was != 0 || !e.IsDir() || !t.leadsToWritable(path)) {
			return err
		}
	}

	if !e.IsDir() {
		e.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if e.Mode == 0 && e.Base.Mode == 0 {
		c.batch[path] = nil
		return nil
	}
	if was == 0 {
		c.size += 4096
	}
	if IsRegular(e.Mode) && e.BaseFile == nil && !c.brief {
		e.BaseFile = c.copyBase(path, e.Base)
	}
	c.batch[path] = &e
	return nil
}

func (t *Tree) leadsToWritable(dir string) bool {
	return t.Level(dir, true) > rules.None && t.Rules.AnyWritable(dir)
}

// copyBase keeps the folder's version of a file for a later merge, if it is
// still the base. Without a copy, an edit by the owner is a conflict instead.
func (c *change) copyBase(path string, base history.Identity) *delta.File {
	if _, inGit := GitDir(path); inGit || !IsRegular(base.Mode) || base.Size > history.MaxMergeSize {
		return nil
	}
	isBase := func() (unix.Stat_t, bool) {
		stat, err := c.t.Folder.Lstat(path)
		return stat, err == nil && history.Identify(&stat) == base
	}
	stat, ok := isBase()
	if !ok {
		return nil
	}
	f, err := c.t.Delta.CopyBase(c.t.Folder, path, &stat)
	c.made = append(c.made, f)
	if _, still := isBase(); err != nil || !still {
		return nil
	}
	return f
}

// apply makes the change.
func (c *change) apply() error {
	t := c.t
	if t.closed {
		return unix.ESHUTDOWN
	}
	if err := t.room(c.size); err != nil {
		return err
	}
	if err := t.Delta.Set(c.batch); err != nil {
		return err
	}
	for path, e := range c.batch {
		t.Changed(path)
		if target, ok := GitLock(path); ok {
			t.noteLock(target, e != nil && e.Mode != 0)
		}
	}
	return nil
}

func (t *Tree) noteLock(path string, locked bool) {
	if _, known := t.lockedAt[path]; !locked {
		delete(t.lockedAt, path)
	} else if !known {
		t.lockedAt[path] = history.Identity{}
		if stat, err := t.Folder.Lstat(path); err == nil {
			t.lockedAt[path] = history.Identify(&stat)
		}
	}
}

// vacant refuses to make something at a path that is taken. For a hidden name the
// answer does not depend on whether it is.
func (t *Tree) vacant(path string, isDir bool) error {
	if t.Level(path, isDir) == rules.None {
		return &refusal{path}
	}
	stat, err := t.peek(path)
	switch {
	case err == unix.ENOENT:
		return nil
	case err != nil:
		return err
	case t.Level(path, IsDir(stat.Mode)) == rules.None:
		return &refusal{path}
	}
	return unix.EEXIST
}

func (c *change) mkdir(path string, perm uint32) error {
	if err := c.t.vacant(path, true); err != nil {
		return err
	}
	return c.put(path, delta.Entry{Mode: unix.S_IFDIR | perm&0o7777, ModTime: time.Now().UnixNano()})
}

// empty refuses a directory that holds anything, seen or hidden.
func (t *Tree) empty(dir string) error {
	entries, err := t.list(dir)
	if err == nil && len(entries) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// walk visits a path and then all beneath it, whatever the rules say.
func (t *Tree) walk(path string, visit func(path string, stat *unix.Stat_t) error) error {
	stat, err := t.peek(path)
	if err != nil {
		return err
	}
	if err := visit(path, &stat); err != nil || !IsDir(stat.Mode) {
		return err
	}
	entries, err := t.list(path)
	for _, entry := range entries {
		if err := t.walk(delta.Join(path, entry.Name), visit); err != nil && err != unix.ENOENT {
			return err
		}
	}
	return err
}

// largeCopy is the size above which readers may go on while a file is copied.
const largeCopy = 256 << 10

// copyUp makes a private copy of what is at path, which stat describes.
func (c *change) copyUp(path string, stat *unix.Stat_t) (*delta.File, error) {
	t := c.t
	if !IsRegular(stat.Mode) {
		root, name := t.backing(path)
		return c.track(t.Delta.Copy(root, name, stat))
	}
	if err := t.room(c.size + stat.Size); err != nil {
		return nil, err
	}
	fd, opened, err := t.open(path)
	if err == unix.EACCES && stat.Mode&0o400 == 0 {
		fd, opened, err = t.openUnreadable(path)
	}
	if err != nil {
		return nil, err
	}
	in := newFile(fd, path)
	defer in.Close()
	if opened.Ino != stat.Ino {
		return nil, unix.ESTALE
	}
	if stat.Size > largeCopy {
		t.mu.Unlock()
		defer t.mu.Lock()
	}
	return c.track(t.Delta.Store(in, stat.Mode, stat))
}

// openUnreadable opens a file whose mode denies its own user, who on a plain folder
// could still chmod, rename or append to it. The mode is put back at once.
func (t *Tree) openUnreadable(path string) (fd int, stat unix.Stat_t, err error) {
	root, name := t.backing(path)
	pinned, err := root.OpenFD(name, unix.O_PATH, 0)
	if err != nil {
		return -1, stat, err
	}
	defer unix.Close(pinned)
	if unix.Fstat(pinned, &stat) != nil || !IsRegular(stat.Mode) || unix.Chmod(procPath(pinned), stat.Mode&0o7777|0o400) != nil {
		return -1, stat, unix.EACCES
	}
	fd, err = unix.Open(procPath(pinned), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	_ = unix.Chmod(procPath(pinned), stat.Mode&0o7777) // it has just worked
	return fd, stat, err
}

// capture returns a file of the delta with the content of path, for a new name.
func (c *change) capture(path string, stat *unix.Stat_t) (*delta.File, error) {
	t := c.t
	if e := t.Delta.Get(path); e != nil {
		return e.File, nil
	}
	if t.ShareRenamed && IsRegular(stat.Mode) && stat.Mode&(unix.S_ISUID|unix.S_ISGID) == 0 && t.markedIndexAt(path) == nil {
		if f, err := c.track(t.Delta.Share(t.Folder, path)); err == nil {
			return f, nil
		}
	}
	return c.copyUp(path, stat)
}

func (t *Tree) markedIndexAt(path string) []byte {
	if !strings.HasSuffix(path, "/index") {
		return nil
	}
	stat, _ := t.Folder.Lstat(path)
	return t.markedIndex(path, &stat)
}
