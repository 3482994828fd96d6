//go:build linux

package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func init() {
	addCall("apply", onChanges((*daemon.Daemon).Apply))
	addCall("overwrite", onChanges((*daemon.Daemon).Overwrite))
	addCall("discard", onChanges((*daemon.Daemon).Drop))
	addCall("undo", func(d *daemon.Daemon, a taskPaths) (any, error) { return takeBack(d, a, false) })
	addCall("redo", func(d *daemon.Daemon, a taskPaths) (any, error) { return takeBack(d, a, true) })
}

// changeKey names one version of one change. The page hands back the keys that it was
// given, so that it acts on what it showed or on nothing. Paths are bytes, so base64 in
// JSON, which keeps a name that is not UTF-8 exact.
type changeKey struct {
	Path        []byte        `json:"path"`
	State       fsguard.State `json:"state"`
	Group       string        `json:"group,omitzero"`
	Fingerprint string        `json:"fingerprint"`
	// Folded marks the key of a stand-in, whose Fingerprint is that row's version.
	Folded bool `json:"folded,omitzero"`
}

func keyOf(c fsguard.Change) changeKey {
	return changeKey{Path: []byte(c.Path), State: c.State, Group: c.Group, Fingerprint: c.Fingerprint}
}

// UnmarshalJSON stops a call at its first key without a path and a state. Were
// "{}" a key, a list of them would take thirty times the memory of its text.
func (k *changeKey) UnmarshalJSON(text []byte) error {
	type plain changeKey
	if err := json.Unmarshal(text, (*plain)(k)); err != nil {
		return err
	}
	if len(k.Path) == 0 || k.State == "" {
		return errors.New("a change lacks its path or its state")
	}
	return nil
}

type chosenChanges struct {
	Task    string
	Changes []changeKey
}

func onChanges(
	do func(*daemon.Daemon, []fsguard.Change) (fsguard.Outcome, error),
) func(*daemon.Daemon, chosenChanges) (any, error) {
	return func(d *daemon.Daemon, a chosenChanges) (any, error) {
		changes, err := a.resolve(d)
		if err != nil {
			return nil, err
		}
		return showOutcome(do(d, changes))
	}
}

// resolve returns all the changes that the keys stand for.
func (a chosenChanges) resolve(d *daemon.Daemon) (changes []fsguard.Change, err error) {
	if len(a.Changes) == 0 {
		return nil, errors.New("the call names no change")
	}
	unfolded := map[string]bool{}
	for _, key := range a.Changes {
		switch {
		case key.Fingerprint == "":
			// The workspace would take that to mean whatever is there.
			return nil, errors.New("a change lacks its fingerprint; reload the page")
		case !key.Folded:
			changes = append(changes, fsguard.Change{
				Path: string(key.Path), State: key.State, Group: key.Group, Fingerprint: key.Fingerprint,
			})
		case !unfolded[key.Fingerprint]:
			unfolded[key.Fingerprint] = true
			rows, err := findFolded(d, a.Task, key.Fingerprint)
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				changes = append(changes, row.file.Waiting...)
			}
		}
	}
	return sourceOf(d).WithDirectories(changes)
}

// taskPaths picks what a task changed at some paths, or all of it.
type taskPaths struct {
	Task  string
	Paths [][]byte
	Until time.Time
}

func takeBack(d *daemon.Daemon, a taskPaths, redo bool) (any, error) {
	// An empty selection would mean the latest commit, which need not be the one shown.
	if a.Task == "" {
		return nil, errNoTask
	}
	selection, do := fsguard.Selection{Task: a.Task, Until: a.Until}, d.Undo
	if redo {
		do = d.Redo
	}
	for _, path := range a.Paths {
		selection.Paths = append(selection.Paths, string(path))
	}
	if a.Task != review.Unlabelled {
		return showOutcome(do(selection))
	}
	return showOutcome(takeBackUnlabelled(d, selection.Paths, redo, do))
}

// takeBackUnlabelled goes a commit at a time, since no selection names those that have no label.
func takeBackUnlabelled(
	d *daemon.Daemon, paths []string, redo bool, do func(fsguard.Selection) (fsguard.Outcome, error),
) (all fsguard.Outcome, err error) {
	steps, err := d.Workspace().Owner().Landed(func(c fsguard.Commit) bool { return c.Task == "" })
	var commits []string
	chosen := subpath.NewSet(paths)
	for _, step := range steps {
		if step.Undone == redo && (len(paths) == 0 || chosen.Covers(step.Path)) {
			commits = slices.Compact(append(commits, step.Group))
		}
	}
	if !redo {
		slices.Reverse(commits)
	}
	for i := 0; i < len(commits) && err == nil; i++ {
		var outcome fsguard.Outcome
		outcome, err = do(fsguard.Selection{Commit: commits[i], Paths: paths})
		all.Changed, all.Notes = append(all.Changed, outcome.Changed...), append(all.Notes, outcome.Notes...)
		all.Incomplete = cmp.Or(all.Incomplete, outcome.Incomplete)
	}
	return all, err
}

type shownOutcome struct {
	Notes []string `json:"notes,omitzero"`
	// Shortfall says why only a part of what was asked for was done.
	Shortfall string `json:"shortfall,omitzero"`
}

func showOutcome(outcome fsguard.Outcome, err error) (any, error) {
	shown := shownOutcome{Notes: lines(outcome.Notes), Shortfall: safetext.Line(outcome.Incomplete)}
	switch {
	case err != nil && len(outcome.Changed) == 0:
		return nil, err
	case err != nil:
		shown.Shortfall = "Only a part was done: " + safetext.Line(err.Error())
	case len(outcome.Changed) == 0:
		shown.Notes = append(shown.Notes, "Nothing in your folder had to change.")
	}
	return shown, nil
}
