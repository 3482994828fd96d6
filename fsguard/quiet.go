//go:build linux

package fsguard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

const (
	// quietPeriod is how long a background process must leave a path alone before it lands.
	quietPeriod = 500 * time.Millisecond
	// A path that is written again within restPeriod of landing is busy. Each landing costs
	// a commit and a copy, so it waits twice as long for each next one, up to longestWait,
	// unless it rests for that period.
	restPeriod  = 5 * time.Second
	longestWait = time.Minute
	// firstWait is how soon a path that never goes quiet first lands.
	firstWait = 10 * time.Second
)

// writing is a path that a background process has changed.
type writing struct {
	author *delta.Author
	// first and last are the times of its changes since it last landed.
	first, last time.Time
	// wait is how long after the first it may land.
	wait time.Duration
}

func (w *writing) isQuiet(now time.Time) bool {
	idle := now.Sub(w.last)
	return idle >= restPeriod || idle >= quietPeriod && now.Sub(w.first) >= w.wait
}

func (w *writing) isOverdue(now time.Time) bool { return now.Sub(w.first) >= max(w.wait, firstWait) }

// landing is when a path last landed, and how long it must wait if it is written again soon.
type landing struct {
	time time.Time
	wait time.Duration
}

// quietTimer schedules the commits of what background processes write.
type quietTimer struct {
	// timer is nil while no commit is scheduled.
	timer *time.Timer
	// clock gives the time by which changes fall due.
	clock func() time.Time
	// waiting may hold a path that has left the delta, such as a lock that others wait for.
	waiting map[string]*writing
	landed  map[string]landing
}

func newQuietTimer() quietTimer {
	return quietTimer{clock: time.Now, waiting: map[string]*writing{}, landed: map[string]landing{}}
}

func (q *quietTimer) wrote(path string, author *delta.Author, now time.Time) {
	w := q.waiting[path]
	if w == nil {
		w = &writing{first: now}
		if previous := q.landed[path]; now.Sub(previous.time) < restPeriod {
			w.wait = previous.wait
		}
		q.waiting[path] = w
	}
	w.author, w.last = author, now
}

func (q *quietTimer) forget(path string) { q.forgetAt(path, time.Now()) }

func (q *quietTimer) forgetAt(path string, now time.Time) {
	if w := q.waiting[path]; w != nil {
		q.landed[path] = landing{now, min(2*now.Sub(w.first), longestWait)}
		delete(q.waiting, path)
	}
}

func (w *Workspace) wroteInBackground(path string, author *delta.Author) {
	w.quiet.wrote(path, author, time.Now())
	w.awaitQuiet()
}

// awaitQuiet sets the timer, unless it is set or there is nothing to wait for.
func (w *Workspace) awaitQuiet() {
	if w.quiet.timer != nil || len(w.quiet.waiting) == 0 {
		return
	}
	w.background.Add(1)
	w.quiet.timer = time.AfterFunc(quietPeriod, func() {
		defer w.background.Done()
		defer w.tree.Recover()
		w.commitQuiet(false)
	})
}

// commitQuiet commits the background changes that are due, or when closing all of them.
func (w *Workspace) commitQuiet(closing bool) {
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return
	}
	defer w.end(tx)
	if w.quiet.timer == nil {
		return
	}
	neverFired := w.quiet.timer.Stop()
	if neverFired {
		w.background.Done()
	}
	w.quiet.timer = nil
	if w.halts > 0 {
		return
	}
	now := w.quiet.clock()
	if closing {
		now = time.Now().Add(longestWait)
	}
	if w.retrySetAside(tx) == nil {
		w.commitDue(tx, now)
	}
	if !closing {
		w.awaitQuiet()
	}
}

func (w *Workspace) commitDue(tx *tree.Tx, now time.Time) {
	q := &w.quiet
	maps.DeleteFunc(q.landed, func(_ string, l landing) bool { return now.Sub(l.time) >= restPeriod })
	var due []string
	for path, writing := range q.waiting {
		if writing.isQuiet(now) || writing.isOverdue(now) {
			due = append(due, path)
		}
	}
	// A path that has left the delta is only a reason to look at its unit.
	authors := map[string]*delta.Author{}
	finder := newUnitFinder(w.delta, len(due))
	for _, path := range due {
		u := finder.gather(path)
		if len(u.paths) > 0 && w.isDue(u, now) {
			authors[u.paths[0]] = cmp.Or(w.keptRequest(u), q.waiting[path].author)
		}
		if w.delta.Get(path) == nil && !w.delta.Unfinished(path) {
			q.forget(path)
		}
	}
	w.concludeEach(tx, slices.Sorted(maps.Keys(authors)), func(path string) *delta.Author { return authors[path] })
}

// keptRequest returns a request whose changes in a unit have been kept, as for a lock that
// a background process held, or nil. The unit is then that request's, for undo and its task.
func (w *Workspace) keptRequest(u unit) *delta.Author {
	for _, path := range u.paths {
		_, kept := w.kept[path]
		if author := w.lastAuthor(path); kept && author != nil && author.Status == delta.Done {
			return author
		}
	}
	return nil
}

// isDue reports whether a unit may land: no command is at work in it, and all of it is
// quiet, or a part has waited long enough.
func (w *Workspace) isDue(u unit, now time.Time) bool {
	quiet, overdue := true, false
	for _, path := range u.paths {
		if len(withStatus(w.delta.Authors(path), delta.Running)) > 0 {
			return false
		}
		if writing := w.quiet.waiting[path]; writing != nil {
			quiet = quiet && writing.isQuiet(now)
			overdue = overdue || writing.isOverdue(now)
		}
	}
	return quiet || overdue
}
