//go:build linux

package delta

import (
	"maps"
	"slices"
	"time"
)

// About describes an author, or a set-aside group.
type About struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Task    string    `json:"task,omitzero"`
	Summary string    `json:"summary,omitzero"`
	Reason  string    `json:"reason,omitzero"`
}

// Status says how far an author's work has come.
type Status string

const (
	// Running is a request that is under way.
	Running Status = "running"
	// Stopped is a request whose work is yet to be set aside.
	Stopped Status = "stopped"
	// Done is a request that has ended.
	Done Status = "done"
	// Background is a process that no request waits for.
	Background Status = "background"
)

// Author is a request or a background process that changes the delta.
type Author struct {
	About
	// Status may be moved among the unfinished ones freely, since a restart stops them
	// all. Only [Delta.Finish] makes it Done.
	Status Status `json:"status"`

	// paths holds what an unfinished author has changed.
	paths map[string]struct{}
	// loggedIn is the generation of the journal that describes the author.
	loggedIn uint64
}

// Unfinished reports whether the author's work can still be rolled back.
func (a *Author) Unfinished() bool { return a.Status != Done && a.Status != Background }

// HasPaths reports whether Paths would return any.
func (a *Author) HasPaths() bool { return len(a.paths) > 0 }

// Paths returns what an unfinished author has changed, sorted. A path has no entry if
// the author took it out of the delta.
func (a *Author) Paths() []string { return slices.Sorted(maps.Keys(a.paths)) }

// Act says whose changes come next. There are several authors if the caller cannot
// tell which of them it is.
func (d *Delta) Act(authors []*Author) { d.acting = authors }

// Acting returns what was last given to Act.
func (d *Delta) Acting() []*Author { return d.acting }

// Interrupted returns the authors that were unfinished when the delta was last closed,
// oldest first. They are Stopped.
func (d *Delta) Interrupted() []*Author { return d.interrupted }

// Finish keeps an author's changes, and makes it Done. Like Clear, it takes effect
// even when it fails.
func (d *Delta) Finish(a *Author) error {
	if !a.HasPaths() {
		a.Status = Done // and a restart will find nothing of it to set aside
		return nil
	}
	err := d.log(record{Finish: a.ID})
	d.finish(a)
	return d.afterForced(err)
}

func (d *Delta) finish(a *Author) {
	paths := a.paths
	a.Status, a.paths = Done, nil
	closed := claims{}
	for path := range paths {
		if c := d.claims[path]; !c.isOpen() {
			closed[path] = d.closedClaim(path, c.earlier, c.by)
		}
	}
	d.apply(nil, closed)
}

// withAuthors returns the list with more added, and changes neither. One finished
// request stands for all of its task, so that a list does not grow with each edit.
func withAuthors(list, more []*Author) []*Author {
	if len(list) == 0 {
		return more
	}
	all := slices.Clone(list)
	for _, a := range more {
		if !slices.Contains(all, a) {
			all = append(all, a)
		}
	}
	latest := map[string]*Author{}
	for _, a := range all {
		if a.Status == Done {
			latest[a.Task] = a
		}
	}
	return slices.DeleteFunc(all, func(a *Author) bool { return a.Status == Done && latest[a.Task] != a })
}
