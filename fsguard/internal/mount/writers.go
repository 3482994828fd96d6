//go:build linux

package mount

import (
	"sync"

	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// lastWriters remembers who last wrote to each file that the kernel knows. The kernel
// writes mapped pages back in its own name, and they are taken to be that process's.
type lastWriters struct {
	mu     sync.Mutex
	byNode map[uint64]tree.Caller
}

// wrote identifies a thread that changes a node's content.
func (l *lastWriters) wrote(id uint64, pid uint32) tree.Caller {
	caller := tree.Identify(pid)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNode == nil {
		l.byNode = map[uint64]tree.Caller{}
	}
	l.byNode[id] = caller
	return caller
}

// mayMap notes a thread that could write to a node without a request, if none has written to it.
func (l *lastWriters) mayMap(id uint64, pid uint32) {
	if l.mapped(id).PID == 0 {
		l.wrote(id, pid)
	}
}

// mapped returns the caller for the writeback of a node's mapped pages.
func (l *lastWriters) mapped(id uint64) tree.Caller {
	l.mu.Lock()
	defer l.mu.Unlock()
	caller := l.byNode[id]
	caller.Mapped = true
	return caller
}

func (l *lastWriters) forget(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byNode, id)
}
