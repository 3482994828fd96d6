//go:build linux

package fsguard

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// authorship knows who is at work in the workspace, and what waits to be committed.
// The delta knows who changed each path.
type authorship struct {
	// marks has a lock of its own. Only the tree's writer uses the rest.
	marks marks

	// commands are those that run, oldest first, and running holds their authors. The
	// delta may keep running, so it is replaced and never changed.
	commands []*Command
	running  []*delta.Author
	// strangers stands for the processes that have no known mark, while no command runs.
	strangers []*delta.Author

	quiet quietTimer
	// kept holds finished changes that could not land yet, and that any later commit may take.
	kept map[string]struct{}

	// halts counts the calls of Halt that have not finished.
	halts int
	// unfinished, if set, keeps the live delta from being committed.
	unfinished *unfinishedWork
}

func newAuthor(label Label, status delta.Status) *delta.Author {
	about := delta.About{ID: newGroupID(), Time: time.Now(), Task: label.Task, Summary: label.Summary}
	return &delta.Author{About: about, Status: status}
}

// attribution implements [tree.Authorship].
type attribution struct{ w *Workspace }

func (a attribution) Mounted() { a.w.marks.reset() }

func (a attribution) Await(caller tree.Caller) { a.w.marks.await(caller.Mark) }

func (a attribution) Authors(caller tree.Caller) []*delta.Author {
	w := a.w
	source := w.marks.find(caller.Mark)
	switch {
	case source == nil:
		if !caller.Mapped {
			w.tree.NoteWriter(caller.PID)
		}
	case source.command != nil && source.command[0].Status == delta.Running:
		return source.command
	case !caller.Mapped || len(w.running) == 0 || source.command == nil || caller.Alive():
		return source.background()
	}
	// It could be any of the commands, so its change must wait for them all.
	if len(w.running) > 0 {
		return w.running
	}
	if w.strangers == nil {
		w.strangers = []*delta.Author{newAuthor(Label{Summary: "background processes"}, delta.Background)}
	}
	return w.strangers
}

// changed hears of every change to the delta.
func (w *Workspace) changed(path string) {
	w.feed.Changed(path)
	w.delta.Touch(path)
	if acting := w.delta.Acting(); len(acting) > 0 && acting[0].Status == delta.Background {
		w.wroteInBackground(path, acting[0])
	}
}

// keep marks the paths that are in the delta to go with a later commit.
func (w *Workspace) keep(paths ...string) {
	for _, path := range paths {
		if w.delta.Get(path) != nil {
			w.kept[path] = struct{}{}
		}
	}
}

// forget is for a path whose change has been reported, and waits for no commit.
func (w *Workspace) forget(path string) {
	delete(w.kept, path)
	w.quiet.forget(path)
}

// isUnreported reports whether no Outcome has disposed of a path's latest change.
func (w *Workspace) isUnreported(path string) bool {
	_, kept := w.kept[path]
	return kept || w.delta.Unfinished(path) || w.quiet.waiting[path] != nil
}

// lastAuthor returns the latest of a path's authors, or nil if it has none.
func (w *Workspace) lastAuthor(path string) *delta.Author {
	authors := w.delta.Authors(path)
	if len(authors) == 0 {
		return nil
	}
	return authors[len(authors)-1]
}

// labelOf returns the label of an author's commits.
func (w *Workspace) labelOf(a *delta.Author) history.Label {
	return history.Label{
		Session: w.config.Session, Task: a.Task, Summary: a.Summary, Background: a.Status == delta.Background,
	}
}

// authorsOf returns the latest author of each of the paths, once each, oldest first.
func (w *Workspace) authorsOf(paths []string) []*delta.Author {
	found := map[*delta.Author]bool{}
	for _, path := range paths {
		found[w.lastAuthor(path)] = true
	}
	delete(found, nil)
	return slices.SortedFunc(maps.Keys(found), func(a, b *delta.Author) int { return a.Time.Compare(b.Time) })
}

// listSummaries says what the last few authors ran, for the summary of their joint work.
func listSummaries(authors []*delta.Author) string {
	const most = 3
	earlier := max(0, len(authors)-most)
	var summaries []string
	for _, a := range authors[earlier:] {
		summaries = append(summaries, fmt.Sprintf("%.200s", a.Summary))
	}
	if earlier > 0 {
		summaries = append(summaries, fmt.Sprint("and ", earlier, " earlier"))
	}
	return strings.Join(summaries, "; ")
}

// describeAuthors names the first few authors, for a sentence.
func describeAuthors(authors []*delta.Author) string {
	const most = 2
	var names []string
	for _, a := range authors[:min(len(authors), most)] {
		names = append(names, fmt.Sprintf("%.80q", a.Summary))
	}
	if len(authors) > most {
		names = append(names, fmt.Sprint(len(authors)-most, " more"))
	}
	return strings.Join(names, " and ")
}
