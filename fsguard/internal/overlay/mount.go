//go:build linux

package overlay

import (
	"errors"
	"sync"

	"github.com/towline-dev/towline/fsguard/internal/inotify"
)

// Mount serves a Tree to one kernel mount. It is safe for concurrent use.
// Its unexported methods that a Tree calls accept a nil Mount.
type Mount struct {
	t *Tree

	// The tree's mu guards these.
	root     *node
	nodes    map[uint64]*node
	inodes   map[uint64]*node // by the number reported
	backings map[uint64]*node // by the number of the inode behind them
	lastID   uint64
	handles  handleCache
	mappable map[*node]struct{}
	watcher  *inotify.Watcher
	watches  map[int][]*node
	// unwatched holds the directories that ought to have a watch.
	unwatched map[*node]struct{}
	notices   []notice
	queued    map[notice]struct{}
	warned    map[string]bool
	detached  bool

	// notifying is held from taking events until the kernel has been told of them.
	notifying sync.Mutex
	// kernel is set before the first request, and cleared after the last.
	kernel Kernel
	// background counts the goroutines that are sending notices.
	background sync.WaitGroup
}

// Attach starts serving a new mount. Any earlier one must have been detached.
func (t *Tree) Attach() (*Mount, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mount != nil {
		return nil, errors.New("the workspace is already mounted")
	}
	stat, err := t.peek(".")
	if err != nil {
		return nil, err
	}
	m := &Mount{
		t: t, nodes: map[uint64]*node{}, inodes: map[uint64]*node{}, mappable: map[*node]struct{}{},
		watches: map[int][]*node{}, unwatched: map[*node]struct{}{}, queued: map[notice]struct{}{}, warned: map[string]bool{},
		backings: map[uint64]*node{}, handles: newHandleCache(),
	}
	if !t.Exclusive {
		m.watcher, _ = inotify.New(func() { m.sync(false) }) // without it, every directory is unwatched
	}
	m.root = m.newNode(".", &stat, t.Level(".", true))
	m.root.hush.on = true
	m.rewatch(m.root, ".")
	t.mount = m
	return m, nil
}

// Connect names the kernel to notify, before any request is served.
func (m *Mount) Connect(kernel Kernel) {
	m.notifying.Lock()
	defer m.notifying.Unlock()
	m.kernel = kernel
}

// Detach frees the mount, once the last request has been served.
func (m *Mount) Detach() {
	m.Connect(nil)
	m.t.lock()
	m.t.mount, m.detached = nil, true
	for _, n := range m.nodes {
		m.handles.close(n)
	}
	m.t.unlock()
	m.watcher.Close()
	m.background.Wait()
}

// Attach starts serving a new mount of t.
func Attach(t *Tree) (*Mount, error) { return t.Attach() }
