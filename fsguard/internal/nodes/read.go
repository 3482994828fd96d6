//go:build linux

package nodes

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// pageSize is the least that the kernel reads ahead by.
const pageSize = 4096

// reading is a read in progress, which holds no lock.
type reading struct {
	*handle
	// check means that the owner may have written to the file since its content was
	// cleared for the agent.
	check   bool
	cleared content
}

// Read reads from a file. Mappable says that the caller has it open in a way that
// allows a shared, writable mapping.
func (c *Cache) Read(id uint64, buf []byte, offset int64, mappable bool) (int, error) {
	n, err := c.read(id, buf, offset, mappable, false)
	if c.tree.WalkIfNeeded(err) {
		return c.read(id, buf, offset, mappable, true)
	}
	return n, err
}

func (c *Cache) read(id uint64, buf []byte, offset int64, mappable, justWalked bool) (int, error) {
	r, err := c.beginRead(id, offset, len(buf), mappable, justWalked)
	if err != nil {
		return 0, err
	}
	defer r.release()
	n, err := r.fd.Pread(buf, offset)
	if err != nil || !r.check {
		return n, err
	}
	// Checked afterwards, so that no write can slip between the check and the read.
	var stat unix.Stat_t
	if err := unix.Fstat(int(r.fd), &stat); err != nil {
		return 0, err
	}
	if contentOf(&stat) != r.cleared {
		if err := c.clearWritten(id, r.handle, &stat, justWalked); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func (c *Cache) beginRead(id uint64, offset int64, size int, mappable, justWalked bool) (reading, error) {
	c.tree.Lock()
	defer c.tree.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil {
		return reading{}, err
	}
	if n.level < rules.Read {
		return reading{}, &tree.Refusal{Path: n.lastPath()}
	}
	n.endSettling()
	if mappable && !n.isOrphan() {
		c.mappable[n] = struct{}{}
	}
	justOpened := n.handle == nil
	h, err := c.openLocked(n, justWalked)
	if err != nil {
		return reading{}, err
	}

	// Reading a file through costs no check. Opening it was one, and the owner's
	// rename of a watched file makes an orphan of it within milliseconds.
	goesOn := h.watched && !n.isOrphan() && offset == h.next && offset > 0 && offset%pageSize == 0
	h.next = offset + int64(size)
	return reading{h.acquire(), h.foreign && !justOpened && !goesOn, h.cleared}, nil
}

// clearWritten asks the tree whether the agent may have what the owner has written
// to a node's file, which stat describes.
func (c *Cache) clearWritten(id uint64, h *handle, stat *unix.Stat_t, justWalked bool) error {
	c.tree.Lock()
	defer c.tree.Unlock()
	n, err := c.nodeLocked(id)
	if err != nil {
		return err
	}
	if err := c.tree.CheckWritten(n.path(), stat, justWalked); err != nil {
		h.watched = false
		return err
	}
	h.cleared = contentOf(stat)
	return nil
}
