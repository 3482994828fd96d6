//go:build linux

package tree

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
)

// filterCache holds the latest answer of [Conventions.Filter] for each file.
type filterCache struct {
	mu     sync.Mutex // guards byPath
	byPath map[string]filteredFile
}

type filteredFile struct {
	of    history.Identity
	shown []byte // nil if the agent reads the file itself
}

// filter returns what the agent reads in place of the folder's file, which stat
// describes, or nil if it reads the file itself. It needs no lock.
func (t *Tree) filter(path string, stat *unix.Stat_t) []byte {
	if t.bare == nil || !IsRegular(stat.Mode) || !t.Conventions.Filters(path) {
		return nil
	}
	cache := &t.filtered
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cached := cache.byPath[path]; cached.of == history.Identify(stat) {
		return cached.shown
	}
	file, err := t.Folder.OpenFile(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	// The file may have been replaced since stat was taken.
	var opened unix.Stat_t
	if unix.Fstat(int(file.Fd()), &opened) != nil || !IsRegular(opened.Mode) {
		return nil
	}
	shown := t.Conventions.Filter(path, file, opened.Size)
	if cache.byPath == nil {
		cache.byPath = map[string]filteredFile{}
	}
	cache.byPath[path] = filteredFile{history.Identify(&opened), shown}
	return shown
}

// Refilter follows a change to a file of the folder that left its size and time as they were.
func (tx *Tx) Refilter(path string) {
	cache := &tx.t.filtered
	cache.mu.Lock()
	delete(cache.byPath, path)
	cache.mu.Unlock()
	tx.Recheck(path)
}

// memoryFile returns a descriptor of data, with the mode and times of like.
func memoryFile(data []byte, like *unix.Stat_t) (int, error) {
	fd, err := unix.MemfdCreate("filtered", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	file := Descriptor(fd)
	err = file.WriteAll(data, 0)
	if err == nil {
		err = unix.Fchmod(fd, like.Mode&0o666)
	}
	if err == nil {
		err = file.SetTimes(like.Atim, like.Mtim)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
