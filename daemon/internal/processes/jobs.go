//go:build linux

package processes

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// lookEvery is how often the sandbox is searched for jobs, while there are any or commands keep ending.
// The search is off the path of requests, so a command pays nothing for it.
const lookEvery = 300 * time.Millisecond

// origin is the request that a process came from.
type origin struct{ script, task string }

func originOf(c *family.Call) origin {
	return origin{script: family.Cut(c.Cmd, protocol.MaxPath), task: c.Task}
}

// job is what a command left running when it ended, as with &.
type job struct {
	origin
	handle   string
	started  time.Time
	leftover runtime.Leftover
	// output stays empty, and is finished when the job ends, so that proc.read can wait for that.
	output *runtime.Output
	// signalled means that it has been told to end.
	signalled bool
}

type startHook = func() (started func(mark uint64))

// jobs keeps track of the jobs in a sandbox.
type jobs struct {
	report func(Change)

	// looking is held for a whole search, and is taken before mu.
	looking sync.Mutex

	mu   sync.Mutex
	live []*job
	// origins has the commands that may yet leave a job, by their marks. ended lists those that
	// have ended since the last search began, and which the next can therefore forget.
	origins map[uint64]origin
	ended   []uint64
	// next is nil unless a search is due.
	next *time.Timer
}

// follow wraps a command's OnStart. Calling ended has the sandbox searched soon for what it has left.
func (j *jobs) follow(box *runtime.Sandbox, from origin, onStart startHook) (wrapped startHook, ended func()) {
	var latest uint64 // guarded by mu
	wrapped = func() func(uint64) {
		started := onStart()
		return func(mark uint64) {
			started(mark)
			j.mu.Lock()
			defer j.mu.Unlock()
			latest = mark
			j.origins[mark] = from
		}
	}
	return wrapped, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.ended = append(j.ended, latest)
		j.lookSoonLocked(box)
	}
}

func (j *jobs) lookSoonLocked(box *runtime.Sandbox) {
	if j.next == nil {
		j.next = time.AfterFunc(lookEvery, func() { j.look(box) })
	}
}

// look brings the list up to date, and reports what has changed. If there is then nothing
// to watch, as in a sandbox that has been closed or emptied, no other search is due.
func (j *jobs) look(box *runtime.Sandbox) {
	j.looking.Lock()
	defer j.looking.Unlock()
	ended := j.begin()
	for _, change := range j.update(box, box.Leftovers(), ended) {
		j.report(change)
	}
}

func (j *jobs) begin() (ended []uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.next != nil {
		j.next.Stop()
		j.next = nil
	}
	ended, j.ended = j.ended, nil
	return ended
}

func (j *jobs) update(box *runtime.Sandbox, found []runtime.Leftover, ended []uint64) (changes []Change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var live []*job
	for _, known := range j.live {
		at := slices.IndexFunc(found, func(l runtime.Leftover) bool { return l.Mark == known.leftover.Mark })
		if at < 0 {
			known.output.Release()
			changes = append(changes, known.change(Ended))
			continue
		}
		known.leftover = found[at]
		found = slices.Delete(found, at, at+1)
		live = append(live, known)
	}
	for _, leftover := range found {
		added := &job{
			origin: j.origins[leftover.Mark], handle: family.NewHandle("job"), started: time.Now(),
			leftover: leftover, output: box.NewOutput(false),
		}
		live = append(live, added)
		changes = append(changes, added.change(Left))
	}
	j.live = live
	for _, mark := range ended {
		delete(j.origins, mark)
	}
	if len(live) > 0 {
		j.lookSoonLocked(box)
	}
	return changes
}

func (j *job) programs() string {
	return strings.ToValidUTF8(strings.Join(j.leftover.Programs, ", "), "?")
}

func (j *job) change(kind ChangeKind) Change {
	change := Change{Kind: kind, Handle: j.handle, Script: j.script, Task: j.task, Programs: j.programs()}
	if kind == Ended {
		change.Took = time.Since(j.started)
		change.Stopped = j.signalled
	}
	return change
}

// find returns a copy of the live job with that handle.
func (j *jobs) find(handle string) (job, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, live := range j.live {
		if live.handle == handle {
			return *live, true
		}
	}
	return job{}, false
}

// signal sends a signal to a job that find has returned.
func (j *jobs) signal(found job, name string) error {
	j.mu.Lock()
	for _, live := range j.live {
		live.signalled = live.signalled || live.handle == found.handle
	}
	j.mu.Unlock()
	return found.leftover.Signal(name)
}

// allKilled follows the end of every process in the sandbox.
func (j *jobs) allKilled(box *runtime.Sandbox) {
	j.mu.Lock()
	for _, live := range j.live {
		live.signalled = true
	}
	j.mu.Unlock()
	j.look(box)
}

func (j *jobs) list() (described []protocol.Process) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, live := range j.live {
		described = append(described, protocol.Process{
			Proc: live.handle, Cmd: live.script, Started: live.started, Running: true, Left: live.programs(),
		})
	}
	return described
}
