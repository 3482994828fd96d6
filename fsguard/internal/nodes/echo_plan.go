//go:build linux

package nodes

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/echo"
)

// step is one echo, and how its requests are to be answered.
type step struct {
	op echo.Op
	// at is the name that it is about, unless subject is reached on the stage. To is for a rename.
	at, to name
	mode   uint32
	// subject is the node that the player is to find at the name. If nil, one is made up.
	subject *node
	// remade means that the name to delete is taken again, which the next step tells.
	remade bool
	// shown counts the lookups that have found the subject, and done means that the call has succeeded.
	shown int
	done  bool
}

func (s *step) onStage() bool { return s.at.parent == nil }

func opFor(written bool) echo.Op {
	if written {
		return echo.Modify
	}
	return echo.Attrib
}

// planLocked adds the steps that take watchers from what a name was to what it is now.
func (e *Echoes) planLocked(n *news) {
	if n.at.parent == nil {
		return // a rename took it over
	}
	now := e.stateLocked(n.at).Mode
	if n.from.parent != nil {
		e.planRenameLocked(n, now)
		return
	}
	was := n.was
	if was == 0 && now == 0 {
		was = n.met
	}
	stays := was != 0 && now != 0 && tree.IsDir(was) == tree.IsDir(now)
	if stays && tree.IsDir(now) && len(n.at.parent.predecessors[n.at.name]) > 0 {
		stays = false // it is another directory, which watchers must be led to watch
	}
	if was != 0 && !stays {
		e.planDeletionsLocked(e.takePredecessorsLocked(n.at))
		e.planAtLocked(&step{op: echo.Delete, at: n.at, mode: was, remade: now != 0})
	}
	e.noteGoneLocked(n.at, now == 0)
	if now == 0 {
		return
	}
	if !stays {
		e.planAtLocked(&step{op: echo.Create, at: n.at, mode: now})
	}
	if tree.IsRegular(now) && !stays || !tree.IsDir(now) && stays && n.written {
		e.planChangeLocked(echo.Modify, n.at, now)
	}
	if stays && n.attrib {
		e.planChangeLocked(echo.Attrib, n.at, now)
	}
}

// noteGoneLocked remembers a deletion that is only in the delta. If the name is made again, the
// folder's version would otherwise make that look like a change to something that never left.
func (e *Echoes) noteGoneLocked(at name, gone bool) {
	if !gone || e.c.tree.Delta.Get(at.path()) == nil {
		delete(e.gone, at)
		return
	}
	if e.gone == nil || len(e.gone) >= maxNews {
		e.gone = map[name]bool{}
	}
	e.gone[at] = true
}

// planAtLocked adds a step at a name, unless the kernel has forgotten its directory.
func (e *Echoes) planAtLocked(s *step) {
	if e.c.nodes.get(s.at.parent.id) == s.at.parent {
		e.steps = append(e.steps, s)
	}
}

// planOnStageLocked adds a step for the watchers of one node alone, unless the same is waiting.
func (e *Echoes) planOnStageLocked(op echo.Op, n *node) {
	same := func(s *step) bool { return s.onStage() && s.op == op && s.subject == n }
	if e.c.nodes.get(n.id) == n && (op == echo.Delete || !slices.ContainsFunc(e.steps, same)) {
		e.steps = append(e.steps, &step{op: op, mode: n.seen.mode, subject: n})
	}
}

func (e *Echoes) planDeletionsLocked(nodes []*node) {
	for _, n := range nodes {
		e.planOnStageLocked(echo.Delete, n)
	}
}

func (e *Echoes) planChangeLocked(op echo.Op, at name, mode uint32) {
	e.planAtLocked(&step{op: op, at: at, mode: mode})
	for _, old := range at.parent.predecessors[at.name] {
		e.planOnStageLocked(op, old)
	}
}

func (e *Echoes) planRenameLocked(n *news, now uint32) {
	e.planDeletionsLocked(n.overwritten)
	stands := now != 0 && tree.IsDir(now) == tree.IsDir(n.was) && e.stateLocked(n.from).Mode == 0
	if !stands || n.from.parent.isOrphan() {
		// Something has overtaken it, so each name is told as it is now.
		left := &news{at: n.from, was: n.was, met: n.was, written: true}
		if tree.IsDir(n.was) {
			left.was = 0 // its watches have gone with it, so another of that name is new
		}
		e.planLocked(left)
		e.planLocked(&news{at: n.at, met: n.was})
		return
	}
	subject := n.at.parent.children[n.at.name]
	if before := n.at.parent.predecessors[n.at.name]; len(before) > 0 {
		subject = before[len(before)-1]
	} else if !n.follows {
		subject = nil // a watch on it began after the rename
	}
	e.planAtLocked(&step{op: echo.Rename, at: n.from, to: n.at, mode: now, subject: subject})
	if n.written {
		e.planChangeLocked(echo.Modify, n.at, now)
	}
}

// beginLocked returns what the player is to do for a step.
func (e *Echoes) beginLocked(s *step) echo.Step {
	next := echo.Step{Key: e.key, Op: s.op, IsDir: tree.IsDir(s.mode)}
	if s.onStage() {
		next.Path = e.stagePath(s.subject)
		return next
	}
	next.Path = e.playerPath(s.at)
	if s.op == echo.Rename {
		next.To = e.playerPath(s.to)
	}
	_, remembered := s.at.parent.absent[s.at.name]
	if s.remade || remembered && s.removes(s.at) {
		// The kernel would go by what it remembers of the name, without asking.
		delete(s.at.parent.absent, s.at.name)
		e.c.queueNameLocked(s.at.parent, s.at.name)
	}
	return next
}

// removes reports whether the step has yet to take that name away. S may be nil.
func (s *step) removes(at name) bool {
	return s != nil && !s.done && s.at == at && (s.op == echo.Delete || s.op == echo.Rename)
}

// playerPath leads to a name even if its directory has been deleted.
func (e *Echoes) playerPath(at name) string {
	if at.parent.isOrphan() {
		return delta.Join(e.stagePath(at.parent), at.name)
	}
	return at.path()
}

func (e *Echoes) stagePath(n *node) string { return delta.Join(e.key, stageName(n)) }

func stageName(n *node) string { return strconv.FormatUint(n.id, 10) }

// madeUpLocked returns a node with no file behind it, which only the player can reach.
func (e *Echoes) madeUpLocked(isDir bool) *node {
	c := e.c
	c.lastID++
	n := &node{id: c.lastID, ino: inventedInode | c.lastID, seen: version{mode: unix.S_IFREG}}
	if isDir {
		n.seen.mode, n.directory = unix.S_IFDIR, &directory{}
	}
	c.nodes.set(n.id, n)
	return n
}
