//go:build linux

package overlay

import (
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
)

// maxIndex bounds a git index that is read to be marked: some four million files.
const maxIndex = 512 << 20

// indexCache holds the latest marked form of each git index in the folder.
type indexCache struct {
	mu     sync.Mutex
	byPath map[string]cachedIndex
}

type cachedIndex struct {
	of     history.Identity
	marked []byte // nil if the index needs no marks
}

// Unreadable returns the test for which files of a worktree git must skip.
func (t *Tree) Unreadable(worktree string) func(string) bool {
	return func(path string) bool { return t.Level(delta.Join(worktree, path), false) < rules.Read }
}

// IndexOf reports whether path is a git index, and of which worktree. It needs no lock.
func (t *Tree) IndexOf(path string) (worktree string, ok bool) {
	if t.bare == nil || !strings.HasSuffix(path, "/index") {
		return "", false
	}
	return git.IndexWorktree(t.Bare(), t.Aliases[0], path)
}

// markedIndex returns what the agent reads in place of the folder's file, or nil
// if it reads the file itself. Git would take a hidden tracked file for deleted,
// unless the index marks it skip-worktree.
func (t *Tree) markedIndex(path string, stat *unix.Stat_t) []byte {
	worktree, ok := t.IndexOf(path)
	if !ok || !IsRegular(stat.Mode) || stat.Size > maxIndex {
		return nil
	}
	cache := &t.indexes
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cached := cache.byPath[path]; cached.of == history.Identify(stat) {
		return cached.marked
	}
	file, err := t.Folder.OpenFile(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	index := make([]byte, stat.Size)
	if _, err := io.ReadFull(file, index); err != nil {
		return nil // it has just been replaced, and will be asked for again
	}
	marked, changed, err := git.MarkHidden(index, t.Unreadable(worktree))
	if err != nil && len(index) > 0 {
		t.Warn("Git in the sandbox may report hidden files as deleted, because " + strconv.Quote(path) + " cannot be read: " + err.Error() + ".")
	}
	if err != nil || !changed {
		marked = nil
	}
	if cache.byPath == nil {
		cache.byPath = map[string]cachedIndex{}
	}
	cache.byPath[path] = cachedIndex{history.Identify(stat), marked}
	return marked
}

// markNewIndex marks the index that git is about to rename into place in dir, since
// it may have gained hidden files, as after a checkout. It needs no lock.
func (m *Mount) markNewIndex(dir uint64) error {
	t := m.t
	t.mu.RLock()
	parent, path, err := m.dir(dir)
	var lock *node
	if err == nil {
		lock = parent.children["index.lock"]
	}
	t.mu.RUnlock()
	worktree, isIndex := t.IndexOf(delta.Join(path, "index"))
	if lock == nil || !isIndex {
		return nil
	}
	found, err := t.View().Find(delta.Join(path, "index.lock"), false)
	if err != nil || !IsRegular(found.Stat.Mode) || found.Stat.Size > maxIndex {
		return nil
	}
	index, _ := t.View().ReadFile(found.Path)
	marked, changed, err := git.MarkHidden(index, t.Unreadable(worktree))
	if err != nil || !changed {
		return nil // what git could not read either needs no marks
	}
	// A rename holds the locks of directories, and this notice needs none of them.
	defer m.kernel.DropNode(lock.id, true)
	if err := m.Write(lock.id, marked, 0, false); err != nil {
		return err
	}
	return m.SetAttr(lock.id, Update{Size: new(int64(len(marked))), Atime: found.Stat.Atim, Mtime: found.Stat.Mtim})
}

// memoryFile returns a descriptor of data, with the mode and times of like.
func memoryFile(data []byte, like *unix.Stat_t) (int, error) {
	fd, err := unix.MemfdCreate("index", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if err = writeAt(fd, data, 0); err == nil {
		err = unix.Fchmod(fd, like.Mode&0o666)
	}
	if err == nil {
		err = setTimes(fd, like.Atim, like.Mtim)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func setTimes(fd int, atime, mtime unix.Timespec) error {
	return unix.UtimesNano(procPath(fd), []unix.Timespec{atime, mtime})
}

func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func newFile(fd int, path string) *os.File { return os.NewFile(uintptr(fd), path) }

// GitDir returns the outermost .git directory that path lies in.
func GitDir(path string) (dir string, ok bool) {
	if strings.HasPrefix(path, ".git/") {
		return ".git", true
	}
	before, _, ok := strings.Cut(path, "/.git/")
	return before + "/.git", ok
}

// GitLock reports whether path is one of git's lock files, and for which file.
func GitLock(path string) (target string, ok bool) {
	if target, ok = strings.CutSuffix(path, ".lock"); ok {
		_, ok = GitDir(path)
	}
	return target, ok
}
