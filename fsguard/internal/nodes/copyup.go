//go:build linux

package nodes

import (
	"io"
	"math"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// extent says what a request does to a file's content.
type extent struct {
	// from is the first byte that may change. The file then ends at end, or with
	// truncate false, no earlier.
	from, end int64
	truncate  bool
}

// noContent is the extent of a request that leaves the content alone.
var noContent = extent{from: math.MaxInt64}

// copyUp is a file on its way into the delta. Its change holds the file's bases,
// which are taken before the copy, so that an edit during it shows as a conflict.
type copyUp struct {
	change *tree.Change
	node   *node
	path   string
	stat   unix.Stat_t
	// emptied means that the request keeps none of the content.
	emptied bool
}

// owned is called, with mu held, on a node that has a file of its own. The entry is
// nil for an orphan.
type owned func(n *node, e *delta.Entry) error

// own readies a file to be changed: it makes sure that the delta has a copy that
// nothing else depends on, and then calls then. It needs the writer's lock, and
// takes mu, but not during a large copy.
func (c *Cache) own(id uint64, x extent, then owned) error {
	large, err := c.ownUnlessLarge(id, x, then)
	if large == nil {
		return err
	}
	defer large.change.Done()
	f, err := large.copy()
	if err != nil {
		return err
	}
	c.tree.Lock()
	defer c.tree.Unlock()
	return c.finishCopyUpLocked(large, f, then)
}

// ownUnlessLarge does all that own must, or returns the large copy that is still to be made.
func (c *Cache) ownUnlessLarge(id uint64, x extent, then owned) (large *copyUp, err error) {
	t := c.tree
	t.Lock()
	defer t.Unlock()
	n, err := c.nodeLocked(id)
	switch {
	case err != nil:
		return nil, err
	case n.directory != nil:
		return nil, unix.ESTALE
	case n.level < rules.Write:
		return nil, &tree.Refusal{Path: n.lastPath()}
	}
	if e := t.Delta.Get(n.path()); e != nil && e.File != nil && !t.Delta.Frozen(e.File) {
		if err := t.SettleTimesLocked(e.File); err != nil {
			return nil, err
		}
		return nil, then(n, t.Delta.Get(e.File.Paths[0]))
	}
	path, stat := c.currentLocked(n)
	if path == "" {
		if err := c.ownOrphanLocked(n, &stat); err != nil {
			return nil, err
		}
		return nil, then(n, nil)
	}

	emptied := x.truncate && x.end == 0 && tree.IsRegular(stat.Mode)
	up := &copyUp{change: t.NewChange(), node: n, path: path, stat: stat, emptied: emptied}
	err = c.takeBasesLocked(up, x)
	if err == nil && !emptied && stat.Size > tree.LargeCopy {
		return up, nil
	}
	defer up.change.Done()
	if err != nil {
		return nil, err
	}
	f, err := up.copy()
	if err != nil {
		return nil, err
	}
	return nil, c.finishCopyUpLocked(up, f, then)
}

func (c *Cache) takeBasesLocked(up *copyUp, x extent) error {
	for _, path := range c.allNamesLocked(up.node, up.path) {
		if err := up.change.Put(path, delta.Entry{Mode: up.stat.Mode}); err != nil {
			return err
		}
		if x.from < up.stat.Size {
			up.change.OverwritesLocked(path)
		}
	}
	return nil
}

func (up *copyUp) copy() (*delta.File, error) {
	if up.emptied {
		return up.change.EmptyFile(up.stat.Mode)
	}
	return up.change.CopyUp(up.path, &up.stat)
}

func (c *Cache) finishCopyUpLocked(up *copyUp, f *delta.File, then owned) error {
	if up.node.path() != up.path {
		return unix.ESTALE // the owner replaced it during the copy
	}
	f.Ino = up.node.ino
	up.change.SetFile(f)
	if err := up.change.ApplyLocked(); err != nil {
		return err
	}
	c.rebindLocked(up.node, up.path)
	return then(up.node, c.tree.Delta.Get(up.path))
}

// ownOrphanLocked gives a file without a name a copy without one.
func (c *Cache) ownOrphanLocked(n *node, stat *unix.Stat_t) error {
	t, h := c.tree, n.handle
	if h == nil {
		return unix.ESTALE
	}
	if n.private {
		return nil
	}
	if err := t.Room(stat.Size); err != nil {
		return err
	}
	f, err := t.Delta.Store(io.NewSectionReader(h.fd, 0, stat.Size), 0o600, stat)
	if err != nil {
		return err
	}
	defer t.Delta.Abandon(f)
	if h.foreign {
		var after unix.Stat_t
		if unix.Fstat(int(h.fd), &after) != nil || contentOf(&after) != h.cleared {
			return unix.ESTALE // the owner has written to it under another name
		}
	}
	fd, err := t.Delta.Files.OpenFD(f.Name(), unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	c.handles.set(n, fd, true)
	c.handles.pin(n)
	n.private = true
	return nil
}
