//go:build linux

package nodes

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// clockSlack covers the coarse clock from which files take their times.
const clockSlack = 20 * time.Millisecond

// expectation is what this workspace left at a path of the folder.
type expectation struct {
	history.Identity
	// landed means that the recheck which follows a commit is still to come.
	landed bool
}

// stateLocked describes a name as the agent sees it. The mode is 0 if it is missing or hidden.
func (e *Echoes) stateLocked(at name) unix.Stat_t {
	path := at.path()
	if path == "" {
		return unix.Stat_t{}
	}
	stat, err := e.c.tree.Peek(path)
	if err != nil || !e.visible(path, stat.Mode) {
		return unix.Stat_t{}
	}
	return stat
}

func (e *Echoes) visible(path string, mode uint32) bool {
	t := e.c.tree
	return t.Level(path, tree.IsDir(mode)) > rules.None && !t.Folder.IsGraft(path)
}

// noticeLocked records news, unless it is of a hidden name.
func (e *Echoes) noticeLocked(n news) {
	path := n.at.path()
	if path == "" {
		return
	}
	if n.was != 0 && !e.visible(path, n.was) {
		n.was = 0
	}
	if n.was != 0 || e.visible(path, unix.S_IFREG) || e.visible(path, unix.S_IFDIR) {
		e.addLocked(n)
	}
}

func (e *Echoes) expectLocked(path string, what expectation) {
	if e.expected == nil || len(e.expected) >= maxNews && !what.landed {
		e.expected = map[string]expectation{}
	}
	e.expected[path] = what
}

// isOwnersLocked reports whether the agent sees at path something that this workspace did not put there.
func (e *Echoes) isOwnersLocked(path string, now *unix.Stat_t) bool {
	if e.c.tree.Delta.Get(path) != nil {
		return false
	}
	want, found := e.expected[path]
	if !found {
		want, found = e.draining[path]
	}
	// The size is left out, since a filter may change it.
	same := want.Mode == now.Mode && (tree.IsDir(now.Mode) || want.Ino == now.Ino && want.Mtime == now.Mtim.Nano())
	return !found || !same
}

// landedLocked keeps a commit from being echoed, unless it left other than what the sandbox had seen.
func (e *Echoes) landedLocked(outcome history.Outcome) {
	e.renamed = tree.Rename{}
	if e.listening && outcome.Status != history.Merged && outcome.Status != history.Retained {
		e.expectLocked(outcome.Path, expectation{Identity: outcome.After, landed: true})
	}
}

// compare returns the news of a name that has a node, and whether there is any.
func compare(at name, n *node, now *unix.Stat_t) (_ news, changed bool) {
	found := news{at: at, was: n.seen.mode, attrib: n.seen.mode != now.Mode}
	found.written = !sameFile(n, now)
	if n.directory == nil && (n.seen.size != now.Size || n.seen.mtime != now.Mtim.Nano()) {
		found.written = true
	}
	return found, found.written || found.attrib
}

// directLocked returns the news of a change that this workspace made to path without the
// kernel, and whether there is any. It comes before the name's recheck.
func (e *Echoes) directLocked(at name, path string) (_ news, changed bool) {
	if !e.listening {
		return news{}, false
	}
	if want := e.expected[path]; want.landed {
		e.expected[path] = expectation{Identity: want.Identity}
		return news{}, false
	}
	if e.isRenamedLocked(path) {
		return news{}, false
	}
	now := e.stateLocked(at)
	entry := e.c.tree.Delta.Get(path)
	if entry == nil {
		e.expectLocked(path, expectation{Identity: history.Identify(&now)})
	}
	if n := at.parent.children[at.name]; n != nil {
		return compare(at, n, &now)
	}
	found := news{at: at, written: true}
	_, wasMissing := at.parent.absent[at.name]
	switch {
	case wasMissing, e.gone[at]:
	case entry != nil:
		found.was = entry.Base.Mode
	case now.Mode == 0:
		found.was = unix.S_IFREG
	}
	return found, true
}

func (e *Echoes) isRenamedLocked(path string) bool {
	return e.renamed.From != "" && (subpath.Within(path, e.renamed.From) || subpath.Within(path, e.renamed.To))
}

// renamedLocked follows a file operation's rename, and the move of its node.
func (e *Echoes) renamedLocked(rename tree.Rename, from, to name) {
	if !e.listening {
		return
	}
	e.renamed = rename
	stat, err := e.c.tree.Peek(rename.To)
	switch {
	case err != nil:
	case from.parent != nil && to.parent != nil:
		e.addRenameLocked(from, to, stat.Mode, true)
	case from.parent != nil:
		e.noticeLocked(news{at: from, was: stat.Mode})
	case to.parent != nil:
		e.noticeLocked(news{at: to, written: true})
	}
}

// emptiedLocked comes before a directory's node is replaced. All that was in it goes first.
func (e *Echoes) emptiedLocked(dir *node) {
	if !e.listening {
		return
	}
	for base, child := range dir.children {
		e.c.replacedLocked(dir, base)
		e.noticeLocked(news{at: name{dir, base}, was: child.seen.mode})
	}
}

// beneathDeletedLocked is directLocked for a path whose directory has just lost its node,
// as when a whole tree is removed and the directory's turn comes first.
func (e *Echoes) beneathDeletedLocked(path string) {
	if len(e.queue) == 0 || e.isRenamedLocked(path) || e.expected[path].landed {
		return
	}
	at := name{parent: e.c.root}
	var deleted []*news
	for base := range strings.SplitSeq(path, "/") {
		if at.name != "" {
			dir := at.parent.children[at.name]
			if before := at.parent.predecessors[at.name]; dir == nil && len(before) > 0 && e.byName[at] != nil {
				dir = before[len(before)-1]
				deleted = append(deleted, e.byName[at])
			}
			if dir == nil || dir.directory == nil {
				return
			}
			at.parent = dir
		}
		at.name = base
	}
	found := news{at: at, was: unix.S_IFREG}
	if entry := e.c.tree.Delta.Get(path); entry != nil {
		found.was = entry.Base.Mode
	}
	if e.byName[at] != nil || !e.visible(path, found.was) {
		return
	}
	e.addLocked(found)
	// A directory's deletion ends its watches, so it must come last.
	for _, waiting := range slices.Backward(deleted) {
		later := *waiting
		*waiting = news{}
		delete(e.byName, later.at)
		e.addLocked(later)
	}
}

// ownerRename is a rename in the folder, between two names that the sandbox can see.
type ownerRename struct {
	from, to name
	mode     uint32
	// written means that the file was also written under its new name.
	written bool
}

// ownerRenamesLocked finds the renames among events, before any is handled. Each still
// stands: its old name is free, and its new one taken.
func (e *Echoes) ownerRenamesLocked(events []inotify.Event) (renames []ownerRename, names map[name]bool) {
	if !e.listening {
		return nil, nil
	}
	names = map[name]bool{}
	for _, event := range events {
		sources, targets := e.c.watches[event.FromWatch], e.c.watches[event.Watch]
		if len(sources) != 1 || len(targets) != 1 {
			continue
		}
		from, to := name{sources[0], event.FromName}, name{targets[0], event.Name}
		if names[from] || names[to] {
			continue
		}
		gone, now := e.stateLocked(from), e.stateLocked(to)
		stands := gone.Mode == 0 && now.Mode != 0 && e.visible(from.path(), now.Mode)
		if !stands || !e.isOwnersLocked(from.path(), &gone) || !e.isOwnersLocked(to.path(), &now) {
			continue
		}
		if tree.IsDir(now.Mode) {
			e.c.followDirLocked(from, to)
		}
		renames = append(renames, ownerRename{from, to, now.Mode, event.Written})
		names[from], names[to] = true, true
	}
	return renames, names
}

// ownerRenamedLocked follows the rechecks of a rename's names.
func (e *Echoes) ownerRenamedLocked(r ownerRename) {
	e.addRenameLocked(r.from, r.to, r.mode, tree.IsDir(r.mode))
	if r.written {
		e.noticeLocked(news{at: r.to, was: r.mode, written: true})
	}
}

// eventLocked follows the recheck of a name for an event in the folder.
func (e *Echoes) eventLocked(at name, event inotify.Event) {
	if !e.listening {
		return
	}
	now := e.stateLocked(at)
	// A commit writes no file in place, but setting a directory's time counts as writing it.
	ownerWrote := event.Written && !event.IsDir
	if !ownerWrote && !e.isOwnersLocked(at.path(), &now) {
		return
	}
	found := news{at: at, written: event.Written || event.Listing, attrib: event.Attrib}
	switch before := at.parent.predecessors[at.name]; {
	case len(before) > 0:
		found.was = before[len(before)-1].seen.mode
	case event.Made:
	case event.IsDir:
		found.was = unix.S_IFDIR
	default:
		found.was = unix.S_IFREG
	}
	e.noticeLocked(found)
}

// missedLocked returns the news of a directory whose events were missed, before its rescan.
// A name of which the kernel knows nothing counts as new if it has changed since then.
func (e *Echoes) missedLocked(dir *node, since time.Time) (all []news) {
	if !e.listening {
		return nil
	}
	for base, n := range dir.children {
		at := name{dir, base}
		now := e.stateLocked(at)
		found, changed := compare(at, n, &now)
		if changed && e.isOwnersLocked(at.path(), &now) {
			all = append(all, found)
		}
	}
	entries, _ := e.c.tree.Visible(dir.path()) // if it is gone, so are its children above
	for _, entry := range entries {
		at := name{dir, entry.Name}
		if dir.children[entry.Name] != nil || e.byName[at] != nil {
			continue
		}
		now := e.stateLocked(at)
		recent := time.Unix(now.Ctim.Unix()).Add(clockSlack).After(since)
		if recent && e.isOwnersLocked(at.path(), &now) {
			all = append(all, news{at: at, written: true})
		}
	}
	return all
}

// CommandChanged follows a command's change to a node, of which only its predecessors have not heard.
func (e *Echoes) CommandChanged(id uint64, written bool) {
	if e.predecessors.Load() == 0 {
		return
	}
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	n := e.c.nodes.get(id)
	if n == nil || !e.listening {
		return
	}
	op := opFor(written)
	for at := range n.names {
		for _, old := range at.parent.predecessors[at.name] {
			e.planOnStageLocked(op, old)
			e.wake()
		}
	}
}

// CommandRemoved is CommandChanged for a name that a command has taken from its file.
func (e *Echoes) CommandRemoved(dir uint64, base string) {
	if e.predecessors.Load() == 0 {
		return
	}
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	parent := e.c.nodes.get(dir)
	if parent == nil || parent.directory == nil || !e.listening {
		return
	}
	e.planDeletionsLocked(e.takePredecessorsLocked(name{parent, base}))
	e.wake()
}
