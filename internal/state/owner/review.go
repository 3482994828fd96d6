//go:build linux

package owner

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/review"
)

// show answers Review. It sends text, since the model of a large change is many times that size.
func show(source review.Source, req Request) (reply Reply, err error) {
	s := req.Selection
	opened, err := source.Open(review.Query{Task: s.Task, Commit: s.Commit, Paths: s.Paths, Lasting: req.JSON})
	if err != nil {
		return reply, err
	}
	if s.Task == "" && s.Commit == "" {
		reply.Others = opened.Others
	}
	switch {
	case req.JSON:
		reply.Review, err = opened.JSON()
	case opened.Task.State != "" || len(opened.Commands) > 0 && len(s.Paths) == 0:
		reply.Review = []byte(opened.Text(req.Style))
	}
	return reply, err
}

// withRenames returns a request's paths, with the other name of each renamed file that they cover.
// Otherwise the owner would end up with the file twice, or not at all.
func withRenames(source review.Source, req Request) ([]string, error) {
	s := req.Selection
	query := review.Query{Task: s.Task, Commit: s.Commit}
	switch {
	case len(s.Paths) == 0:
		return nil, nil
	case req.Verb == Apply || req.Verb == Discard:
		query.Waiting = true
	case req.Verb == Review:
	case req.Verb != Undo && req.Verb != Redo || !s.Since.IsZero():
		return s.Paths, nil
	case s.Task == "" && s.Commit == "":
		var err error
		query.Commit, err = latestCommitAt(source.Ledger, s.Paths, req.Verb == Redo)
		if err != nil || query.Commit == "" {
			return s.Paths, err
		}
	}
	opened, err := source.Open(query)
	if _, missing := errors.AsType[*review.NotFoundError](err); missing {
		return s.Paths, nil // the verb has its own words for that
	} else if err != nil {
		return nil, err
	}
	parts := []review.Part{opened.Part}
	if query.Waiting && !slices.Contains(req.States, fsguard.Pending) {
		parts = nil
	}
	for _, aside := range opened.SetAside {
		if req.Verb == Review || req.picks(fsguard.Change{State: fsguard.SetAside, Group: aside.Group}) {
			parts = append(parts, aside.Part)
		}
	}
	paths, named := slices.Clone(s.Paths), subpath.NewSet(s.Paths)
	for _, part := range parts {
		for _, file := range part.Files {
			if file.From != "" && named.Covers(file.From) != named.Covers(file.Path) {
				paths = append(paths, file.From, file.Path)
			}
		}
	}
	return paths, nil
}

// latestCommitAt returns the latest of the recent commits whose change to one of the paths is undone, or is not.
func latestCommitAt(ledger fsguard.Ledger, paths []string, undone bool) (string, error) {
	room := listedCommits
	steps, err := ledger.Landed(func(fsguard.Commit) bool {
		room--
		return room >= 0
	})
	named := subpath.NewSet(paths)
	for _, step := range slices.Backward(steps) {
		if step.Undone == undone && named.Covers(step.Path) {
			return step.Group, err
		}
	}
	return "", err
}

// apply lands the picked changes, those under req.Overwrite first.
func apply(workspace *fsguard.Workspace, req Request) (Reply, error) {
	reply, err := pickEach(workspace.Owner(), req)
	if err != nil {
		return reply, err
	}
	rest := reply.Changes
	if len(req.Overwrite) > 0 {
		reply.Outcome, err = workspace.Overwrite(fsguard.Under(reply.Changes, req.Overwrite...))
		if err != nil {
			return reply, err
		}
		// Directories and git's files may have landed with those.
		rest, err = stillWaiting(workspace.Owner(), rest)
	}
	if err != nil || len(rest) == 0 {
		return reply, err
	}
	outcome, err := workspace.Apply(rest)
	first := reply.Outcome
	if outcome.State == "" {
		outcome.State, outcome.Commit = first.State, first.Commit
	}
	outcome.Changed = slices.Concat(first.Changed, outcome.Changed)
	outcome.Notes = slices.Concat(first.Notes, outcome.Notes)
	stayed := outcome.Conflicts
	outcome.Conflicts = slices.Concat(first.Conflicts, stayed)
	reply.Outcome = outcome
	if err != nil && len(stayed) > 0 {
		// The error names them too, so the choices are not worth failing for.
		reply.Clashes, _ = workspace.Owner().Clashes(fsguard.Under(rest, stayed...))
	}
	return reply, err
}

func stillWaiting(ledger fsguard.Ledger, changes []fsguard.Change) ([]fsguard.Change, error) {
	all, err := ledger.Changes()
	waiting := map[[2]string]bool{}
	for _, change := range all {
		waiting[[2]string{change.Group, change.Path}] = true
	}
	hasLanded := func(change fsguard.Change) bool { return !waiting[[2]string{change.Group, change.Path}] }
	return slices.DeleteFunc(slices.Clone(changes), hasLanded), err
}

// pickEach picks the waiting changes for a command that must not pass over a mistyped name.
func pickEach(ledger fsguard.Ledger, req Request) (reply Reply, err error) {
	steps, err := review.Waiting(ledger, false)
	if err != nil {
		return reply, err
	}
	task, paths := req.Selection.Task, req.Selection.Paths
	for _, step := range steps {
		switch {
		case task != "" && !review.InTask(step, task):
		case !req.picks(step.Change):
			reply.Others = append(reply.Others, step.Change)
		case req.Verb == Discard && task != "" && len(paths) == 0 && review.IsShared(step):
			return reply, fmt.Errorf("another task has changed %s too, and would lose that; "+
				"name the paths to discard, or leave out --task", step.Path)
		default:
			reply.Changes = append(reply.Changes, step.Change)
		}
	}
	reply.Changes = fsguard.Under(reply.Changes, paths...)
	if task != "" && len(reply.Changes)+len(reply.Others)+len(paths) == 0 {
		return reply, fmt.Errorf("nothing of task %q is waiting; `towline tasks` lists them", task)
	}
	if req.Group != "" && len(reply.Changes) == 0 {
		return reply, fmt.Errorf("no such change is set aside as %q: %w", req.Group, fs.ErrNotExist)
	}
	for _, path := range paths {
		if len(fsguard.Under(reply.Changes, path)) > 0 {
			continue
		}
		if others := fsguard.Under(reply.Others, path); len(others) > 0 {
			return reply, fmt.Errorf("the change to %s is of another kind; add %s", path, Flag(others[0].State))
		}
		return reply, fmt.Errorf("no change to %s is waiting; `towline review --stat` lists those that are", path)
	}
	return reply, nil
}

func (r Request) picks(change fsguard.Change) bool {
	return slices.Contains(r.States, change.State) && (r.Group == "" || r.Group == change.Group)
}
