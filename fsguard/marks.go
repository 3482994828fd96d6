//go:build linux

package fsguard

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

const (
	// maxMarks bounds the marks that are remembered. A command's outlasts it, since it
	// may have left a job running. Those that were used longest ago go first.
	maxMarks = 8192
	// startPatience bounds how long a process with an unknown mark waits for a start
	// to finish. The start may be waiting for a directory that the process has locked.
	startPatience = 5 * time.Second
)

// source is whoever started the processes that carry a mark.
type source struct {
	label Label
	// command holds the author of a command, and is nil for a background process.
	command []*delta.Author
	// job holds the author of what they write in the background, once they have.
	job []*delta.Author
	// used is the value of marks.uses when it was last found.
	used uint64
}

// background needs the tree's writer.
func (s *source) background() []*delta.Author {
	if s.job == nil {
		label := s.label
		if s.command != nil {
			label.Summary = "job left by " + label.Summary
		}
		s.job = []*delta.Author{newAuthor(label, delta.Background)}
	}
	return s.job
}

// marks maps each mark to its source. It is safe for concurrent use.
type marks struct {
	mu      sync.Mutex
	sources map[uint64]*source
	uses    uint64
	// starts holds a channel for each start under way, which is closed when it is over.
	starts map[chan struct{}]struct{}
}

// StartingBackground comes just before a background process starts. Its changes land
// under the label, each path as it goes quiet. Started is as for [Command.Starting].
func (w *Workspace) StartingBackground(label Label) (started func(mark uint64)) {
	return w.marks.starting(&source{label: label})
}

func (m *marks) starting(s *source) (started func(mark uint64)) {
	over := make(chan struct{})
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.starts == nil {
		m.sources, m.starts = map[uint64]*source{}, map[chan struct{}]struct{}{}
	}
	m.starts[over] = struct{}{}
	return func(mark uint64) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if mark != 0 {
			m.sources[mark] = s
			m.useLocked(s)
			m.pruneLocked()
		}
		delete(m.starts, over)
		close(over)
	}
}

func (m *marks) useLocked(s *source) {
	m.uses++
	s.used = m.uses
}

func (m *marks) pruneLocked() {
	if len(m.sources) <= maxMarks {
		return
	}
	var uses []uint64
	for _, s := range m.sources {
		uses = append(uses, s.used)
	}
	slices.Sort(uses)
	maps.DeleteFunc(m.sources, func(_ uint64, s *source) bool { return s.used < uses[maxMarks/4] })
}

// find returns the source of a mark, or nil.
func (m *marks) find(mark uint64) *source {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sources[mark]
	if s != nil {
		m.useLocked(s)
	}
	return s
}

// await waits for the starts that could make a mark known. A new process can write
// before whoever started it has heard its mark.
func (m *marks) await(mark uint64) {
	for _, over := range m.startsIfUnknown(mark) {
		select {
		case <-over:
		case <-time.After(startPatience):
			return
		}
	}
}

func (m *marks) startsIfUnknown(mark uint64) []chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mark == 0 || len(m.starts) == 0 || m.sources[mark] != nil {
		return nil
	}
	return slices.Collect(maps.Keys(m.starts))
}

// reset forgets every mark, since a new sandbox gives out the same ones again.
func (m *marks) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.sources)
}
