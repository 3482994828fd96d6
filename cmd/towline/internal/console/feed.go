//go:build linux

package console

import (
	"maps"
	"slices"
	"sync"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/runtime"
)

// The feed is a ring of the latest events, so its memory is fixed and recording
// never waits for a page. A page keeps its own, longer, list.
const (
	feedEvents = 4096
	feedBytes  = 1 << 20
	// shownOutput is how much of each of a command's streams the page gets.
	shownOutput = 32 << 10
	// keptWarnings is how many the page shows above its views. The timeline has them all.
	keptWarnings = 32
)

type record struct {
	// number counts the records from 1.
	number int64
	event  daemon.Event
	output *runtime.View
}

func (r *record) size() int {
	size := len(r.event.Subject) + len(r.event.Message) + len(r.event.Task)
	for _, paths := range [][]string{r.event.Changed, r.event.Held, r.event.Conflicts} {
		for _, path := range paths {
			size += len(path) + 16
		}
	}
	if r.output != nil {
		size += len(r.output.Stdout) + len(r.output.Stderr)
	}
	return size
}

type feed struct {
	mu   sync.Mutex
	ring [feedEvents]*record
	// The ring holds the records after dropped, up to last.
	dropped, last int64
	bytes         int
	// open are the requests that have not ended, by number. They may outlast the ring.
	open map[int64]*record
	// warnings outlast the ring too. The first are kept, since those of the start
	// say how the folder stands.
	warnings []string
}

// Record notes an event for the page. It is for [daemon.Config.OnEvent], and never blocks.
func (c *Console) Record(event daemon.Event) {
	if event.Minor() {
		return
	}
	r := newRecord(event)
	if d := c.daemon.Load(); d != nil {
		r.output = finalOutput(d, event)
	}
	c.feed.add(r)
}

func newRecord(event daemon.Event) *record {
	event.Subject, event.Message = shorten(event.Subject), shorten(event.Message)
	return &record{event: event}
}

// finalOutput returns the output of what an event reports the end of, or nil.
func finalOutput(d *daemon.Daemon, event daemon.Event) *runtime.View {
	var view runtime.View
	var found bool
	switch {
	case event.Kind == daemon.EventResult && ops.Of(event.Op).Lasts:
		view, found = d.Output(event.Request, shownOutput)
	case event.Kind == daemon.EventEnded || event.Kind == daemon.EventRestarting:
		view, found = d.ProcessOutput(event.Proc, shownOutput)
	}
	if !found {
		return nil
	}
	return &view
}

func (f *feed) add(r *record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bytes += r.size()
	for f.dropped < f.last && (f.last-f.dropped == feedEvents || f.bytes > feedBytes) {
		f.dropped++
		oldest := &f.ring[f.dropped%feedEvents]
		f.bytes -= (*oldest).size()
		*oldest = nil
	}
	f.last++
	r.number, f.ring[f.last%feedEvents] = f.last, r
	switch r.event.Kind {
	case daemon.EventRequest:
		if f.open == nil {
			f.open = map[int64]*record{}
		}
		f.open[r.event.Request] = r
	case daemon.EventResult:
		delete(f.open, r.event.Request)
	case daemon.EventWarning:
		if len(f.warnings) < keptWarnings && !slices.Contains(f.warnings, r.event.Message) {
			f.warnings = append(f.warnings, r.event.Message)
		}
	}
}

// news is what has happened since some record.
type news struct {
	records []*record
	// missed counts the records that are no longer kept.
	missed, last int64
	// running names the requests that have not ended.
	running []int64
	// warnings are all that are kept, old and new.
	warnings []string
}

func (f *feed) since(number int64) news {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := news{
		missed: max(0, f.dropped-number), last: f.last,
		running: slices.Sorted(maps.Keys(f.open)), warnings: slices.Clip(f.warnings),
	}
	for _, request := range n.running {
		if r := f.open[request]; number < r.number && r.number <= f.dropped {
			n.records, n.missed = append(n.records, r), n.missed-1
		}
	}
	for i := max(number, f.dropped) + 1; i <= f.last; i++ {
		n.records = append(n.records, f.ring[i%feedEvents])
	}
	return n
}
