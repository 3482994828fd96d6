//go:build linux

package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/text/safetext"
)

const listedCommits = 50

// reviewArguments are what the calls of the Changes and Files views take. Paths are
// bytes, so base64 in JSON, which keeps a name that is not UTF-8 exact.
type reviewArguments struct {
	Commit  string      `json:"commit"`
	Path    []byte      `json:"path"`
	Changes []changeKey `json:"changes"`
}

// reviewCalls returns the calls of the Changes and Files views.
func (c *Console) reviewCalls() map[string]call {
	return map[string]call{
		"changes": listChanges, "commits": listCommits, "commit": listCommit, "diff": diff,
		"apply": apply, "discard": discard, "undo": undo,
		"files": c.listFiles,
	}
}

// changeKey names one version of one change. The page hands back the keys that
// it was given, so that it acts on what it showed or on nothing.
type changeKey struct {
	Path        []byte        `json:"path"`
	State       fsguard.State `json:"state"`
	Group       string        `json:"group,omitzero"`
	Fingerprint string        `json:"fingerprint,omitzero"`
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

type shownChange struct {
	Key    changeKey    `json:"key"`
	Name   string       `json:"name"`
	Kind   fsguard.Kind `json:"kind"`
	IsDir  bool         `json:"is_dir,omitzero"`
	Reason string       `json:"reason,omitzero"`
}

func showChanges(changes []fsguard.Change) []shownChange {
	shown := make([]shownChange, len(changes))
	for i, c := range changes {
		key := changeKey{[]byte(c.Path), c.State, c.Group, c.Fingerprint}
		shown[i] = shownChange{key, safetext.Line(c.Path), c.Kind, c.IsDir, safetext.Line(c.Reason)}
	}
	return shown
}

func (a arguments) changes() (changes []fsguard.Change, err error) {
	if len(a.Changes) == 0 {
		return nil, errors.New("the call names no change")
	}
	for _, key := range a.Changes {
		// The workspace would take a missing fingerprint to mean whatever is there.
		if key.Fingerprint == "" && key.State != fsguard.Committed {
			return nil, errors.New("a change lacks its fingerprint; reload the page")
		}
		changes = append(changes, fsguard.Change{
			Path: string(key.Path), State: key.State, Group: key.Group, Fingerprint: key.Fingerprint,
		})
	}
	return changes, nil
}

func listChanges(d *daemon.Daemon, _ arguments) (any, error) {
	changes, err := d.Workspace().Owner().Changes()
	return showChanges(changes), err
}

type shownCommit struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Task    string    `json:"task,omitzero"`
	Summary string    `json:"summary"`
	Paths   int       `json:"paths"`
	Undone  bool      `json:"undone,omitzero"`
}

func listCommits(d *daemon.Daemon, _ arguments) (any, error) {
	commits, err := d.Workspace().Owner().Commits(listedCommits)
	shown := make([]shownCommit, len(commits))
	for i, c := range commits {
		shown[i] = shownCommit{
			ID: c.ID, Time: c.Time, Task: safetext.Short(c.Task, 80), Summary: safetext.Short(c.Summary, 200),
			Paths: len(c.Changes), Undone: c.Undone,
		}
	}
	return shown, err
}

// An empty selection would mean the latest commit, which need not be the one shown.
var errNoCommit = errors.New("the call names no commit")

func listCommit(d *daemon.Daemon, a arguments) (any, error) {
	if a.Commit == "" {
		return nil, errNoCommit
	}
	commits, err := d.Workspace().Owner().Select(fsguard.Selection{Commit: a.Commit})
	if err != nil || len(commits) == 0 {
		return []shownChange{}, err
	}
	return showChanges(commits[0].Changes), nil
}

func diff(d *daemon.Daemon, a arguments) (any, error) {
	changes, err := a.changes()
	if err != nil {
		return nil, err
	}
	text, err := d.Workspace().Owner().Diff(changes)
	return safetext.Block(text), err
}

func apply(d *daemon.Daemon, a arguments) (any, error) {
	changes, err := a.changes()
	if err != nil {
		return nil, err
	}
	return showOutcome(d.Apply(changes))
}

func discard(d *daemon.Daemon, a arguments) (any, error) {
	changes, err := a.changes()
	if err != nil {
		return nil, err
	}
	return nil, d.Discard(changes)
}

func undo(d *daemon.Daemon, a arguments) (any, error) {
	if a.Commit == "" {
		return nil, errNoCommit
	}
	selection := fsguard.Selection{Commit: a.Commit}
	if len(a.Path) > 0 {
		selection.Paths = []string{string(a.Path)}
	}
	outcome, err := d.Undo(selection)
	if err == nil && outcome.Incomplete != "" {
		err = fmt.Errorf("%s; paths restored: %d", outcome.Incomplete, len(outcome.Changed))
	}
	if len(outcome.Changed) > 0 {
		const shown = 3
		restored := strings.Join(outcome.Changed[:min(len(outcome.Changed), shown)], ", ")
		if len(outcome.Changed) > shown {
			restored += fmt.Sprintf(" and %d more", len(outcome.Changed)-shown)
		}
		outcome.Notes = append(outcome.Notes, "Restored "+restored+".")
	}
	return showOutcome(outcome, err)
}

func showOutcome(outcome fsguard.Outcome, err error) (any, error) {
	return struct {
		Commit string   `json:"commit"`
		Notes  []string `json:"notes,omitzero"`
	}{outcome.Commit, lines(outcome.Notes)}, err
}
