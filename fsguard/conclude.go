//go:build linux

package fsguard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// conclude settles finished work: the units that hold any of the paths. A unit waits if a
// running command has a part in it, and is set aside if a stopped one has. The rest are
// committed under the author's name. Commands for which ignore is true do not count.
func (w *Workspace) conclude(
	tx *tree.Tx, author *delta.Author, paths []string, ignore func(*delta.Author) bool,
) (Outcome, error) {
	var ready, waiting, stopped shared
	var err error
	for _, u := range w.unitsOf(paths) {
		others := w.others(u, author)
		if ignore != nil {
			others = slices.DeleteFunc(others, ignore)
		}
		running, stoppedAuthors := withStatus(others, delta.Running), withStatus(others, delta.Stopped)
		switch {
		case len(running) > 0:
			err = errors.Join(err, w.delta.Join(u.paths, slices.Concat(running, stoppedAuthors)...))
			waiting.add(w.changedBy(author, u.paths), running)
		case len(stoppedAuthors) > 0:
			stopped.add(w.dependents(u, stoppedAuthors[0]), stoppedAuthors)
		case w.config.Review:
			ready.add(slices.DeleteFunc(u.paths, func(path string) bool { return !w.isUnreported(path) }), nil)
		default:
			ready.add(u.paths, others)
		}
	}

	outcome, commitErr := w.commitShared(tx, author, &ready)
	w.noteWaiting(&outcome, &waiting, "which is still running. They land when it exits, or are set aside with its work")
	if len(stopped.paths) == 0 {
		return outcome, errors.Join(commitErr, err)
	}
	about := author.About
	about.Reason = "They belong with the changes of " + describeAuthors(stopped.others) + ", which was stopped."
	aside, asideErr := w.rollBack(tx, about, stopped.paths)
	if errors.Is(asideErr, errNotSetAside) {
		err = errors.Join(err, w.delta.Join(stopped.paths, stopped.others...))
		w.blockCommits(stopped.others, "", asideErr)
		aside = outcomeOf(Kept, inDelta(w.delta, stopped.paths))
	} else {
		stopped.note(&outcome, "which was stopped, so they are set aside too")
	}
	outcome.include(aside)
	return outcome, errors.Join(commitErr, err, asideErr)
}

// commitShared commits paths with the directories that they need.
func (w *Workspace) commitShared(tx *tree.Tx, author *delta.Author, ready *shared) (Outcome, error) {
	paths := inDelta(w.delta, ready.paths)
	if len(paths) == 0 {
		return Outcome{}, nil
	}
	written := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return w.delta.Get(path).IsDir() || guard.Classify(path).InRepository()
	})
	for dir := range parentsOf(paths) {
		e := w.delta.Get(dir)
		if e == nil || !e.IsDir() {
			continue
		}
		// A running command's new mode for a directory that the folder has can wait for it.
		if !w.delta.Unfinished(dir) || !tree.IsDir(e.Base.Mode) {
			paths = append(paths, dir)
		}
	}
	slices.Sort(paths)
	outcome, err := w.dispose(tx, author, slices.Compact(paths))
	if outcome.State == "" && err == nil && len(written) > 0 && w.delta.Get(written[0]) == nil {
		slices.Sort(written)
		outcome.include(outcomeOf(Committed, written))
		outcome.notef("The folder already held the same changes.")
	}
	if outcome.State == Committed {
		ready.note(&outcome, "so they landed together")
	}
	return outcome, err
}

// changedBy returns those of the paths that have entries, and that the author has changed.
func (w *Workspace) changedBy(author *delta.Author, paths []string) (own []string) {
	for _, path := range paths {
		if w.delta.Get(path) != nil && slices.Contains(w.delta.Authors(path), author) {
			own = append(own, path)
		}
	}
	return own
}

// noteWaiting adds to an outcome the changes that stay in the workspace for another author.
func (w *Workspace) noteWaiting(outcome *Outcome, waiting *shared, fate string) {
	slices.Sort(waiting.paths)
	outcome.include(outcomeOf(w.keptState(), inDelta(w.delta, waiting.paths)))
	waiting.note(outcome, fate)
}

// keptState is the state of a finished change that stays in the workspace.
func (w *Workspace) keptState() State {
	if w.config.Review {
		return Pending
	}
	return Kept
}

// include adds what became of more changes. The state stays that of the first.
func (o *Outcome) include(more Outcome) {
	o.State = cmp.Or(o.State, more.State)
	if o.State == more.State && len(more.Changed) > 0 {
		o.Changed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Changed, more.Changed))))
	}
	if more.Group != "" {
		o.SetAside, o.Group = append(o.SetAside, more.SetAside...), more.Group
	}
	o.Notes = append(o.Notes, more.Notes...)
}

// dependents returns the paths of a unit that cannot stay if a stopped author's go. Changes
// that were finished before it began do not need it.
func (w *Workspace) dependents(u unit, stopped *delta.Author) (paths []string) {
	for _, path := range u.paths {
		writing := w.quiet.waiting[path]
		if w.delta.Unfinished(path) || writing != nil && writing.last.After(stopped.Time) {
			paths = append(paths, path)
		}
	}
	return paths
}

// withdraw sets aside the work of a stopped author. Files must not vanish from under a
// running command, so a unit that one has a part in stays until that ends.
//
// After errNotSetAside the author is still unfinished.
func (w *Workspace) withdraw(tx *tree.Tx, author *delta.Author) (Outcome, error) {
	var gone, waiting, left shared
	var err error
	// Its processes are dead, and their locks would keep the repository from all others.
	locks := slices.DeleteFunc(w.changedBy(author, author.Paths()), func(path string) bool {
		return !w.isLock(path) || len(w.delta.Authors(path)) > 1
	})
	if len(locks) > 0 {
		err = w.revert(tx, locks, func() error { return w.delta.Rollback(locks) })
	}
	for _, u := range w.unitsOf(author.Paths()) {
		others := w.others(u, author)
		running := withStatus(others, delta.Running)
		switch {
		case len(running) > 0:
			waiting.add(w.changedBy(author, u.paths), running)
			err = errors.Join(err, w.delta.Join(u.paths, append(running, author)...))
		case len(withStatus(others, delta.Stopped)) == 0 && w.stillWritten(u, author):
			left.add(u.paths, withStatus(others, delta.Background))
			err = errors.Join(err, w.delta.Release(u.paths))
		default:
			gone.add(w.dependents(u, author), others)
		}
	}
	outcome, asideErr := w.rollBack(tx, author.About, gone.paths)
	if errors.Is(asideErr, errNotSetAside) {
		return outcomeOf(Kept, inDelta(w.delta, author.Paths())), asideErr
	}
	gone.note(&outcome, "so they are set aside together")
	w.noteWaiting(&outcome, &waiting, "which is still running. They are set aside when it ends")
	w.noteWaiting(&outcome, &left, "which is still writing to them. They land with its work")
	if len(waiting.others) == 0 {
		err = errors.Join(err, w.delta.Finish(author))
	}
	return outcome, errors.Join(asideErr, err)
}

// stillWritten reports whether a unit is one that a background process keeps, such as a
// server's log or database. Taking that away would break the process.
func (w *Workspace) stillWritten(u unit, stopped *delta.Author) bool {
	if u.inRepository {
		return false
	}
	for _, path := range u.paths {
		writing := w.quiet.waiting[path]
		if writing == nil {
			return false
		}
		wroteSince := writing.last.After(stopped.Time)
		if w.delta.Unfinished(path) {
			wroteSince = slices.Contains(w.delta.Authors(path), writing.author)
		}
		if !wroteSince {
			return false
		}
	}
	return true
}

// commitLeftovers commits the finished changes that could not land when they were made,
// each author's under its own name. A hold can lapse too, so it judges held ones again.
func (w *Workspace) commitLeftovers(tx *tree.Tx) {
	if w.config.Review || w.halts > 0 || w.unfinished != nil {
		return
	}
	paths := slices.DeleteFunc(w.delta.Finished(), func(path string) bool { return w.quiet.waiting[path] != nil })
	if len(paths) == 0 {
		return
	}
	held := w.holds(paths)
	paths = slices.DeleteFunc(paths, func(path string) bool { return held[path] != "" && !w.isUnreported(path) })
	w.concludeEach(tx, paths, w.lastAuthor)
}

// concludeEach concludes changes that no caller is waiting for, by author, and reports on them.
func (w *Workspace) concludeEach(tx *tree.Tx, paths []string, authorOf func(path string) *delta.Author) {
	var authors []*delta.Author
	byAuthor := map[*delta.Author][]string{}
	for _, path := range paths {
		a := authorOf(path)
		if byAuthor[a] == nil {
			authors = append(authors, a)
		}
		byAuthor[a] = append(byAuthor[a], path)
	}
	for _, a := range authors {
		author := cmp.Or(a, &delta.Author{About: delta.About{Summary: "earlier changes"}, Status: delta.Done})
		outcome, err := w.conclude(tx, author, byAuthor[a], nil)
		if outcome.State != Kept {
			w.report(outcome)
		}
		if err != nil && !alreadyWarnedOf(err) {
			w.warn(fmt.Sprintf("The commit of what %.80q wrote failed: %v.", author.Summary, err))
		}
	}
}
