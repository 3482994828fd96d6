//go:build linux

package nodes

// SetAttr changes a node's attributes.
func (c *Cache) SetAttr(id uint64, u Update) error {
	return c.tree.AsWriter(func() error { return c.setAttr(id, u) })
}
