//go:build linux

package overlay

import (
	"fmt"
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

// secretLinks knows which hard-linked files of the folder have a name that the agent
// may not read. Only a walk finds an inode's names, so there is one only when such a
// file is first used, or has gained or lost a name since, which changes its ctime.
type secretLinks struct {
	mu     sync.Mutex
	walked int64
	names  map[inode]string
	// judged holds the ctimes after walked at which names is known to be right.
	judged map[inode]int64
	warned bool
}

// linksToSecret reports whether the folder's file at path is also one that the agent
// may not read. It needs no lock.
func (t *Tree) linksToSecret(path string, stat *unix.Stat_t) bool {
	if t.bare == nil || t.Exclusive || !IsRegular(stat.Mode) || stat.Nlink < 2 {
		return false
	}
	s := &t.secrets
	s.mu.Lock()
	defer s.mu.Unlock()
	file, changed := inode{stat.Dev, stat.Ino}, stat.Ctim.Nano()
	if changed >= s.walked && s.judged[file] != changed {
		s.walked, s.names = time.Now().Add(-clockTick).UnixNano(), map[inode]string{}
		t.findSecretLinks(".")
		s.note(stat)
	}
	secret, found := s.names[file]
	if found && secret != path && !s.warned {
		s.warned = true
		t.Warn(fmt.Sprintf("%q is a hard link to %q, so the agent can neither read nor change it.", path, secret))
	}
	return found
}

func (s *secretLinks) note(stat *unix.Stat_t) {
	if s.judged == nil {
		s.judged = map[inode]int64{}
	}
	s.judged[inode{stat.Dev, stat.Ino}] = stat.Ctim.Nano()
}

func (t *Tree) findSecretLinks(dir string) {
	entries, _ := t.Folder.ReadDir(dir) // what the daemon cannot list is beyond any check
	for _, entry := range entries {
		switch path := delta.Join(dir, entry.Name); {
		case path == history.ScratchName:
		case IsDir(entry.Type):
			t.findSecretLinks(path)
		case IsRegular(entry.Type) && t.Level(path, false) < rules.Read:
			if stat, err := t.Folder.Lstat(path); err == nil && stat.Nlink > 1 {
				t.secrets.names[inode{stat.Dev, stat.Ino}] = path
			}
		}
	}
}

// landedLink spares a walk for a hard link that the agent made, or a file that it
// renamed, whose other name is in the history.
func (t *Tree) landedLink(path string) {
	if stat, err := t.Folder.Lstat(path); err == nil && stat.Nlink > 1 {
		t.secrets.mu.Lock()
		defer t.secrets.mu.Unlock()
		delete(t.secrets.names, inode{stat.Dev, stat.Ino}) // the number may have been a secret's once
		t.secrets.note(&stat)
	}
}
