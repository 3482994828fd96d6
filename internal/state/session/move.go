//go:build linux

package session

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/treewalk"
	"github.com/towline-dev/towline/internal/state/audit"
)

// part is a directory that goes with a session to another machine, less the names in omit at its top.
type part struct {
	name, dir string
	omit      []string
}

// parts lists parents first.
func (s Session) parts() []part {
	return []part{
		{"workspace", s.Folder, nil},
		{"history", s.HistoryDir(), nil},
		{"session", s.Path("."), []string{filepath.Dir(homeDir), "lock"}},
		{"home", s.Path(homeDir), nil},
		{"tmp", s.Path(tmpDir), nil},
	}
}

// PackWhole hands over each tree that the session needs to go on elsewhere, with its
// request journal and undo history. Nothing may change them meanwhile.
func (s Session) PackWhole(pack func(name string, root *beneath.Root, omit ...string) error) error {
	for _, p := range s.parts() {
		if err := withTree(p.dir, func(root *beneath.Root) error { return pack(p.name, root, p.omit...) }); err != nil {
			return err
		}
	}
	return nil
}

// AdoptWhole makes a session that has no files yet out of the trees of PackWhole, which
// lie in dir under their names. Inodes gives their new inode numbers, by the old.
func (s Session) AdoptWhole(dir string, inodes map[uint64]uint64) error {
	for _, p := range s.parts() {
		from := filepath.Join(dir, p.name)
		info, err := os.Lstat(from)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || !info.IsDir() {
			return errors.Join(err, errors.New(from+" is no directory"))
		}
		if err := os.MkdirAll(filepath.Dir(p.dir), 0o700); err != nil {
			return err
		}
		// A directory changes its parent only if it is writable, and a sandbox can make its home read-only.
		if err := os.Chmod(from, info.Mode()|0o700); err != nil {
			return err
		}
		if err := os.Rename(from, p.dir); err != nil {
			return err
		}
	}
	return fsguard.Renumber(s.Path(deltaDir), s.HistoryDir(), inodes)
}

var errChanged = errors.New("changed")

// ChangedSince reports whether PackWhole might now give something else than at that time. The
// audit log does not count, since it also grows with reading, and with each pause for a copy.
func (s Session) ChangedSince(then time.Time) bool {
	// File times come from a clock that can be a tick behind.
	const tick = 20 * time.Millisecond
	then = then.Add(-tick)
	check := func(_ *beneath.Root, _ string, stat *unix.Stat_t) error {
		if time.Unix(stat.Ctim.Unix()).Before(then) {
			return nil
		}
		return errChanged
	}
	err := s.PackWhole(func(name string, root *beneath.Root, omit ...string) error {
		top, err := root.Lstat(".")
		if err == nil {
			err = check(root, name, &top)
		}
		if err != nil {
			return err
		}
		if name == "session" {
			omit = append(omit, audit.Dir)
		}
		return treewalk.Walk(root, name, omit, check)
	})
	return err != nil
}
