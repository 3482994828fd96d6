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

func listTasks(d *daemon.Daemon, a struct{ Limit int }) (any, error) {
	tasks, more, err := sourceOf(d).Tasks(max(a.Limit, 1))
	shown := make([]shownTask, len(tasks))
	for i, task := range tasks {
		shown[i] = shownTask{
			Label: task.Label, Name: safetext.Line(task.Label), Time: task.Updated,
			State:   cmp.Or(taskStates[task.State], string(task.State)),
			Waiting: task.State != fsguard.Committed && task.State != review.Undone,
			Files:   task.Files, Added: task.Added, Deleted: task.Removed,
		}
	}
	return map[string]any{"tasks": shown, "more": more}, err
}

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
	shown := showReview(task, opened)
	latestReviews.Store(d, shown)
	// The timer holds only a weak pointer, so that a review which is replaced is freed at once.
	mine := weak.Make(shown)
	time.AfterFunc(reviewKept, func() { latestReviews.CompareAndDelete(d, mine.Value()) })
	return shown, nil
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

// readDiff returns the lines of one version of a row.
func readDiff(d *daemon.Daemon, a struct{ Task, Version string }) (any, error) {
	row, err := findRow(d, a.Task, a.Version)
	switch {
	case err != nil:
		return nil, err
	case row == nil:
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
