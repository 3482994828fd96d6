//go:build linux

package nodes

import "github.com/towline-dev/towline/fsguard/internal/tree"

// AsLandedLocked answers for [tree.Tx.AsLanded].
func (c *Cache) AsLandedLocked(path string) (tree.Landed, bool) {
	n := c.atLocked(path)
	if n == nil || n.past().landedCtime == 0 {
		return tree.Landed{}, false
	}
	return tree.Landed{
		ShownInode: n.ino, Inode: n.seen.backing, ShownCtime: n.seen.ctime, Ctime: n.past().landedCtime,
	}, true
}
