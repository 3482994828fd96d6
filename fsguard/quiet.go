//go:build linux

package fsguard

import "time"

// quietPeriod is how long background processes must stop writing before their
// changes are committed.
const quietPeriod = 500 * time.Millisecond

// quietTimer schedules the commit of what background processes wrote.
type quietTimer struct {
	// timer is nil while no commit is scheduled.
	timer *time.Timer
	// writesAtStart is the tracker's count of writes when the timer was set.
	writesAtStart uint64
	// postponed means that the timer fired while a command was running. It is set
	// again when the last command ends, unless that command commits the changes.
	postponed bool
}

// awaitQuiet sets the timer, unless it is set.
func (w *Workspace) awaitQuiet() {
	if w.quiet.timer != nil {
		return
	}
	w.background.Add(1)
	timer := time.AfterFunc(quietPeriod, func() {
		defer w.background.Done()
		defer w.tree.Recover()
		w.commitQuiet(false)
	})
	w.quiet = quietTimer{timer: timer, writesAtStart: w.tracker.writes}
}

// commitQuiet commits what background processes wrote, if they have stopped.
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
	switch {
	case !w.tracker.anyUnreported() || w.halts > 0:
		return
	case !w.tracker.idle():
		w.quiet.postponed = !closing
		return
	case w.tracker.writes != w.quiet.writesAtStart && !closing:
		w.awaitQuiet()
		return
	}
	outcome, err := w.disposeAll(tx, Label{Summary: "background processes"})
	if err == nil {
		w.report(outcome)
	} else if !alreadyWarnedOf(err) {
		w.warn("The commit of what background processes wrote failed: " + err.Error() + ".")
	}
}
