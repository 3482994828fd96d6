//go:build linux

package tree

import (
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

// MaxName is the length of the longest name, in bytes.
const MaxName = 255

// Config describes a Tree. Its callbacks run under the locks, so they must not
// block or call back.
type Config struct {
	Folder *beneath.Root
	Delta  *delta.Delta
	// Aliases are the absolute paths at which the folder appears to commands,
	// its own first.
	Aliases []string
	// MaxDelta bounds the delta's size, unless it is zero.
	MaxDelta int64
	// Exclusive means that nobody else changes the folder, so it needs no watching.
	Exclusive   bool
	Case        Case
	Conventions Conventions
	// Authorship may be nil, and changes then have no authors.
	Authorship Authorship

	// Changed hears of each path that is changed in the delta.
	Changed func(path string)
	// Refused hears of each path that the rules kept a command from.
	Refused func(path string)
	Warn    func(sentence string)
}

// Tree is the folder as the agent sees it. It is safe for concurrent use.
type Tree struct {
	Config
	dev    uint64 // the folder's device
	opened unix.Timespec
	// bare is the folder alone, with no delta and no rules. It is nil in the bare tree itself.
	bare *Tree

	// Each of these has a lock of its own.
	filtered  filterCache
	writers   writers
	links     linkIndex
	spellings spellings

	// rules changes only under both writer and mu.
	rules atomic.Pointer[rules.Set]
	// refusals counts the writes that MaxDelta has stopped.
	refusals atomic.Uint64
	// cause is what Err returns. Whoever sets it closes stopped.
	cause    atomic.Pointer[error]
	stopped  chan struct{}
	panicked sync.Once

	// writer is the right to change the delta, and guards the next three fields.
	writer sync.Mutex
	// lockFiles holds the lock files that the agent has made, by the path that they lock.
	lockFiles map[string]lockFile
	// justWalked means that the folder was searched for hard links for this very change.
	justWalked bool
	// caller is the process that last asked for a change.
	caller Caller

	// mu keeps readers out while the delta changes. It also guards the next two
	// fields, and the cache's nodes.
	mu    sync.RWMutex
	cache Cache
	seen  seenVersions
}

// New returns a Tree. The caller closes the folder and the delta after it.
func New(config Config, set *rules.Set) (*Tree, error) {
	root, err := config.Folder.Lstat(".")
	if err != nil {
		return nil, err
	}
	if config.Case == IgnoresCase {
		config.Delta.IndexSpellings()
	}
	t := &Tree{
		Config:    config,
		bare:      &Tree{Config: Config{Folder: config.Folder, Delta: new(delta.Delta), Aliases: config.Aliases}},
		dev:       root.Dev,
		opened:    unix.NsecToTimespec(time.Now().UnixNano()),
		stopped:   make(chan struct{}),
		lockFiles: map[string]lockFile{},
		cache:     noCache{},
	}
	t.rules.Store(set)
	return t, nil
}

// Lock takes mu, for a [Cache].
func (t *Tree) Lock() { t.mu.Lock() }

// Unlock releases mu.
func (t *Tree) Unlock() { t.mu.Unlock() }

// RLock takes mu for reading.
func (t *Tree) RLock() { t.mu.RLock() }

// RUnlock is the reverse of RLock.
func (t *Tree) RUnlock() { t.mu.RUnlock() }

// AsWriter runs do with the writer's lock. If do needs the folder searched for
// hard links, that is done with no lock held, and do runs again.
func (t *Tree) AsWriter(do func() error) error {
	err := t.asWriter(do, false)
	if t.WalkIfNeeded(err) {
		err = t.asWriter(do, true)
	}
	return err
}

func (t *Tree) asWriter(do func() error, justWalked bool) error {
	t.writer.Lock()
	defer t.writer.Unlock()
	defer t.failOnPanic()
	t.justWalked = justWalked
	return do()
}

// Full counts the writes that have been refused because of MaxDelta.
func (t *Tree) Full() uint64 { return t.refusals.Load() }

// Level returns the level of a path. It needs no lock.
func (t *Tree) Level(path string, isDir bool) rules.Level {
	top, _, _ := strings.Cut(path, "/")
	if strings.EqualFold(top, history.ScratchName) {
		return rules.None
	}
	return t.Rules().Level(path, isDir)
}

// IsDir reports whether mode is a directory's.
func IsDir(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether mode is a regular file's.
func IsRegular(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFREG }

// IsLink reports whether mode is a symbolic link's.
func IsLink(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFLNK }

// foreignInode marks the number of an inode on another device than the folder's.
const foreignInode = 1 << 61

// InodeNumber returns the number to report for a file. It needs no lock.
func (t *Tree) InodeNumber(stat *unix.Stat_t) uint64 {
	if stat.Dev == t.dev || stat.Ino == 0 {
		return stat.Ino
	}
	return foreignInode | (stat.Ino^stat.Dev<<40)&(foreignInode-1)
}
