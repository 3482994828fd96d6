//go:build linux

package nodes

import (
	"crypto/subtle"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/echo"
)

// The kernel checks a call against its caches before it asks the server: a name must be
// missing to be made and present to be removed, and its directory writable. So the player
// is told what its step needs. Other processes share those caches, but the kernel may keep
// none of these answers, so it asks again for them and they get the truth.

// Introduce makes a thread the player, if it is the first to look up the key.
func (e *Echoes) Introduce(thread uint32, asked string) {
	if subtle.ConstantTimeCompare([]byte(asked), []byte(e.key)) == 1 {
		e.player.CompareAndSwap(0, thread)
	}
}

// IsPlayer reports whether a request is an echo's. The kernel gives 0 for a thread that it cannot name.
func (e *Echoes) IsPlayer(thread uint32) bool { return thread != 0 && thread == e.player.Load() }

// Lookup is [Cache.Lookup] for the player.
func (e *Echoes) Lookup(dir uint64, base string) (Attr, error) {
	attr, pretended, err := e.pretend(dir, base)
	if pretended {
		return attr, err
	}
	return e.c.Lookup(dir, base)
}

func (e *Echoes) pretend(dir uint64, base string) (_ Attr, pretended bool, err error) {
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	at, s := name{e.c.nodes.get(dir), base}, e.current
	switch {
	case dir == RootID && base == e.key:
		if e.stage == nil || e.c.nodes.get(e.stage.id) == nil {
			e.stage = e.madeUpLocked(true)
		}
		return e.showLocked(e.stage), true, nil
	case at.parent == nil || s == nil || s.done:
		return Attr{}, false, nil
	case at.parent == e.stage:
		attr, err := e.lookUpOnStageLocked(s, base)
		return attr, true, err
	case s.op == echo.Create && at == s.at, at == s.to:
		return Attr{}, true, unix.ENOENT
	case !s.removes(at):
		return Attr{}, false, nil
	}
	// It may have been made again since the step was planned, and then its creation waits to be told.
	waiting := e.byName[at]
	remade := s.remade || s.op == echo.Delete && waiting != nil && waiting.was == 0
	if now := e.stateLocked(at).Mode; now != 0 && !remade {
		return Attr{}, false, nil // it is back, and watchers must not think it gone
	}
	n := s.subject
	// The kernel cannot move a directory back from its new parent during a rename, and so asks twice.
	if n == nil || e.c.nodes.get(n.id) != n || s.shown > 0 {
		n = e.madeUpLocked(tree.IsDir(s.mode))
	}
	s.shown++
	return e.showLocked(n), true, nil
}

func (e *Echoes) lookUpOnStageLocked(s *step, base string) (Attr, error) {
	n := s.at.parent
	if s.onStage() {
		n = s.subject
		s.shown++
	}
	if base != stageName(n) || e.c.nodes.get(n.id) != n {
		return Attr{}, unix.ENOENT
	}
	return e.showLocked(n), nil
}

// showLocked gives the kernel a reference to a node, under a name that it must not remember.
func (e *Echoes) showLocked(n *node) Attr {
	n.hold()
	attr := e.describeLocked(n)
	attr.Aliased = true
	return attr
}

func (e *Echoes) describeLocked(n *node) Attr {
	path, stat := e.c.currentLocked(n)
	attr := e.c.describeLocked(n, path, &stat)
	if path == "" {
		// With no links, the kernel would end its watches.
		attr.Stat.Nlink, attr.Settling = 1, true
	}
	// A file keeps its mode, which alone stops a command from mapping it for writing. A
	// directory's is only a first check, since the rules judge every change in it.
	const writeAndSearch = 0o300
	if n.directory != nil && attr.Stat.Mode&writeAndSearch != writeAndSearch {
		attr.Stat.Mode |= writeAndSearch
		attr.Settling = true
	}
	return attr
}

// GetAttr is [Cache.GetAttr] for the player. It also answers the player's SETATTR.
func (e *Echoes) GetAttr(id uint64) (Attr, error) {
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	n, err := e.c.nodeLocked(id)
	if err != nil {
		return Attr{}, err
	}
	return e.describeLocked(n), nil
}

// Make answers the player's creation of a name with what is already there.
func (e *Echoes) Make(dir uint64, base string, isDir bool) (Attr, error) {
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	at, s := name{e.c.nodes.get(dir), base}, e.current
	if s == nil || s.op != echo.Create || at != s.at {
		return Attr{}, unix.EPERM
	}
	s.done = true
	stat := e.stateLocked(at)
	switch {
	case stat.Mode == 0 || tree.IsDir(stat.Mode) != isDir:
		return Attr{}, unix.ENOENT
	case !isDir && !tree.IsRegular(stat.Mode):
		return e.showLocked(e.madeUpLocked(false)), nil // the kernel takes only the type that it asked for
	}
	attr, _ := e.c.enterLocked(at.parent, base, at.path(), &stat)
	return attr, nil
}

// Finish answers the player's removal or rename of a name. It refuses unless the
// kernel is acting on what Lookup pretended was there.
func (e *Echoes) Finish(op echo.Op) error {
	e.c.tree.Lock()
	defer e.c.tree.Unlock()
	s := e.current
	if s == nil || s.done || s.op != op || s.shown == 0 {
		return unix.EPERM
	}
	s.done = true
	return nil
}
