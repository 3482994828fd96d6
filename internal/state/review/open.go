//go:build linux

package review

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// Open returns the net change that q asks for. A task or commit with no changes gives a *[NotFoundError].
func (s Source) Open(q Query) (*Review, error) {
	waiting, err := Waiting(s.Ledger, q.Lasting)
	if err != nil {
		return nil, err
	}
	if q.Task == "" && q.Commit == "" && !q.Waiting {
		q.Waiting = slices.ContainsFunc(waiting, isLive)
		if !q.Waiting {
			q.Task, err = s.latestTask(waiting)
		}
	}
	if err != nil {
		return nil, err
	}
	var steps []fsguard.Step
	if !q.Waiting {
		steps, err = s.Ledger.Landed(func(c fsguard.Commit) bool {
			if q.Commit != "" {
				return c.ID == q.Commit
			}
			return labelOf(c.Task) == q.Task
		})
		if err != nil {
			return nil, err
		}
	}
	var others []fsguard.Change
	for _, step := range waiting {
		if q.Commit == "" && (q.Task == "" || InTask(step, q.Task)) {
			steps = append(steps, step)
		} else {
			others = append(others, step.Change)
		}
	}
	tasks := tasksOf(steps)
	if q.Task != "" {
		tasks = []string{q.Task}
	}
	log, err := readLog(s.Log, tasks)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 && len(log[q.Task]) == 0 && cmp.Or(q.Task, q.Commit) != "" {
		return nil, &NotFoundError{q}
	}
	review, err := s.build(q, tasks, steps, log)
	if err != nil {
		return nil, err
	}
	review.Others = others
	return review, nil
}

// isLive reports whether a waiting change is in the workspace. The others may lie there for weeks.
func isLive(step fsguard.Step) bool {
	return step.State == fsguard.Pending || step.State == fsguard.Held
}

// latestTask returns the task of the latest commit or waiting change, or "" if there is none.
func (s Source) latestTask(waiting []fsguard.Step) (label string, err error) {
	var latest time.Time
	consider := func(task string, at time.Time) {
		if at.After(latest) {
			label, latest = labelOf(task), at
		}
	}
	for _, step := range waiting {
		consider(step.By[0].Task, step.By[0].Time)
	}
	_, err = s.Ledger.Landed(func(c fsguard.Commit) bool {
		consider(c.Task, c.Time)
		return false
	})
	return label, err
}

// NotFoundError means that nothing is kept of the task or commit that a query names.
type NotFoundError struct{ Query }

func (e *NotFoundError) Error() string {
	if e.Commit != "" {
		return fmt.Sprintf("commit %q is not in the history, or is an undo", e.Commit)
	}
	return fmt.Sprintf("there is no task %q, or it changed nothing; `towline tasks` lists them", e.Task)
}

// Tasks sums up the tasks that have changed anything, the latest first. With a limit, it leaves out
// the older ones unless something of theirs waits, and more counts them. That takes a review of
// each, which visit is given unless it is nil.
func (s Source) Tasks(limit int, visit func(*Review)) (tasks []Task, more int, err error) {
	waiting, err := Waiting(s.Ledger, false)
	if err != nil {
		return nil, 0, err
	}
	listed := map[string]bool{}
	for _, label := range tasksOf(waiting) {
		listed[label] = true
	}
	room := limit
	landed, err := s.Ledger.Landed(func(c fsguard.Commit) bool {
		label := labelOf(c.Task)
		if _, seen := listed[label]; !seen {
			listed[label] = limit == 0 || room > 0
			room--
		}
		return listed[label]
	})
	if err != nil {
		return nil, 0, err
	}
	steps := map[string][]fsguard.Step{}
	for _, step := range slices.Concat(landed, waiting) {
		for _, label := range tasksOf([]fsguard.Step{step}) {
			steps[label] = append(steps[label], step)
		}
	}
	labels := slices.Sorted(maps.Keys(steps))
	log, err := readLog(s.Log, labels)
	if err != nil {
		return nil, 0, err
	}
	for _, label := range labels {
		review, err := s.build(Query{Task: label}, []string{label}, steps[label], log)
		if err != nil {
			return nil, 0, err
		}
		tasks = append(tasks, review.Task)
		if visit != nil {
			visit(review)
		}
	}
	slices.SortStableFunc(tasks, func(a, b Task) int { return b.Updated.Compare(a.Updated) })
	return tasks, len(listed) - len(tasks), nil
}

// Waiting returns what is not in the folder. A conflict copy belongs to the task of the commit that made it.
func Waiting(ledger fsguard.Ledger, lasting bool) ([]fsguard.Step, error) {
	steps, err := ledger.Waiting(lasting)
	isCopy := func(step fsguard.Step) bool { return step.State == fsguard.Conflict }
	if err != nil || !slices.ContainsFunc(steps, isCopy) {
		return steps, err
	}
	taskOf := map[string]string{}
	_, err = ledger.Landed(func(c fsguard.Commit) bool {
		taskOf[c.ID] = c.Task
		return false
	})
	for _, step := range steps {
		if isCopy(step) {
			step.By[0].Task = taskOf[step.Group]
		}
	}
	return steps, err
}

// InTask reports whether a task had a part in a step.
func InTask(step fsguard.Step, label string) bool {
	return slices.ContainsFunc(step.By, func(a fsguard.Author) bool { return labelOf(a.Task) == label })
}

// IsShared reports whether several tasks had a part in a step.
func IsShared(step fsguard.Step) bool { return len(tasksOf([]fsguard.Step{step})) > 1 }

func labelOf(task string) string { return cmp.Or(task, Unlabelled) }

func tasksOf(steps []fsguard.Step) (labels []string) {
	for _, step := range steps {
		for _, author := range step.By {
			if label := labelOf(author.Task); !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
	}
	return labels
}

// builder makes one review.
type builder struct {
	Source
	query    Query
	tasks    []string
	requests []request
	byHand   map[string]bool
	review   *Review
}

func (s Source) build(q Query, tasks []string, steps []fsguard.Step, log map[string][]request) (*Review, error) {
	var requests []request
	for _, label := range tasks {
		requests = append(requests, log[label]...)
	}
	slices.SortStableFunc(requests, func(a, b request) int { return a.Time.Compare(b.Time) })
	review := &Review{Tasks: tasks, Commands: commandsOf(requests)}
	b := builder{Source: s, query: q, tasks: tasks, requests: requests, review: review}
	b.byHand = handEdits(steps, requests)

	var groups []string
	var copies []fsguard.Step
	byGroup := map[string][]fsguard.Step{}
	chosen := subpath.NewSet(q.Paths)
	for _, step := range steps {
		switch {
		case len(q.Paths) > 0 && !chosen.Covers(step.Path):
			continue
		case step.State == fsguard.Conflict:
			copies = append(copies, step)
			continue
		case step.State == fsguard.SetAside:
			groups = slices.Compact(append(groups, step.Group))
			byGroup[step.Group] = append(byGroup[step.Group], step)
		default:
			byGroup[""] = append(byGroup[""], step)
		}
		b.note(step)
	}
	var err error
	review.Part, err = b.part(byGroup[""])
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		first := byGroup[group][0]
		aside := Aside{Group: group, Request: first.By[0].Summary, Reason: first.Reason}
		aside.Part, err = b.part(byGroup[group])
		if err != nil {
			return nil, err
		}
		review.SetAside = append(review.SetAside, aside)
	}
	if err := b.addCopies(copies); err != nil {
		return nil, err
	}
	if len(tasks) == 1 {
		review.Task.Label = tasks[0]
	}
	review.Task.Clashes = len(review.Clashes)
	return review, nil
}

// note adds a step to the task's time and state.
func (b *builder) note(step fsguard.Step) {
	task := &b.review.Task
	task.State = moreUrgent(task.State, stateOf(step))
	for _, author := range step.By {
		if author.Time.IsZero() || !slices.Contains(b.tasks, labelOf(author.Task)) {
			continue
		}
		if task.Started.IsZero() || author.Time.Before(task.Started) {
			task.Started = author.Time
		}
		if author.Time.After(task.Updated) {
			task.Updated = author.Time
		}
	}
}

func stateOf(step fsguard.Step) fsguard.State {
	if step.Undone {
		return Undone
	}
	return step.State
}

// byUrgency orders the states by how much they need the owner.
var byUrgency = []fsguard.State{
	"", Undone, fsguard.Committed, fsguard.Conflict, fsguard.SetAside, fsguard.Pending, fsguard.Held,
}

func moreUrgent(a, b fsguard.State) fsguard.State {
	return byUrgency[max(slices.Index(byUrgency, a), slices.Index(byUrgency, b))]
}
