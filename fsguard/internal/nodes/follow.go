//go:build linux

package nodes

// followDirLocked moves a directory's node after the owner's rename of it, where the
// rules allow. Recursive watchers count on a watch following its directory.
func (c *Cache) followDirLocked(from, to name) {
	n, path := from.parent.children[from.name], to.path()
	if n == nil || n.directory == nil || n.watch == 0 || c.tree.Level(path, true) != n.level {
		return
	}
	watch, err := c.watcher.Add(c.tree.Folder, path)
	if err == nil && c.watches[watch] == nil {
		c.watcher.Remove(watch)
	}
	if err != nil || watch != n.watch {
		return // it has been replaced since
	}
	for above := to.parent; above != c.root; above = above.at.parent {
		if above == n {
			return // an earlier rename took the new parent out of it
		}
	}
	c.dropLocked(to.parent, to.name)
	c.queueNameLocked(from.parent, from.name)
	to.parent.link(to.name, from.parent.unlink(from.name))
	c.rejudgeLocked(n)
}

// rejudgeLocked makes the kernel ask again about all in a directory that has moved, since
// levels go by path. Only the directories whose level is the same keep their nodes.
func (c *Cache) rejudgeLocked(dir *node) {
	c.queueListingLocked(dir)
	for base := range dir.absent {
		c.queueNameLocked(dir, base)
	}
	dir.absent = nil
	for base, child := range dir.children {
		if child.directory != nil && c.tree.Level(child.path(), true) == child.level {
			c.rejudgeLocked(child)
		} else {
			c.dropLocked(dir, base)
		}
	}
}
