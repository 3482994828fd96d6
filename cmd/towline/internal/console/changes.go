//go:build linux

package console

import (
	"cmp"
	"errors"
	"sync"
	"time"
	"weak"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func init() {
	addCall("tasks", listTasks)
	addCall("review", openReview)
	addCall("folded", listFolded)
	addCall("diff", readDiff)
}

func sourceOf(d *daemon.Daemon) review.Source {
	return review.Source{Ledger: d.Workspace().Owner(), Log: d.LogDir()}
}

type shownTask struct {
	// Label names the task in calls, and Name is for showing.
	Label   string    `json:"label"`
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	State   string    `json:"state"`
	Waiting bool      `json:"waiting,omitzero"`
	Files   int       `json:"files"`
	Added   int       `json:"added,omitzero"`
	Deleted int       `json:"deleted,omitzero"`
}

var taskStates = map[fsguard.State]string{
	fsguard.Held: "held", fsguard.Pending: "to review", fsguard.SetAside: "set aside", fsguard.Conflict: "conflict",
	fsguard.Committed: "applied", review.Undone: "undone",
}

// listTasks with Open also returns the review that the page is to show: that of Task if it is listed,
// else the latest with something waiting, else the latest. The listing has to work it out anyway.
func listTasks(d *daemon.Daemon, a struct {
	Limit int
	Open  bool
	Task  string
}) (any, error) {
	rank := func(task review.Task) int {
		switch {
		case task.Label == a.Task:
			return 2
		case waits(task.State):
			return 1
		}
		return 0
	}
	var best *review.Review
	tasks, more, err := sourceOf(d).Tasks(max(a.Limit, 1), func(r *review.Review) {
		if best == nil || cmp.Or(rank(r.Task)-rank(best.Task), r.Task.Updated.Compare(best.Task.Updated)) > 0 {
			best = r
		}
	})
	shown := make([]shownTask, len(tasks))
	for i, task := range tasks {
		shown[i] = shownTask{
			Label: task.Label, Name: safetext.Line(task.Label), Time: task.Updated,
			State:   cmp.Or(taskStates[task.State], string(task.State)),
			Waiting: waits(task.State),
			Files:   task.Files, Added: task.Added, Deleted: task.Removed,
		}
	}
	answer := map[string]any{"tasks": shown, "more": more}
	if a.Open && best != nil {
		answer["review"] = keep(d, showReview(best.Task.Label, best))
	}
	return answer, err
}

func waits(state fsguard.State) bool { return state != fsguard.Committed && state != review.Undone }

// latestReviews has each daemon's latest review for a while, so that reading a
// file's diff seldom means working the whole task out again.
var latestReviews sync.Map

const reviewKept = time.Minute

var errNoTask = errors.New("the call names no task")

func load(d *daemon.Daemon, task string) (*shownReview, error) {
	if task == "" {
		return nil, errNoTask
	}
	opened, err := sourceOf(d).Open(review.Query{Task: task})
	// The page stays on a task whose last change has just been discarded.
	if _, isGone := errors.AsType[*review.NotFoundError](err); isGone {
		opened, err = &review.Review{}, nil
	}
	if err != nil {
		return nil, err
	}
	return keep(d, showReview(task, opened)), nil
}

func keep(d *daemon.Daemon, shown *shownReview) *shownReview {
	latestReviews.Store(d, shown)
	// The timer holds only a weak pointer, so that a review which is replaced is freed at once.
	mine := weak.Make(shown)
	time.AfterFunc(reviewKept, func() { latestReviews.CompareAndDelete(d, mine.Value()) })
	return shown
}

func openReview(d *daemon.Daemon, a struct{ Task string }) (any, error) { return load(d, a.Task) }

// finding lets the diffs that a page asks for together share one loading of their review.
var finding sync.Mutex

func findRow(d *daemon.Daemon, task, version string) (*shownRow, error) {
	finding.Lock()
	defer finding.Unlock()
	if latest, kept := latestReviews.Load(d); kept {
		if row := latest.(*shownReview).find(version); row != nil {
			return row, nil
		}
	}
	opened, err := load(d, task)
	if err != nil {
		return nil, err
	}
	return opened.find(version), nil
}

// findFolded returns the files that a row stands for, in the versions that it was listed with.
func findFolded(d *daemon.Daemon, task, version string) ([]*shownRow, error) {
	row, err := findRow(d, task, version)
	if err != nil {
		return nil, err
	}
	if row == nil || row.folded == nil {
		return nil, errors.New("a folded directory has changed since it was listed; refresh to see it")
	}
	return row.folded(), nil
}

func listFolded(d *daemon.Daemon, a struct {
	Task     string
	Versions []string
}) (any, error) {
	files := map[string][]*shownRow{}
	for _, version := range a.Versions {
		var err error
		files[version], err = findFolded(d, a.Task, version)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// readDiff returns the lines of one version of a row.
func readDiff(d *daemon.Daemon, a struct{ Task, Version string }) (any, error) {
	row, err := findRow(d, a.Task, a.Version)
	switch {
	case err != nil:
		return nil, err
	case row == nil || row.folded != nil:
		return nil, errors.New("this file has changed since it was listed; refresh to see it")
	case row.sides != nil && row.State == fsguard.Conflict:
		return showDiff(row.sides.Yours), nil
	case row.sides != nil:
		shown, mine := showDiff(row.sides.Agents), showDiff(row.sides.Yours)
		shown.Mine = &mine
		return shown, nil
	}
	files := []review.File{*row.file}
	if row.file.Unread {
		if err := sourceOf(d).Read(files); err != nil {
			return nil, err
		}
	}
	return showDiff(files[0].Diff), nil
}
