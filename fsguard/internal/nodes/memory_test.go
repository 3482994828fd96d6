//go:build linux

package nodes

import (
	"math"
	"strconv"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

func TestANodeIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(node{}); size > 112 {
		t.Errorf("a node takes %d bytes", size)
	}
}

func TestCompactingKeepsWhatTheKernelKnows(t *testing.T) {
	c := &Cache{
		tree:     &tree.Tree{Config: tree.Config{Delta: new(delta.Delta)}},
		backings: map[uint64]*node{},
	}
	c.echoes = newEchoes(c)
	c.tree.Lock()
	c.root = c.newNodeLocked(".", &unix.Stat_t{Ino: 1, Mode: unix.S_IFDIR}, rules.Write)
	var last *node
	for i := range largeTurnover {
		last = c.newNodeLocked("", &unix.Stat_t{Ino: uint64(i + 2), Mode: unix.S_IFREG}, rules.Write)
		c.root.link(strconv.Itoa(i), last)
	}
	// A count that has filled up no longer says when the kernel has forgotten the node.
	last.lookups = math.MaxUint32
	last.hold()
	c.tree.Unlock()
	c.Forget(last.id, math.MaxUint32)
	c.tree.Lock()
	for _, n := range c.root.children {
		c.releaseLocked(n)
	}
	c.turnover.stop()
	c.tree.Unlock()

	// The timer may have got there first, so only the outcome is checked.
	c.compactInLull()
	c.compactInLull()
	c.tree.Lock()
	defer c.tree.Unlock()
	c.turnover.stop()
	if c.turnover.peak != 2 || c.nodes.get(last.id) != last || c.backedByLocked(last.ino) != last ||
		c.atLocked(last.path()) != last {
		t.Errorf("after compacting to %d: %v, %v, %v", c.turnover.peak, c.nodes, c.inodes, c.root.children)
	}
}
