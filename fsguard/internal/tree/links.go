//go:build linux

package tree

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
)

// clockTick bounds how far the time that a filesystem gives a file lags the clock.
const clockTick = 20 * time.Millisecond

type inode struct{ dev, ino uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

// linkIndex knows which hard-linked files of the folder have a name that the agent
// may not read. Only a walk finds an inode's names, so there is one only when such a
// file is first used, or has gained or lost a name since, which changes its ctime.
type linkIndex struct {
	// walking lets one walk run at a time, so that those who wait can use its result.
	walking sync.Mutex

	mu sync.Mutex // guards the rest
	// hidden holds a hidden name of each file that has one. It is right for a file
	// whose ctime is before walkedAt, or is the one in rightAt.
	hidden   map[inode]string
	walkedAt int64
	rightAt  map[inode]int64
	warned   bool
}

// walkNeeded is the error for a hard-linked file that the index is out of date on.
// A walk is too slow to make under the locks, so the request is repeated after one.
type walkNeeded struct {
	file  inode
	ctime int64
}

func (*walkNeeded) Error() string { return "its hard links have not been checked" }
func (*walkNeeded) Unwrap() error { return unix.EACCES }

// LinksToSecret reports whether the file that stat describes has a name in the folder
// that the agent may not read. Path is for the owner's warning. Mu must not be held.
func (t *Tree) LinksToSecret(path string, stat *unix.Stat_t) bool {
	err := t.checkLinks(path, stat, false)
	if t.WalkIfNeeded(err) {
		err = t.checkLinks(path, stat, true)
	}
	return err != nil
}

// checkLinks gives EACCES if the file at path is also one that the agent may not
// read. With justWalked it trusts the index, or a file that keeps changing could
// never be used. It needs no lock.
func (t *Tree) checkLinks(path string, stat *unix.Stat_t, justWalked bool) error {
	if t.bare == nil || t.Exclusive || !IsRegular(stat.Mode) || stat.Nlink < 2 {
		return nil
	}
	index := &t.links
	index.mu.Lock()
	defer index.mu.Unlock()
	file, ctime := inodeOf(stat), stat.Ctim.Nano()
	trusted := justWalked && index.walkedAt != 0 // unless the rules have changed since
	if !trusted && !index.knowsLocked(file, ctime) {
		return &walkNeeded{file, ctime}
	}
	name, found := index.hidden[file]
	if !found {
		return nil
	}
	if name != path && !index.warned {
		index.warned = true
		t.Warn(fmt.Sprintf("%q is a hard link to %q, so the agent can neither read nor change it.", path, name))
	}
	return unix.EACCES
}

func (index *linkIndex) knowsLocked(file inode, ctime int64) bool {
	rightAt, noted := index.rightAt[file]
	return noted && rightAt == ctime || index.walkedAt != 0 && ctime < index.walkedAt
}

func (index *linkIndex) knows(file inode, ctime int64) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	return index.knowsLocked(file, ctime)
}

func (index *linkIndex) noteLocked(file inode, ctime int64) {
	if index.rightAt == nil {
		index.rightAt = map[inode]int64{}
	}
	index.rightAt[file] = ctime
}

// noteVisible spares a walk for a file whose names are all known to be harmless.
func (index *linkIndex) noteVisible(stat *unix.Stat_t) {
	index.mu.Lock()
	defer index.mu.Unlock()
	delete(index.hidden, inodeOf(stat)) // the number may have been a hidden file's once
	index.noteLocked(inodeOf(stat), stat.Ctim.Nano())
}

// WalkIfNeeded searches the folder for hard links if err asks for that, and then
// reports true: the caller repeats its request with justWalked. Mu must not be held.
func (t *Tree) WalkIfNeeded(err error) bool {
	needed, ok := err.(*walkNeeded)
	if !ok {
		return false
	}
	index := &t.links
	index.walking.Lock()
	defer index.walking.Unlock()
	if index.knows(needed.file, needed.ctime) {
		return true
	}
	began := time.Now().Add(-clockTick).UnixNano()
	hidden := map[inode]string{}
	t.findHiddenLinks(".", hidden)

	index.mu.Lock()
	defer index.mu.Unlock()
	index.hidden, index.walkedAt = hidden, began
	maps.DeleteFunc(index.rightAt, func(_ inode, ctime int64) bool { return ctime < began })
	index.noteLocked(needed.file, needed.ctime)
	return true
}

func (t *Tree) findHiddenLinks(dir string, hidden map[inode]string) {
	if t.Err() != nil {
		return // the request will fail, whatever is found
	}
	entries, _ := t.Folder.ReadDir(dir) // what the daemon cannot list is beyond any check
	for _, entry := range entries {
		path := delta.Join(dir, entry.Name)
		switch {
		case path == history.ScratchName:
		case IsDir(entry.Type):
			t.findHiddenLinks(path, hidden)
		case IsRegular(entry.Type) && t.Level(path, false) < rules.Read:
			stat, err := t.Folder.Lstat(path)
			if err == nil && stat.Nlink > 1 {
				hidden[inodeOf(&stat)] = path
			}
		}
	}
}
