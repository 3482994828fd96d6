//go:build linux

package guard

import (
	"fmt"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/git"
)

// maxStamps bounds the landed files that are remembered. Git reads a forgotten one again.
const maxStamps = 100_000

// Stamps remembers the files whose inode number and change time differ between the sandbox and the folder,
// because the agent wrote them. An index records both, and git's plumbing takes a file that does not match
// for modified, so each side must get an index with its own. Stamps is safe for concurrent use.
type Stamps struct {
	mu     sync.RWMutex // guards byPath
	byPath map[string]stampPair
}

type stampPair struct{ shown, real git.Stamp }

// NewStamp takes a change time in nanoseconds.
func NewStamp(inode uint64, ctime int64) git.Stamp {
	return git.Stamp{Inode: inode, Ctime: time.Unix(0, ctime)}
}

// Note records how the sandbox and the folder see a file that has landed.
func (s *Stamps) Note(name string, shown, real git.Stamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath == nil || len(s.byPath) == maxStamps {
		s.byPath = map[string]stampPair{}
	}
	s.byPath[name] = stampPair{shown, real}
}

// forAgent returns an index with the sandbox's stamps, or nil if it has them.
func (s *Stamps) forAgent(worktree string, index []byte) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.byPath) == 0 {
		return nil
	}
	return git.Restamped(index, func(name string) (from, to git.Stamp, ok bool) {
		pair, ok := s.byPath[inWorktree(worktree, name)]
		return pair.real, pair.shown, ok
	})
}

// forOwner gives an index in the folder the folder's stamps. The file keeps its modification time, by which
// git tells which entries are too recent to trust.
func (s *Stamps) forOwner(worktree string, file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	index, err := readIndex(file, info.Size())
	if err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	changed, err := git.RestampFile(file, index, func(name string) (from, to git.Stamp, ok bool) {
		pair, ok := s.byPath[inWorktree(worktree, name)]
		return pair.shown, pair.real, ok
	})
	if err != nil || !changed {
		return err
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(info.ModTime().UnixNano())}
	return unix.UtimesNano(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), times)
}

func inWorktree(worktree, name string) string {
	if worktree == "." {
		return name
	}
	return path.Join(worktree, name)
}
