//go:build linux

package overlay

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// maxAbsent bounds the missing names that the kernel may remember in a directory.
const maxAbsent = 4096

// Attr answers a request about a node.
type Attr struct {
	// ID is the node, or 0 for a name that is missing.
	ID   uint64
	Stat unix.Stat_t
	// Watched means that the kernel will be told promptly when this goes stale.
	Watched bool
	// Hushed means that it will not be told of new attributes, so it must ask each time.
	Hushed bool
	// Aliased means that the name has other spellings, of which the kernel cannot
	// be told, so it must not remember the name.
	Aliased bool
}

// Errno turns the error of a request into its answer, and reports a refusal.
func (m *Mount) Errno(err error) unix.Errno {
	if refused, ok := errors.AsType[*refusal](err); ok {
		m.t.Refused(refused.path)
	}
	return beneath.Errno(err)
}

// dir returns a directory that still has a name, and that name.
func (m *Mount) dir(id uint64) (*node, string, error) {
	n := m.nodes[id]
	if n == nil || n.directory == nil || m.t.closed {
		return nil, "", unix.ESTALE
	}
	path := m.path(n)
	if path == "" {
		return nil, "", unix.ENOENT
	}
	return n, path, nil
}

// Lookup finds a name. Unless it is missing, the kernel then holds its node
// until [Mount.Forget].
func (m *Mount) Lookup(dir uint64, asked string) (Attr, error) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	parent, path, err := m.dir(dir)
	if err != nil {
		return Attr{}, err
	}
	parent.hush.end() // the kernel has just checked its mode
	if len(asked) > maxName {
		return Attr{}, unix.ENAMETOOLONG
	}
	base, ok := m.spell(parent, asked)
	if !ok {
		return Attr{}, unix.ENOENT
	}
	path = delta.Join(path, base)
	stat, err := m.t.peek(path)
	if err == nil {
		if attr, visible := m.enter(parent, base, path, &stat); visible {
			if n, name := m.nodes[attr.ID], (notice{dir: dir, name: asked}); attr.Aliased && !slices.Contains(n.spelt, name) {
				n.spelt = append(n.spelt, name)
			}
			return attr, nil
		}
		m.t.Refused(path)
	} else if err != unix.ENOENT {
		return Attr{}, err
	}
	m.orphan(parent, base)
	if _, unwatched := m.unwatched[parent]; unwatched || m.t.Case != MindsCase || len(parent.absent) >= maxAbsent {
		return Attr{}, unix.ENOENT
	}
	if parent.absent == nil {
		parent.absent = map[string]struct{}{}
	}
	parent.absent[base] = struct{}{}
	return Attr{Watched: true}, nil
}

// enter gives the kernel a reference to the node of a name, unless it is hidden.
func (m *Mount) enter(parent *node, base, path string, stat *unix.Stat_t) (_ Attr, visible bool) {
	n := parent.children[base]
	if n == nil || !sameFile(n, stat) {
		level := m.t.Level(path, IsDir(stat.Mode))
		if level == rules.None {
			return Attr{}, false
		}
		m.orphan(parent, base)
		if n = m.otherName(stat, level); n == nil {
			n = m.newNode(path, stat, level)
		}
		m.link(parent, base, n)
		if n.directory != nil && m.rewatch(n, path) {
			// It may have changed just before the watch began.
			if now, err := m.t.peek(path); err == nil && IsDir(now.Mode) {
				*stat = now
			}
		}
	}
	n.lookups++
	return m.describe(n, path, stat), true
}

// describe turns a file's stat into its node's attributes.
func (m *Mount) describe(n *node, path string, stat *unix.Stat_t) Attr {
	attr := Attr{ID: n.id, Watched: true, Aliased: m.t.Case != MindsCase}
	if len(n.names) > 0 {
		if n.directory == nil && m.update(n, path, stat, false) {
			m.notifySoon()
		}
		_, unwatched := m.unwatched[n.names[0].parent]
		attr.Watched = !unwatched
	}
	attr.Hushed = n.hush.lasts()
	attr.Stat = *stat
	attr.Stat.Ino = n.ino
	// Opening a file sends no request, so its mode must say what the rules allow.
	switch {
	case n.level == rules.Write || isLink(stat.Mode):
	case n.directory != nil:
		if path == "" || !m.t.Rules.AnyWritable(path) {
			attr.Stat.Mode &^= 0o222
		}
	case n.level == rules.Read:
		attr.Stat.Mode &^= 0o222
	default:
		attr.Stat.Mode &^= 0o666
	}
	return attr
}

// current returns a node's path and stat. If its file has lost its name, the path
// is empty, and the stat as good as can be had.
func (m *Mount) current(n *node) (path string, stat unix.Stat_t) {
	for path = m.path(n); path != ""; path = m.path(n) {
		stat, err := m.t.peek(path)
		if n == m.root || err == nil && sameFile(n, &stat) {
			return path, stat
		}
		at := n.names[0]
		m.orphan(at.parent, at.name)
		m.queue(notice{dir: at.parent.id, name: at.name})
		m.notifySoon()
	}
	if n.handle == nil || unix.Fstat(n.handle.fd, &stat) != nil {
		stat = unix.Stat_t{Size: n.seen.size, Mtim: unix.NsecToTimespec(n.seen.mtime), Ctim: unix.NsecToTimespec(n.seen.ctime)}
	}
	stat.Mode, stat.Nlink = n.seen.mode, 0
	return "", stat
}

// GetAttr describes a node.
func (m *Mount) GetAttr(id uint64) (Attr, error) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	n := m.nodes[id]
	if n == nil || m.t.closed {
		return Attr{}, unix.ESTALE
	}
	path, stat := m.current(n)
	return m.describe(n, path, &stat), nil
}

// Readlink returns where a link points.
func (m *Mount) Readlink(id uint64) (string, error) {
	m.t.mu.Lock()
	defer m.t.mu.Unlock()
	n := m.nodes[id]
	if n == nil {
		return "", unix.ESTALE
	}
	n.hush.end()
	path, _ := m.current(n)
	switch {
	case path == "" && n.target != "":
		return n.target, nil
	case path == "":
		return "", unix.ESTALE
	case n.level < rules.Read:
		return "", &refusal{path}
	}
	return m.t.readlink(path)
}

// Statfs describes the filesystem that the agent's writes go to.
func (m *Mount) Statfs() (stat unix.Statfs_t, err error) {
	t := m.t
	t.writer.Lock()
	defer t.writer.Unlock()
	if err = unix.Fstatfs(t.Delta.Files.FD(), &stat); err == nil && t.MaxDelta > 0 {
		stat.Bavail = min(stat.Bavail, uint64(max(t.MaxDelta-t.Delta.Used(), 0)/int64(stat.Bsize)))
	}
	return stat, err
}
