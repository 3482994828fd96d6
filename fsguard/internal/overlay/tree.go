//go:build linux

// Package overlay lays a delta over a folder and enforces the rules on the
// result. It is the one core behind both file operations and the FUSE mount.
//
// A [Tree] answers by path, and always asks the folder. A [Tx] changes it by
// path. A [Mount] does both by node, for a kernel that caches every answer, and
// tells that kernel when one goes stale.
//
// There are two locks. Whoever changes the delta holds writer throughout, and mu
// only while the state is in flux, so a large copy or a commit delays no reader.
// Unexported methods need mu unless they say otherwise. The kernel is never
// notified under either: it may be waiting on a request that needs them.
package overlay

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

const maxName = 255

// Config describes a Tree. Its callbacks run under the locks, so they must not
// block or call back.
type Config struct {
	Folder *beneath.Root
	Delta  *delta.Delta
	Rules  *rules.Set
	// Aliases are the absolute paths at which the folder appears to commands,
	// its own first.
	Aliases []string
	// MaxDelta bounds the delta's size, unless it is zero.
	MaxDelta int64
	// ShareRenamed lets a renamed file stay the folder's inode until it is
	// written. It suits changes that are committed soon.
	ShareRenamed bool
	// Exclusive means that the folder needs no watching.
	Exclusive bool
	Case      Case

	Conventions Conventions

	// Changed hears of each path that is changed in the delta.
	Changed func(path string)
	// Refused hears of each path that the rules kept a command from.
	Refused func(path string)
	Warn    func(sentence string)
}

// Tree is the folder as the agent sees it. It is safe for concurrent use.
type Tree struct {
	Config
	dev       uint64 // the folder's device
	opened    unix.Timespec
	indexes   indexCache
	writers   writers
	secrets   secretLinks
	spellings spellings
	// bare is the folder alone, with no delta and no rules. It is nil in itself.
	bare *Tree
	// refusals counts the writes that MaxDelta has stopped.
	refusals atomic.Uint64

	writer sync.Mutex
	// lockedAt holds what each git file was when the agent last locked it.
	lockedAt map[string]history.Identity

	mu        sync.RWMutex
	mount     *Mount // nil while there is none
	closed    bool
	sightings sightings
}

// New returns a Tree. The caller closes the folder and the delta after it.
func New(config Config) (*Tree, error) {
	root, err := config.Folder.Lstat(".")
	if err != nil {
		return nil, err
	}
	return &Tree{
		Config:   config,
		bare:     &Tree{Config: Config{Folder: config.Folder, Delta: new(delta.Delta), Aliases: config.Aliases}},
		dev:      root.Dev,
		opened:   unix.NsecToTimespec(time.Now().UnixNano()),
		lockedAt: map[string]history.Identity{},
	}, nil
}

// Close waits for calls in progress, and makes later ones fail.
func (t *Tree) Close() {
	t.lock()
	defer t.unlock()
	t.closed = true
}

// Full counts the writes that have been refused because of MaxDelta.
func (t *Tree) Full() uint64 { return t.refusals.Load() }

func (t *Tree) lock()   { t.writer.Lock(); t.mu.Lock() }
func (t *Tree) unlock() { t.mu.Unlock(); t.writer.Unlock() }

// Level returns the level of a path. It needs no lock.
func (t *Tree) Level(path string, isDir bool) rules.Level {
	if top, _, _ := strings.Cut(path, "/"); strings.EqualFold(top, history.ScratchName) {
		return rules.None
	}
	return t.Rules.Level(path, isDir)
}

// IsDir reports whether mode is a directory's.
func IsDir(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether mode is a regular file's.
func IsRegular(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFREG }

func isLink(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFLNK }

// peek describes a path, whatever the rules say. Its parents must be directories.
func (t *Tree) peek(path string) (unix.Stat_t, error) { return t.peekVia(t.Folder, path, path) }

// peekVia is peek, given a shorter way to the folder's file.
func (t *Tree) peekVia(dir *beneath.Root, name, path string) (unix.Stat_t, error) {
	stat, err := t.probe(dir, name, path)
	if err == unix.ENOTDIR {
		err = unix.ENOENT
	}
	return stat, err
}

// probe is peekVia, but gives ENOTDIR if the folder has a file or a link among the parents.
func (t *Tree) probe(dir *beneath.Root, name, path string) (stat unix.Stat_t, err error) {
	if t.closed {
		return stat, unix.ESHUTDOWN
	}
	e := t.Delta.Get(path)
	switch {
	case e != nil && e.Mode == 0:
		return stat, unix.ENOENT
	case e != nil && e.File != nil:
		stat, err = t.Delta.Files.Lstat(e.File.Name())
		stat.Mode = e.Mode
		setCount(&stat.Nlink, len(e.File.Paths))
		return stat, err
	}

	stat, err = dir.Lstat(name)
	if (err != nil || !IsDir(stat.Mode)) && (e != nil || t.Delta.Implies(path)) {
		stat, err = unix.Stat_t{Mode: unix.S_IFDIR | 0o755, Nlink: 1, Size: 4096, Atim: t.opened, Mtim: t.opened, Ctim: t.opened}, nil
	}
	switch {
	case err != nil:
		return stat, beneath.Errno(err)
	case IsDir(stat.Mode):
		t.overlayDir(path, e, &stat)
	default:
		if marked := t.markedIndex(path, &stat); marked != nil {
			stat.Size = int64(len(marked))
		}
	}
	return stat, nil
}

// setCount sets a field whose width differs between architectures.
func setCount[T uint32 | uint64](field *T, n int) { *field = T(n) }

func (t *Tree) overlayDir(path string, e *delta.Entry, stat *unix.Stat_t) {
	if t.Delta.Names(path) != nil {
		stat.Nlink = 1 // tells find and the like not to infer subdirectories from it
	}
	if e != nil {
		stat.Mode = e.Mode
		if e.ModTime != 0 {
			stat.Mtim = unix.NsecToTimespec(e.ModTime)
		}
	}
	if touched := t.Delta.Touched(path); touched > stat.Mtim.Nano() || touched != 0 && e != nil && e.ModTime != 0 {
		stat.Mtim = unix.NsecToTimespec(touched)
		stat.Ctim = stat.Mtim
	}
}

// list lists a directory, whatever the rules say.
func (t *Tree) list(dir string) ([]beneath.DirEntry, error) {
	entries, err := t.Folder.ReadDir(dir)
	changed := t.Delta.Names(dir)
	if err != nil && (t.Delta.Get(dir) == nil && changed == nil || !notADir(err)) {
		return nil, beneath.Errno(err)
	}
	if changed == nil {
		return entries, nil
	}
	entries = slices.DeleteFunc(entries, func(entry beneath.DirEntry) bool {
		name := entry.Name
		if t.Case == IgnoresCase {
			name, _ = t.spell(dir, name) // the owner may have respelt it
		}
		_, found := changed[name]
		return found
	})
	for name := range changed {
		path := delta.Join(dir, name)
		if e := t.Delta.Get(path); e != nil {
			if e.Mode != 0 {
				entries = append(entries, beneath.DirEntry{Name: name, Type: e.Mode & unix.S_IFMT})
			}
		} else if stat, err := t.peek(path); err == nil {
			entries = append(entries, beneath.DirEntry{Name: name, Type: stat.Mode & unix.S_IFMT})
		}
	}
	return entries, nil
}

// notADir reports whether err means that the folder has no directory at a path.
func notADir(err error) bool { return beneath.Absent(err) || beneath.Errno(err) == unix.ELOOP }

// visible lists a directory under the rules.
func (t *Tree) visible(dir string) ([]beneath.DirEntry, error) {
	entries, err := t.list(dir)
	return slices.DeleteFunc(entries, func(entry beneath.DirEntry) bool {
		return t.Level(delta.Join(dir, entry.Name), IsDir(entry.Type)) == rules.None
	}), err
}

// backing says where the content of a path is.
func (t *Tree) backing(path string) (*beneath.Root, string) {
	if e := t.Delta.Get(path); e != nil && e.File != nil {
		return t.Delta.Files, e.File.Name()
	}
	return t.Folder, path
}

// open opens a regular file for reading, whatever the rules say. The result
// describes the inode that backs it.
func (t *Tree) open(path string) (fd int, stat unix.Stat_t, err error) {
	root, name := t.backing(path)
	if fd, err = root.OpenFD(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err != nil {
		return -1, stat, beneath.Errno(err)
	}
	if err = unix.Fstat(fd, &stat); err == nil && !IsRegular(stat.Mode) {
		err = unix.EINVAL
	} else if err == nil && root == t.Folder && t.linksToSecret(path, &stat) {
		err = unix.EACCES
	}
	if err != nil {
		unix.Close(fd)
		return -1, stat, err
	}
	if root == t.Folder {
		if marked := t.markedIndex(path, &stat); marked != nil {
			unix.Close(fd)
			fd, err = memoryFile(marked, &stat)
		}
	}
	return fd, stat, err
}

func (t *Tree) readlink(path string) (string, error) {
	root, name := t.backing(path)
	return root.Readlink(name)
}
