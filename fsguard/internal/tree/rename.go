//go:build linux

package tree

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Rename describes a rename to a [Cache].
type Rename struct {
	From, To string
	// Exchange means that the two swapped places.
	Exchange bool
	// Direct means that the kernel did not ask for it.
	Direct bool
}

// plannedRename is a rename that a Change will make.
type plannedRename struct {
	Rename
	moves []move
}

// move is one path that a rename carries along.
type move struct {
	from, to string
	stat     unix.Stat_t
}

// Rename adds renameat2 to the change. Each path in a directory moves by itself,
// so each must be writable under both names, and a file that the owner adds later
// never follows to a name with another level. Mu must not be held.
func (c *Change) Rename(from, to string, flags uint32) error {
	t := c.t
	if err := t.checkRename(from, to, flags); err != nil {
		return err
	}
	if from == to {
		return nil
	}
	exchange := flags&unix.RENAME_EXCHANGE != 0
	moves, err := t.planMoves(nil, from, to)
	if err == nil && exchange {
		moves, err = t.planMoves(moves, to, from)
	}
	if err != nil {
		return err
	}

	for _, m := range moves {
		if err := c.Put(m.from, delta.Entry{}); err != nil {
			return err
		}
	}
	captured := map[inode]*delta.File{}
	for _, m := range moves {
		e, err := c.movedEntry(&m, captured)
		if err != nil {
			return err
		}
		if e.File != nil && m.from != from {
			e.File.Carried = true
		}
		if err := c.Put(m.to, e); err != nil {
			return err
		}
	}
	c.rename = &plannedRename{Rename{From: from, To: to, Exchange: exchange, Direct: c.direct}, moves}
	return nil
}

// movedEntry returns the entry for a move's new name. Captured holds the files of
// the moves before it, so that hard links stay together.
func (c *Change) movedEntry(m *move, captured map[inode]*delta.File) (delta.Entry, error) {
	if IsDir(m.stat.Mode) {
		return delta.Entry{Mode: m.stat.Mode, ModTime: m.stat.Mtim.Nano()}, nil
	}
	f := captured[inodeOf(&m.stat)]
	if f == nil {
		var err error
		f, err = c.capture(m.from, &m.stat)
		if err != nil {
			return delta.Entry{}, err
		}
		captured[inodeOf(&m.stat)] = f
	}
	if f.Ino == 0 {
		// Readers may be looking at a file that is in the delta already.
		c.t.mu.Lock()
		f.Ino = c.t.InodeNumber(&m.stat)
		c.t.mu.Unlock()
	}
	e := delta.Entry{Mode: m.stat.Mode, File: f}
	if old := c.t.Delta.Get(m.from); old != nil {
		e.ModTime, e.AccessTime = old.ModTime, old.AccessTime
	}
	return e, nil
}

// completeRenameLocked adds the parts of a rename that depend on what the kernel has seen.
func (c *Change) completeRenameLocked() error {
	if err := c.keepLinksLocked(); err != nil {
		return err
	}
	if c.rename.Exchange {
		return nil
	}
	if !c.direct {
		c.OverwritesLocked(c.rename.To)
	}
	c.displaced = append(c.displaced, c.rename.To)
	return nil
}

// keepLinksLocked points the hard links that stay behind at the same file as those that move.
func (c *Change) keepLinksLocked() error {
	done := map[*delta.File]bool{}
	for _, m := range c.rename.moves {
		moved := c.batch[m.to]
		f := moved.File
		if f == nil || done[f] {
			continue
		}
		for _, other := range c.t.cache.LinksLocked(m.from) {
			done[f] = true
			if _, changing := c.batch[other]; changing {
				continue
			}
			e := delta.Entry{Mode: moved.Mode, File: f, ModTime: moved.ModTime, AccessTime: moved.AccessTime}
			if err := c.Put(other, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// renamedLocked follows the rename's entry into the delta.
func (c *Change) renamedLocked() {
	for _, m := range c.rename.moves {
		c.t.Delta.Untouch(m.to)
	}
	c.t.cache.MovedLocked(c.rename.Rename)
}

func (t *Tree) checkRename(from, to string, flags uint32) error {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	source, err := t.View().See(from)
	if err != nil {
		return err
	}
	isDir := IsDir(source.Stat.Mode)
	if err := t.Writable(from, isDir); err != nil {
		return err
	}
	if err := t.Writable(to, isDir); err != nil {
		return err
	}
	if from == to {
		return nil
	}
	if subpath.Within(to, from) {
		return unix.EINVAL
	}
	target, err := t.Peek(to)
	switch {
	case err == unix.ENOENT && flags != unix.RENAME_EXCHANGE:
		return nil
	case err != nil:
		return err
	case t.Level(to, IsDir(target.Mode)) < rules.Write:
		return &Refusal{to}
	case flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case subpath.Within(from, to):
		return unix.ENOTEMPTY
	case flags == unix.RENAME_EXCHANGE:
		return nil
	case isDir && !IsDir(target.Mode):
		return unix.ENOTDIR
	case !isDir && IsDir(target.Mode):
		return unix.EISDIR
	case isDir:
		return t.Empty(to)
	}
	return nil
}

func (t *Tree) planMoves(moves []move, from, to string) ([]move, error) {
	err := t.walk(from, func(path string, stat *unix.Stat_t) error {
		m := move{path, to + path[len(from):], *stat}
		moves = append(moves, m)
		if err := t.Writable(m.from, IsDir(stat.Mode)); err != nil {
			return err
		}
		return t.Writable(m.to, IsDir(stat.Mode))
	})
	return moves, err
}
