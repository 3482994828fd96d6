//go:build linux

package fsguard

import (
	"errors"
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// recover finishes what a crash cut short: first a commit, then a command.
func (w *Workspace) recover() error {
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	for _, session := range []string{w.config.Session, w.ownerSession()} {
		result, err := w.history.Receipt(session)
		if err != nil {
			return err
		}
		if result == nil {
			continue
		}
		label := history.Label{Session: session}
		if id, ok := strings.CutPrefix(result.Token, fromGroup); ok {
			err = w.inGroup(id, func(group *delta.Delta) error {
				w.settle(tx, group, label, result)
				return nil
			})
			if err != nil && !errors.Is(err, errNoGroup) {
				return err
			}
		} else if strings.HasPrefix(result.Token, fromLive) {
			outcome := w.settle(tx, w.delta, label, result)
			w.events.send(Event{Background: &outcome})
		}
		w.unacknowledged = session
		if err := w.acknowledge(); err != nil {
			return err
		}
	}
	if w.delta.CheckpointID() != "" {
		outcome, err := w.setAsideCheckpoint(tx, "Towline stopped while the command was running.")
		if err != nil {
			return err // keeping them would commit half of the command
		}
		if outcome.State != "" {
			w.events.send(Event{Background: &outcome})
		}
	}
	if !w.config.Review {
		paths := w.delta.Paths()
		held := w.holds(paths)
		for _, path := range paths {
			if held[path] == "" {
				w.dirty[path] = struct{}{}
			}
		}
	}
	return nil
}
