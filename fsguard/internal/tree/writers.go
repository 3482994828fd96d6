//go:build linux

package tree

import (
	"sync"

	"golang.org/x/sys/unix"
)

// maxWriters bounds the process groups that are remembered.
const maxWriters = 1024

// writers remembers which processes without a known mark have changed the delta, by process
// group, since a script's commands come and go while its group stays.
type writers struct {
	mu      sync.Mutex // guards the rest
	lastPID uint32
	groups  map[int]struct{}
	// unknown means that there was a writer who could not be remembered.
	unknown bool
}

// NoteWriter says which process is about to ask for a change.
func (t *Tree) NoteWriter(pid uint32) {
	w := &t.writers
	w.mu.Lock()
	defer w.mu.Unlock()
	if pid == w.lastPID && pid != 0 {
		return
	}
	w.lastPID = pid
	group, err := unix.Getpgid(int(pid))
	if pid == 0 || err != nil || group <= 1 || len(w.groups) >= maxWriters {
		w.unknown = true
		return
	}
	if w.groups == nil {
		w.groups = map[int]struct{}{}
	}
	w.groups[group] = struct{}{}
}

// ForgetWriters starts the record afresh.
func (t *Tree) ForgetWriters() {
	w := &t.writers
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastPID, w.groups, w.unknown = 0, nil, false
}

// WriterAlive reports whether a process that has written since ForgetWriters may still run.
func (t *Tree) WriterAlive() bool {
	w := &t.writers
	w.mu.Lock()
	defer w.mu.Unlock()
	for group := range w.groups {
		if unix.Kill(-group, 0) != unix.ESRCH { // signal 0 only asks
			return true
		}
	}
	return w.unknown
}
