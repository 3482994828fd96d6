//go:build linux

package overlay

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// move is one path that a rename carries along.
type move struct {
	from, to string
	stat     unix.Stat_t
}

// rename is renameat2, within a change that it applies. Each path in a directory
// moves by itself, so each must be writable under both names, and a file that the
// owner adds later never follows to a name with another level.
func (c *change) rename(from, to string, flags uint32) error {
	t := c.t
	exchange := flags&unix.RENAME_EXCHANGE != 0
	if err := t.checkRename(from, to, flags); err != nil || from == to {
		return err
	}
	moves, err := t.planMoves(nil, from, to)
	if err == nil && exchange {
		moves, err = t.planMoves(moves, to, from)
	}
	if err != nil {
		return err
	}

	for _, m := range moves {
		if err := c.put(m.from, delta.Entry{}); err != nil {
			return err
		}
	}
	captured := map[[2]uint64]*delta.File{} // keeps hard links together
	for _, m := range moves {
		e := delta.Entry{Mode: m.stat.Mode}
		if inode := [2]uint64{m.stat.Dev, m.stat.Ino}; IsDir(e.Mode) {
			e.ModTime = m.stat.Mtim.Nano()
		} else if e.File = captured[inode]; e.File == nil {
			if e.File, err = c.capture(m.from, &m.stat); err != nil {
				return err
			}
			if captured[inode] = e.File; e.File.Ino == 0 {
				e.File.Ino = t.inodeNumber(&m.stat)
			}
		}
		if e.File != nil && m.from != from {
			e.File.Carried = true
		}
		if err := c.put(m.to, e); err != nil {
			return err
		}
	}
	if err := c.keepLinks(moves); err != nil {
		return err
	}
	if !exchange {
		if !c.direct {
			c.overwrites(to)
		}
		t.mount.pin(to)
	}
	if err := c.apply(); err != nil {
		return err
	}
	for _, m := range moves {
		t.Delta.Untouch(m.to)
	}
	t.mount.moved(from, to, exchange)
	return nil
}

// keepLinks points the hard links that stay behind at the same file as those that move.
func (c *change) keepLinks(moves []move) error {
	for _, m := range moves {
		n := c.t.mount.at(m.from)
		if n == nil || len(n.names) < 2 {
			continue
		}
		for _, other := range c.t.mount.allNames(n, m.from) {
			if _, changing := c.batch[other]; !changing {
				if err := c.put(other, delta.Entry{Mode: m.stat.Mode, File: c.batch[m.to].File}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *Tree) checkRename(from, to string, flags uint32) error {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	source, err := t.View().see(from)
	if err != nil {
		return err
	}
	isDir := IsDir(source.Stat.Mode)
	if err := t.writable(from, isDir); err != nil {
		return err
	}
	if err := t.writable(to, isDir); err != nil || from == to {
		return err
	}
	if subpath.Within(to, from) {
		return unix.EINVAL
	}
	target, err := t.peek(to)
	switch {
	case err == unix.ENOENT && flags != unix.RENAME_EXCHANGE:
		return nil
	case err != nil:
		return err
	case t.Level(to, IsDir(target.Mode)) < rules.Write:
		return &refusal{to}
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
		return t.empty(to)
	}
	return nil
}

func (t *Tree) planMoves(moves []move, from, to string) ([]move, error) {
	err := t.walk(from, func(path string, stat *unix.Stat_t) error {
		m := move{path, to + path[len(from):], *stat}
		moves = append(moves, m)
		if err := t.writable(m.from, IsDir(stat.Mode)); err != nil {
			return err
		}
		return t.writable(m.to, IsDir(stat.Mode))
	})
	return moves, err
}
