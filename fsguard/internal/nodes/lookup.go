//go:build linux

package nodes

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// maxAbsent bounds the missing names that the kernel may remember in a directory.
const maxAbsent = 4096

// Attr answers a request about a node.
type Attr struct {
	// ID is the node, or 0 for a name that is missing.
	ID   uint64
	Stat unix.Stat_t
	// Watched means that the kernel will be told promptly when this goes stale.
	Watched bool
	// Settling means that it will not be told of new attributes, so it must ask each time.
	Settling bool
	// Aliased means that the name has other spellings, of which the kernel cannot
	// be told, so it must not remember the name.
	Aliased bool
}

// Errno turns the error of a request into its answer, and reports a refusal.
func (c *Cache) Errno(err error) unix.Errno {
	if refused, ok := errors.AsType[*tree.Refusal](err); ok && refused.Path != "" {
		c.tree.Refused(refused.Path)
	}
	return beneath.Errno(err)
}

// nodeLocked returns the node that a request is about, unless the tree has stopped.
func (c *Cache) nodeLocked(id uint64) (*node, error) {
	if err := c.tree.Err(); err != nil {
		return nil, err
	}
	n := c.nodes.get(id)
	if n == nil {
		return nil, unix.ESTALE
	}
	return n, nil
}

// dirLocked returns a directory that still has a name, and its path.
func (c *Cache) dirLocked(id uint64) (*node, string, error) {
	n, err := c.nodeLocked(id)
	switch {
	case err != nil:
		return nil, "", err
	case n.directory == nil:
		return nil, "", unix.ESTALE
	case n.isOrphan():
		return nil, "", unix.ENOENT
	}
	return n, n.path(), nil
}

// Lookup finds a name. Unless it is missing, the kernel then holds its node
// until [Cache.Forget].
func (c *Cache) Lookup(dir uint64, asked string) (Attr, error) {
	c.awaitListing(dir, asked)
	c.tree.Lock()
	defer c.tree.Unlock()
	parent, path, err := c.dirLocked(dir)
	if err != nil {
		return Attr{}, err
	}
	parent.endSettling() // the kernel has just checked its mode
	if len(asked) > tree.MaxName {
		return Attr{}, unix.ENAMETOOLONG
	}
	base, ok := c.spellLocked(parent, asked)
	if !ok {
		return Attr{}, unix.ENOENT
	}
	path = delta.Join(path, base)
	stat, err := c.tree.Peek(path)
	if err == unix.ENOENT {
		return c.missingLocked(parent, base)
	}
	if err != nil {
		return Attr{}, err
	}
	attr, visible := c.enterLocked(parent, base, path, &stat)
	if !visible {
		if !c.warmer.askedForLocked(path) {
			c.tree.Refused(path)
		}
		return c.missingLocked(parent, base)
	}
	if !tree.IsDir(stat.Mode) {
		c.warmer.foundLocked(parent)
	}
	if attr.Aliased {
		n, spelling := c.nodes.get(attr.ID), invalidation{dir: dir, name: asked}
		if !slices.Contains(n.past().spellings, spelling) {
			n.note().spellings = append(n.past().spellings, spelling)
		}
	}
	return attr, nil
}

// missingLocked answers the lookup of a name that is missing or hidden. The kernel may
// remember that only if it can be told when the name appears.
func (c *Cache) missingLocked(parent *node, base string) (Attr, error) {
	c.replacedLocked(parent, base)
	if c.echoes.current.removes(name{parent, base}) {
		return Attr{}, unix.ENOENT
	}
	if !c.isWatchedLocked(parent) || c.tree.Case != tree.MindsCase || len(parent.absent) >= maxAbsent {
		return Attr{}, unix.ENOENT
	}
	if parent.absent == nil {
		parent.absent = map[string]struct{}{}
	}
	parent.absent[base] = struct{}{}
	return Attr{Watched: true}, nil
}

// enterLocked gives the kernel a reference to the node of a name, unless it is hidden.
func (c *Cache) enterLocked(parent *node, base, path string, stat *unix.Stat_t) (_ Attr, visible bool) {
	n := parent.children[base]
	if n == nil || !sameFile(n, stat) {
		level := c.tree.Level(path, tree.IsDir(stat.Mode))
		if level == rules.None {
			return Attr{}, false
		}
		c.replacedLocked(parent, base)
		n = c.hardLinkLocked(stat, level)
		if n == nil {
			n = c.newNodeLocked(path, stat, level)
		}
		parent.link(base, n)
		if n.directory != nil {
			c.watchNewLocked(n, path, stat)
		}
	}
	n.hold()
	return c.describeLocked(n, path, stat), true
}

// watchNewLocked watches a new node's directory, and refreshes its stat, since it may
// have changed just before the watch began.
func (c *Cache) watchNewLocked(n *node, path string, stat *unix.Stat_t) {
	began := c.rewatchLocked(n, path)
	if !began {
		return
	}
	now, err := c.tree.Peek(path)
	if err == nil && tree.IsDir(now.Mode) {
		*stat = now
	}
}

// describeLocked turns a file's stat into its node's attributes.
func (c *Cache) describeLocked(n *node, path string, stat *unix.Stat_t) Attr {
	attr := Attr{ID: n.id, Watched: true, Aliased: c.tree.Case != tree.MindsCase}
	if n.hasName() {
		attr.Watched = c.isWatchedLocked(n.at.parent)
	}
	if n.hasName() && n.directory == nil {
		wasStale := c.updateLocked(n, path, stat, false)
		if wasStale {
			c.invalidateSoon()
		}
	}
	attr.Settling = n.answerSettling()
	attr.Stat = *stat
	attr.Stat.Ino = n.ino
	if n.rare != nil {
		n.rare.times.overlay(&attr.Stat)
	}
	// Opening a file sends no request, so its mode must say what the rules allow.
	switch {
	case n.level == rules.Write || tree.IsLink(stat.Mode):
	case n.directory != nil:
		if path == "" || !c.tree.Rules().AnyWritable(path) {
			attr.Stat.Mode &^= 0o222
		}
	case n.level == rules.Read:
		attr.Stat.Mode &^= 0o222
	default:
		attr.Stat.Mode &^= 0o666
	}
	return attr
}

// currentLocked returns a node's path and stat, and drops the names that no longer
// lead to it. If that leaves an orphan, the path is empty.
func (c *Cache) currentLocked(n *node) (path string, stat unix.Stat_t) {
	for !n.isOrphan() {
		path := n.path()
		stat, err := c.tree.Peek(path)
		if n == c.root || err == nil && sameFile(n, &stat) {
			return path, stat
		}
		at := n.at
		c.replacedLocked(at.parent, at.name)
		c.queueNameLocked(at.parent, at.name)
		c.invalidateSoon()
	}
	return "", n.orphanStat()
}

// orphanStat describes an orphan as well as can be done.
func (n *node) orphanStat() (stat unix.Stat_t) {
	h := n.handle
	if h == nil || unix.Fstat(int(h.fd), &stat) != nil || h.foreign && h.cleared != contentOf(&stat) {
		stat = unix.Stat_t{Size: n.seen.size}
		stat.Mtim, stat.Ctim = unix.NsecToTimespec(n.seen.mtime), unix.NsecToTimespec(n.seen.ctime)
	}
	stat.Mode, stat.Nlink = n.seen.mode, 0
	return stat
}

// GetAttr describes a node.
func (c *Cache) GetAttr(id uint64) (Attr, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil {
		return Attr{}, err
	}
	path, stat := c.currentLocked(n)
	return c.describeLocked(n, path, &stat), nil
}

// Readlink returns where a link points.
func (c *Cache) Readlink(id uint64) (string, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil {
		return "", err
	}
	n.endSettling()
	path, _ := c.currentLocked(n)
	switch {
	case path == "" && n.past().target != "":
		return n.past().target, nil
	case path == "":
		return "", unix.ESTALE
	case n.level < rules.Read:
		return "", &tree.Refusal{Path: path}
	}
	return c.tree.Readlink(path)
}

// Statfs describes the filesystem that the agent's writes go to.
func (c *Cache) Statfs() (stat unix.Statfs_t, err error) {
	t := c.tree
	err = t.AsWriter(func() error {
		if err := unix.Fstatfs(t.Delta.Files.FD(), &stat); err != nil {
			return err
		}
		if t.MaxDelta > 0 {
			room := max(t.MaxDelta-t.Delta.Used(), 0)
			stat.Bavail = min(stat.Bavail, uint64(room/int64(stat.Bsize)))
		}
		return nil
	})
	return stat, err
}
