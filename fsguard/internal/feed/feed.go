//go:build linux

// Package feed reports the changes in a workspace, whoever makes them.
//
// It keeps a snapshot of each watched tree. An inotify event or a write by the
// agent only says where to compare the workspace with that snapshot, so a
// commit is not reported twice, and lost events cost a rescan and nothing else.
package feed

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/inotify"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

const (
	// maxEvents is how many of the latest events are kept, at least.
	maxEvents = 16384
	// pollInterval is how often a waiting reader scans directories that have no watch.
	pollInterval = time.Second
)

// Event is a change to a path, which existed Before or does After, or both.
type Event struct {
	Path          string
	Before, After bool
	IsDir         bool
}

// Page is the answer to a Read.
type Page struct {
	Events    []Event
	Cursor    string
	Truncated bool
}

// Feed is safe for concurrent use. It costs nothing until the first Read.
type Feed struct {
	view   tree.View
	folder *beneath.Root
	warn   func(string)
	// exclusive means that every change comes with a call of Changed.
	exclusive bool

	started atomic.Bool

	pendingMu sync.Mutex // guards the next three fields
	// pending holds the paths that may have changed since they were last compared.
	pending map[string]struct{}
	// tooMany means that some of them were dropped.
	tooMany bool
	// news is closed, and replaced, when a reader might find something.
	news chan struct{}

	mu      sync.Mutex // guards the rest
	closed  bool
	watcher *inotify.Watcher
	// roots are the paths that readers have asked about.
	roots     []string
	dirs      map[string]*snapshot
	byWatch   map[int]string
	unwatched map[string]struct{}
	warned    bool
	// epoch tells this feed's cursors from those of an earlier run.
	epoch  string
	events []Event
	// first is the position of events[0].
	first uint64
}

// New returns a Feed of what view shows. If exclusive, it does not watch the folder.
func New(view tree.View, folder *beneath.Root, exclusive bool, warn func(string)) *Feed {
	return &Feed{view: view, folder: folder, exclusive: exclusive, warn: warn, news: make(chan struct{})}
}

// Close wakes every reader, and makes Read fail.
func (f *Feed) Close() {
	f.mu.Lock()
	f.closed = true
	watcher := f.watcher
	f.mu.Unlock()
	watcher.Close()
	f.wake()
}

// Changed says that path may have changed. It never blocks for long.
func (f *Feed) Changed(path string) {
	if !f.started.Load() {
		return
	}
	f.pendingMu.Lock()
	first := len(f.pending) == 0
	if len(f.pending) < maxEvents {
		f.pending[path] = struct{}{}
	} else {
		f.tooMany = true
	}
	f.pendingMu.Unlock()
	if first {
		f.wake()
	}
}

// Rescan says that any path may have changed.
func (f *Feed) Rescan() {
	f.pendingMu.Lock()
	f.tooMany = true
	f.pendingMu.Unlock()
	f.wake()
}

func (f *Feed) wake() {
	f.pendingMu.Lock()
	defer f.pendingMu.Unlock()
	close(f.news)
	f.news = make(chan struct{})
}

// Read returns up to limit events at or beneath path, and waits until there is one
// or ctx ends. A limit of 0 means no limit.
func (f *Feed) Read(ctx context.Context, path, cursor string, limit int) (Page, error) {
	found, err := f.view.Find(path, true)
	// A reader with a cursor has yet to hear that the path was removed.
	removed := err == unix.ENOENT && cursor != "" && found.Path != ""
	if err != nil && !removed {
		return Page{}, err
	}
	for {
		f.pendingMu.Lock()
		news := f.news
		f.pendingMu.Unlock()
		page, polling, err := f.read(found.Path, cursor, limit)
		if err != nil || len(page.Events) > 0 || page.Truncated {
			return page, err
		}
		cursor = page.Cursor
		var poll <-chan time.Time
		if polling {
			poll = time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
			return page, nil
		case <-f.view.Tree().Stopped():
		case <-news:
		case <-poll:
		}
	}
}

func (f *Feed) read(path, cursor string, limit int) (page Page, polling bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return page, false, unix.ESHUTDOWN
	}
	if err := f.view.Tree().Err(); err != nil {
		return page, false, err
	}
	f.start()
	f.catchUp(true)
	f.cover(path)

	end := f.first + uint64(len(f.events))
	at := end
	if cursor != "" {
		epoch, position, _ := strings.Cut(cursor, ":")
		at, err = strconv.ParseUint(position, 10, 64)
		if err != nil || epoch == f.epoch && at > end {
			return page, false, fmt.Errorf("%q is not a cursor from an earlier watch: %w", cursor, unix.EINVAL)
		}
		if epoch != f.epoch || at < f.first {
			at, page.Truncated = f.first, true
		}
	}
	for ; at < end && (limit <= 0 || len(page.Events) < limit); at++ {
		if event := f.events[at-f.first]; subpath.Within(event.Path, path) {
			page.Events = append(page.Events, event)
		}
	}
	page.Cursor = f.epoch + ":" + strconv.FormatUint(at, 10)
	return page, len(f.unwatched) > 0, nil
}

func (f *Feed) start() {
	if f.started.Load() {
		return
	}
	f.epoch = rand.Text()[:8]
	f.pending = map[string]struct{}{}
	f.dirs = map[string]*snapshot{}
	f.byWatch = map[int]string{}
	f.unwatched = map[string]struct{}{}
	if !f.exclusive {
		// Without a watcher, every directory is polled.
		f.watcher, _ = inotify.New(f.takeEvents, f.view.Tree().Panicked)
	}
	f.started.Store(true)
}

func (f *Feed) takeEvents() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.catchUp(false)
}

func (f *Feed) emit(event Event) {
	if len(f.events) == 2*maxEvents {
		f.events = slices.Clone(f.events[maxEvents:])
		f.first += maxEvents
	}
	f.events = append(f.events, event)
}
