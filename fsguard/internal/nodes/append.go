//go:build linux

package nodes

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// maxAppendAttempts bounds how often one append follows a file that keeps being replaced.
const maxAppendAttempts = 8

// Append is Write for a file that was opened with O_APPEND, whose end the kernel takes
// to be at offset.
//
// On a plain folder, all who append to a file share its inode. Here another session's
// commit, an undo or a set-aside puts a new one in its place, and what was appended to the
// old one would be lost. So an append goes to the file that now has the name.
func (r Request) Append(id uint64, data []byte, offset int64, mappable bool) (err error) {
	for range maxAppendAttempts {
		err = r.appendOnce(id, data, offset, mappable)
		if err != unix.ESTALE {
			break
		}
	}
	return err
}

func (r Request) appendOnce(id uint64, data []byte, offset int64, mappable bool) error {
	return r.asWriter(func() error {
		if dir, base := r.formerName(id); dir != 0 {
			successor, err := r.Lookup(dir, base)
			if err == nil && successor.ID != 0 {
				defer r.Forget(successor.ID, 1)
			}
			if err == nil && tree.IsRegular(successor.Stat.Mode) {
				defer r.invalidateContent(successor.ID)
				return r.append(successor.ID, data, successor.Stat.Size, false)
			}
		}
		return r.append(id, data, offset, mappable)
	})
}

// append marks the file that it writes to, so that a commit adds its new lines to anyone else's.
func (c *Cache) append(id uint64, data []byte, offset int64, mappable bool) error {
	if err := c.write(id, data, offset, mappable); err != nil {
		return err
	}
	c.tree.Lock()
	defer c.tree.Unlock()
	if n := c.nodes.get(id); n != nil {
		if e := c.tree.Delta.Get(n.path()); e != nil && e.File != nil {
			e.File.Appended = true
		}
	}
	return nil
}

// formerName returns where a file was until another took its place, or 0 if none has.
func (c *Cache) formerName(id uint64) (dir uint64, base string) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n := c.nodes.get(id)
	if n == nil {
		return 0, ""
	}
	// The folder's file may have been replaced too lately for inotify to have said so.
	if path := n.path(); path != "" && c.tree.Delta.Get(path) == nil {
		c.currentLocked(n)
	}
	was := n.past().replaced
	if !n.isOrphan() || was.parent == nil {
		return 0, ""
	}
	return was.parent.id, was.name
}

// invalidateContent follows a write that the kernel did not make to that node.
func (c *Cache) invalidateContent(id uint64) {
	c.tree.Lock()
	defer c.tree.Unlock()
	c.queueLocked(invalidation{node: id, content: true})
	c.invalidateSoon()
}
