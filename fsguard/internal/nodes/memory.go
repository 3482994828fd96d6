//go:build linux

package nodes

import (
	"maps"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A walk of a large tree makes a node for each file, and the kernel frees them all when it
// is short of memory. Left alone, Go would keep the walk's garbage for minutes, and the
// room in its maps for ever.
const (
	// largeTurnover is how many nodes must come or go before memory is worth giving back.
	largeTurnover = 8192
	// lull is how long few nodes must have come or gone, and fewInLull how many that is.
	lull      = 500 * time.Millisecond
	fewInLull = 64
	// nodeBytes is about what a node costs, with its name and its places in the maps.
	nodeBytes = 208
)

// turnover counts the nodes that were made or freed since memory was last given back.
type turnover struct {
	count int
	// checked is what count was when timer was set.
	checked int
	timer   *time.Timer
	// peak is the most nodes that the maps have held, and collected what it was at the last collection.
	peak, collected int
}

func (t *turnover) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// turnoverLocked follows the making or freeing of a node.
func (c *Cache) turnoverLocked() {
	t := &c.turnover
	t.count++
	t.peak = max(t.peak, c.nodes.len)
	if t.count == largeTurnover {
		t.checked, t.timer = t.count, time.AfterFunc(lull, c.giveBack)
	}
	// Go lets garbage grow as large as the nodes are, and the holes that it leaves
	// among them cannot be given back. So a walk collects more often.
	if grown := t.peak - t.collected; t.count%largeTurnover == 0 && worthCollecting(grown) {
		t.collected = t.peak
		go runtime.GC()
	}
}

// worthCollecting reports whether so many nodes are a fair part of the heap. A collection
// costs as much as the whole process holds, which in a gateway is many mounts.
func worthCollecting(nodes int) bool {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return uint64(nodes)*nodeBytes > live[0].Value.Uint64()/16
}

func (c *Cache) giveBack() {
	defer c.tree.Recover()
	if worthCollecting(c.compactInLull()) {
		debug.FreeOSMemory()
	}
}

// compactInLull returns the turnover and starts counting again. If nodes are still
// coming or going, it waits for another lull and returns 0.
func (c *Cache) compactInLull() int {
	c.tree.Lock()
	defer c.tree.Unlock()
	t := &c.turnover
	if c.detached {
		return 0
	}
	if t.count-t.checked > fewInLull {
		t.checked = t.count
		t.timer.Reset(lull)
		return 0
	}
	if c.nodes.len < t.peak/2 {
		t.peak, t.collected = c.nodes.len, c.nodes.len
		c.nodes.pages, c.inodes.pages = compact(c.nodes.pages), compact(c.inodes.pages)
		c.backings, c.watches = compact(c.backings), compact(c.watches)
		for n := range c.nodes.all {
			if n.directory != nil {
				n.children = compact(n.children)
			}
		}
	}
	count := t.count
	t.count = 0
	return count
}

// compact returns a map that has only the room it needs, unlike maps.Clone.
func compact[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }
