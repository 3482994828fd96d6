//go:build linux

package nodes

import (
	"crypto/rand"
	"slices"
	"sync/atomic"

	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/echo"
)

const (
	// maxNews bounds the changes that wait for their echo. Beyond it the oldest are dropped.
	maxNews = 1 << 17
	// maxInOrder is the longest queue that is told in order. A longer one is told newest
	// first, so that an edit does not wait behind a flood.
	maxInOrder = 1024
)

const newsWarning = "The folder changed faster than the sandbox could be told, so programs that watch " +
	"files there have missed some changes."

// Echoes is the [echo.Source] of a Cache. This file keeps the changes that are still to be
// echoed, echo_notice.go finds them, echo_plan.go turns each into steps, and echo_answer.go
// answers the requests that a step makes.
//
// inotify watches a node, and a file that is replaced gets a new one. The old node is then a
// predecessor of its name for as long as the kernel holds it, as it does a watched one. It
// hears of each change at that name, so a watch on a file outlasts the agent's edits.
type Echoes struct {
	c   *Cache
	key string
	// player is the ID of the thread that plays echoes, or 0.
	player atomic.Uint32
	// predecessors counts them, so that a command's write can skip the lock while there is none.
	predecessors atomic.Int64
	// ready holds at most one call.
	ready chan struct{}

	// The tree's mu guards the rest.

	listening bool
	queue     []*news
	// byName holds the news in queue that later changes to a name are merged into.
	byName map[name]*news
	// gone holds the names whose deletion has been told, or is planned, while the folder still has them.
	gone map[name]bool
	// steps are planned, and current is being played.
	steps   []*step
	current *step
	// stage is the directory, named by the key, in which the player finds nodes that have no name.
	stage *node

	// expected holds what this workspace has itself left at paths of the folder, whose events
	// are no news. When a drain starts it becomes draining, which is dropped afterwards.
	expected, draining map[string]expectation
	// renamed is the file operation's rename that is being applied. It covers all the paths in it.
	renamed tree.Rename
}

// news is what has happened to a name since watchers were last told of it.
type news struct {
	at name
	// was is the mode that it had, or 0 if nothing was there.
	was uint32
	// met is a mode that it has had since, which a watcher may have seen.
	met             uint32
	written, attrib bool
	// from is set if it was renamed, and overwritten then holds the nodes that lost the name.
	from        name
	overwritten []*node
	// follows means that the node at the new name is the one that had the old.
	follows bool
}

func newEchoes(c *Cache) *Echoes {
	return &Echoes{c: c, key: ".towline-" + rand.Text(), ready: make(chan struct{}, 1)}
}

// Echoes implements [tree.Cache].
func (c *Cache) Echoes() echo.Source { return c.echoes }

// Echoer returns what answers the requests of echoes.
func (c *Cache) Echoer() *Echoes { return c.echoes }

// Listen implements [echo.Source].
func (e *Echoes) Listen(on bool) {
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	e.listening = on
	if !on {
		e.queue, e.byName, e.steps, e.current = nil, nil, nil, nil
		e.expected, e.draining, e.gone = nil, nil, nil
	}
}

// Ready implements [echo.Source].
func (e *Echoes) Ready() <-chan struct{} { return e.ready }

// Pending implements [echo.Source].
func (e *Echoes) Pending() bool {
	e.c.tree.RLock()
	defer e.c.tree.RUnlock()
	return len(e.queue) > 0 || len(e.steps) > 0
}

// Next implements [echo.Source]. The kernel has every invalidation first, so a watcher
// that is woken reads what is new.
func (e *Echoes) Next() (next echo.Step, ok bool) {
	e.c.send(func() {
		for len(e.steps) == 0 && len(e.queue) > 0 {
			e.planLocked(e.popLocked(len(e.queue) > maxInOrder))
		}
		e.current = nil
		if len(e.steps) > 0 {
			e.current, e.steps = e.steps[0], e.steps[1:]
			next, ok = e.beginLocked(e.current), true
		}
	})
	return next, ok
}

// addLocked records news of a name, or merges it into what is already waiting.
func (e *Echoes) addLocked(n news) {
	if waiting := e.byName[n.at]; waiting != nil {
		waiting.written = waiting.written || n.written || n.was == 0
		waiting.attrib = waiting.attrib || n.attrib
		if n.was != 0 {
			waiting.met = n.was
		}
		return
	}
	if e.byName == nil {
		e.byName = map[name]*news{}
	}
	e.byName[n.at] = &n
	e.pushLocked(&n)
}

// addRenameLocked records that a file of that mode was renamed. What waited for its old name follows it.
func (e *Echoes) addRenameLocked(from, to name, mode uint32, follows bool) {
	n := &news{at: to, was: mode, from: from, follows: follows, overwritten: e.takePredecessorsLocked(to)}
	if waiting := e.byName[from]; waiting != nil {
		n.written = waiting.written && waiting.was != 0
		*waiting = news{}
	}
	delete(e.byName, from)
	delete(e.byName, to)
	for _, moved := range e.takePredecessorsLocked(from) {
		e.precedeLocked(to, moved)
	}
	e.pushLocked(n)
}

func (e *Echoes) pushLocked(n *news) {
	if len(e.queue) >= maxNews {
		e.popLocked(false)
		e.c.warnOnceLocked(newsWarning)
	}
	e.queue = append(e.queue, n)
	e.wake()
}

func (e *Echoes) wake() {
	select {
	case e.ready <- struct{}{}:
	default: // it has been woken already
	}
}

// popLocked takes the newest or the oldest news from the queue.
func (e *Echoes) popLocked(newest bool) *news {
	at, rest := 0, e.queue[1:]
	if newest {
		at = len(e.queue) - 1
		rest = e.queue[:at]
	}
	n := e.queue[at]
	e.queue[at] = nil
	e.queue = rest
	if e.byName[n.at] == n {
		delete(e.byName, n.at)
	}
	if len(e.queue) == 0 {
		e.queue, e.byName = nil, nil // a map never shrinks
	}
	return n
}

// precedeLocked makes an orphan a predecessor of a name.
func (e *Echoes) precedeLocked(at name, n *node) {
	if !e.listening || !n.isOrphan() || e.c.nodes.get(n.id) != n {
		return
	}
	if at.parent.predecessors == nil {
		at.parent.predecessors = map[string][]*node{}
	}
	at.parent.predecessors[at.name] = append(at.parent.predecessors[at.name], n)
	n.note().precedes = at
	e.predecessors.Add(1)
}

// takePredecessorsLocked parts a name from its predecessors, and returns them, oldest first.
func (e *Echoes) takePredecessorsLocked(at name) []*node {
	taken := at.parent.predecessors[at.name]
	delete(at.parent.predecessors, at.name)
	for _, n := range taken {
		n.note().precedes = name{}
	}
	e.predecessors.Add(-int64(len(taken)))
	return taken
}

// forgetLocked follows the kernel's forgetting of a node.
func (e *Echoes) forgetLocked(n *node) {
	at := n.past().precedes
	if at.parent == nil {
		return
	}
	rest := slices.DeleteFunc(at.parent.predecessors[at.name], func(other *node) bool { return other == n })
	at.parent.predecessors[at.name] = rest
	if len(rest) == 0 {
		delete(at.parent.predecessors, at.name)
	}
	e.predecessors.Add(-1)
}
