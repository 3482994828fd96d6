//go:build linux

package fsguard

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Command is a command that runs on the mount. Once its processes have exited or been
// killed, end it with one of Commit, Keep and SetAside.
//
// Its changes are those of the processes that carry the mark given to [Command.Starting].
// A change by a process with no known mark belongs to every command that is running. So
// commands without marks work too, but those that overlap share their changes.
type Command struct {
	w      *Workspace
	author *delta.Author
	marked atomic.Bool
	// fullAtStart is how many writes Config.MaxDelta had refused when it began.
	fullAtStart uint64
	// overtaken holds the paths that it changed, and that another author's commit then
	// took. Only the holder of the tree's Tx uses it. It is a pointer so that a Command stays comparable.
	overtaken *[]string
}

// Refresh makes running processes see every edit that the owner saved before the call.
func (w *Workspace) Refresh() { w.tree.Sync() }

// Begin comes before a command starts. The command then sees every edit that the
// owner saved before the call.
func (w *Workspace) Begin(label Label) *Command {
	c := &Command{w: w, author: newAuthor(label, delta.Running), fullAtStart: w.tree.Full(), overtaken: new([]string)}
	w.tree.Sync()
	tx, err := w.tree.Begin()
	if err != nil {
		return c // the workspace is closed, which ending the command reports
	}
	defer w.end(tx)
	_ = w.retrySetAside(tx) // the command's commit reports a failure
	if len(w.commands) == 0 {
		w.tree.ForgetWriters()
	}
	w.setCommands(tx, append(w.commands, c))
	return c
}

// Starting comes just before the command's first process starts. Call started once, just
// after, with the hard RLIMIT_LOCKS that its processes inherit and no others have, or
// with 0 if nothing started. What they write after the command's end is background work.
func (c *Command) Starting() (started func(mark uint64)) {
	c.marked.Store(true)
	label := Label{Task: c.author.Task, Summary: c.author.Summary}
	return c.w.marks.starting(&source{label: label, command: []*delta.Author{c.author}})
}

func (w *Workspace) setCommands(tx *tree.Tx, commands []*Command) {
	w.commands, w.running = commands, nil
	var oldest time.Time
	for _, c := range commands {
		w.running = append(w.running, c.author)
		if oldest.IsZero() || c.author.Time.Before(oldest) {
			oldest = c.author.Time
		}
	}
	tx.RunningSince(oldest)
}

// end ends a Tx, and returns once the kernel has heard of its changes.
func (w *Workspace) end(tx *tree.Tx) { tx.End() }

// finish ends the command with do.
func (c *Command) finish(do func(tx *tree.Tx) (Outcome, error)) (Outcome, error) {
	w := c.w
	w.tree.Flush()
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, err
	}
	defer w.end(tx)
	i := slices.Index(w.commands, c)
	if i < 0 {
		return Outcome{}, errors.New("the command has already ended")
	}
	w.setCommands(tx, slices.Delete(w.commands, i, i+1))
	outcome, err := do(tx)
	c.noteOvertaken(&outcome)
	outcome.Full = w.tree.Full() > c.fullAtStart
	return outcome, err
}

// Commit is for a command that exited by itself. It commits the command's changes, or in
// review mode reports them as pending. A change that belongs together with the work of a
// command that still runs is kept for that one. After an error the changes are kept.
//
// A command without a mark also commits all that background processes have written.
func (c *Command) Commit() (Outcome, error) {
	w := c.w
	return c.finish(func(tx *tree.Tx) (Outcome, error) {
		if err := w.retrySetAside(tx); err != nil {
			outcome, keepErr := c.keep()
			return outcome, errors.Join(err, keepErr)
		}
		outcome, err := c.commit(tx)
		return outcome, errors.Join(err, w.delta.Finish(c.author))
	})
}

func (c *Command) commit(tx *tree.Tx) (Outcome, error) {
	w := c.w
	if c.marked.Load() {
		if c.author.HasPaths() || len(w.kept) > 0 {
			w.commitLeftovers(tx)
		}
		return w.conclude(tx, c.author, c.author.Paths(), nil)
	}
	if !c.author.HasPaths() && len(w.commands) > 0 {
		return Outcome{}, nil // what there is belongs to a command that is still running
	}
	// Nothing tells its work from that of the others who have no mark.
	return w.conclude(tx, c.author, w.delta.Paths(), func(a *delta.Author) bool {
		isMarked := func(other *Command) bool { return other.author == a && other.marked.Load() }
		return a.Status != delta.Stopped && !slices.ContainsFunc(w.commands, isMarked)
	})
}

// Keep leaves a command's changes in the workspace, to go with a later commit.
func (c *Command) Keep() Outcome {
	// After an error the journal has the command as running, so at worst a crash sets them aside.
	outcome, _ := c.finish(func(*tree.Tx) (Outcome, error) { return c.keep() })
	return outcome
}

func (c *Command) keep() (Outcome, error) {
	w := c.w
	paths := inDelta(w.delta, c.author.Paths())
	w.keep(paths...)
	return outcomeOf(Kept, paths), w.delta.Finish(c.author)
}

// SetAside is for a command that was stopped. It takes the command's changes out of the
// workspace, to where the owner can still apply them. If the command has no mark, and
// something else was writing at the same time, it keeps them instead.
//
// If the changes cannot be moved, as on a full disk, it returns the error and Kept.
// Nothing is then committed until a later attempt has set them aside.
func (c *Command) SetAside(reason string) (Outcome, error) {
	w := c.w
	marked := c.marked.Load()
	background := !marked && w.config.Background != nil && w.config.Background()
	return c.finish(func(tx *tree.Tx) (Outcome, error) {
		if !marked && (c.overlapped() || background && w.tree.WriterAlive()) {
			return c.keep()
		}
		c.author.Status, c.author.Reason = delta.Stopped, reason
		outcome, err := w.withdraw(tx, c.author)
		if errors.Is(err, errNotSetAside) {
			w.blockCommits([]*delta.Author{c.author}, "", err)
		}
		if marked && len(w.kept) > 0 {
			w.commitLeftovers(tx) // they may have waited for its locks
		}
		return outcome, err
	})
}

// overlapped reports whether any of the command's changes may be another's.
func (c *Command) overlapped() bool {
	return slices.ContainsFunc(c.author.Paths(), func(path string) bool { return len(c.w.delta.Authors(path)) > 1 })
}

// overtake comes before a path is committed or replaced for someone other than the running
// commands that changed it, whose results must still say what became of it.
func (w *Workspace) overtake(path string) {
	if !w.delta.Unfinished(path) {
		return
	}
	authors := w.delta.Authors(path)
	for _, c := range w.commands {
		if slices.Contains(authors, c.author) {
			*c.overtaken = append(*c.overtaken, path)
		}
	}
}

func (c *Command) noteOvertaken(outcome *Outcome) {
	if len(*c.overtaken) == 0 || !c.marked.Load() {
		return
	}
	paths := slices.Compact(slices.Sorted(slices.Values(*c.overtaken)))
	*c.overtaken = nil
	state := Committed
	if c.w.config.Review {
		state = Pending
	}
	if outcome.State == "" {
		outcome.State, outcome.Changed = state, leaves(paths)
	}
	outcome.notef("While the command ran, another request needed or replaced %s, "+
		"which went with that request's changes.", describePaths(leaves(paths)))
}
