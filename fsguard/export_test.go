//go:build linux

package fsguard

import (
	"time"

	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Attach takes the kernel's place.
func Attach(w *Workspace) (nodes.Request, error) {
	cache, err := nodes.Attach(w.tree)
	return cache.By(tree.Caller{}), err
}

// StallEvents keeps the workspace from acting on the folder's events during do.
func StallEvents(w *Workspace, do func()) {
	tx, _ := w.tree.Begin()
	defer tx.End()
	_ = tx.Do(func() error {
		do()
		return nil
	})
}

// AwaitingQuiet reports whether a background commit is scheduled.
func AwaitingQuiet(w *Workspace) bool {
	tx, _ := w.tree.Begin()
	defer tx.End()
	return w.quiet.timer != nil
}

// LandingsOfALog counts the commits of a file that gets a line after each pause.
func LandingsOfALog(pause, length time.Duration) (landings int) {
	q := newQuietTimer()
	start := time.Now()
	for passed := time.Duration(0); passed < length; passed += 50 * time.Millisecond {
		now := start.Add(passed)
		if passed%pause == 0 {
			q.wrote("log", nil, now)
		}
		if w := q.waiting["log"]; w != nil && passed%quietPeriod == 0 && (w.isQuiet(now) || w.isOverdue(now)) {
			q.forgetAt("log", now)
			landings++
		}
	}
	return landings
}

// StopQuietClock keeps background changes from landing until LandBackground.
func StopQuietClock(w *Workspace) {
	tx, _ := w.tree.Begin()
	defer tx.End()
	w.quiet.clock = func() time.Time { return time.Time{} }
}

// LandBackground commits what background processes have written, as if they had gone quiet.
func LandBackground(w *Workspace) {
	tx, _ := w.tree.Begin()
	defer tx.End()
	w.commitDue(tx, time.Now().Add(longestWait))
}
