//go:build linux

package nodes

import (
	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// RejudgeLocked implements [tree.Cache]. A node keeps its new level if it becomes an orphan,
// which binds whoever has it open.
func (c *Cache) RejudgeLocked(old *rules.Set) {
	// Orphans go first, while the directories that they were in still have paths.
	for n := range c.nodes.all {
		if path := n.lastPath(); n.isOrphan() && path != "" {
			c.setLevelLocked(n, min(n.level, c.tree.Level(path, n.directory != nil)))
		}
	}
	c.rejudgeDirLocked(c.root, ".", old)
}

// lastPath is the node's path, or that which an orphan had, or "" if that is not known.
func (n *node) lastPath() string {
	if was := n.past().replaced; n.isOrphan() && was.parent != nil {
		return was.path()
	}
	return n.path()
}

func (c *Cache) rejudgeDirLocked(dir *node, path string, old *rules.Set) {
	c.queueListingLocked(dir)
	c.setLevelLocked(dir, c.tree.Level(path, true))
	if dir.level < rules.Write && old.AnyWritable(path) != c.tree.Rules().AnyWritable(path) {
		c.resettleLocked(dir)
	}
	for base := range dir.absent {
		c.queueNameLocked(dir, base)
	}
	clear(dir.absent)
	for base, n := range dir.children {
		child := delta.Join(path, base)
		if n.directory != nil {
			c.rejudgeDirLocked(n, child, old)
		} else {
			c.rejudgeFileLocked(n, child)
		}
		// A hard link whose level is no longer its node's becomes a file of its own.
		if n.level == rules.None || n.hasSeveralNames() && n.level != c.tree.Level(child, false) {
			c.queueNameLocked(dir, base)
			n.note().replaced = name{dir, base}
			c.orphanLocked(dir, base)
		}
	}
}

func (c *Cache) rejudgeFileLocked(n *node, path string) {
	level := rules.Write
	for at := range n.names {
		level = min(level, c.tree.Level(at.path(), false))
	}
	c.setLevelLocked(n, level)
	// What these hold for the agent depends on the levels of other paths.
	if tree.IsRegular(n.seen.mode) && (n.hardLinked || c.tree.Conventions.Filters(path)) {
		c.handles.close(n)
		c.resettleLocked(n)
	}
}

func (c *Cache) setLevelLocked(n *node, level rules.Level) {
	if n.level != level {
		n.level = level
		c.resettleLocked(n)
	}
}
