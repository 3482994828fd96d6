//go:build linux

// Package owner carries out the owner's commands on a session: through the
// daemon's control socket when it runs, and directly when it does not.
package owner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/protocol"
)

// Verb names what the owner asks for.
type Verb string

// The verbs. Status, Pause, Decide and Settings need a running daemon.
const (
	Changes Verb = "changes"
	Commits Verb = "commits"
	Apply   Verb = "apply"
	Discard Verb = "discard"
	Undo    Verb = "undo"
	Redo    Verb = "redo"
	Tasks   Verb = "tasks"
	Review  Verb = "review"
	Explain Verb = "explain"
	Revoke  Verb = "revoke"

	Status   Verb = "status"
	Pause    Verb = "pause"
	Resume   Verb = "resume"
	Decide   Verb = "decide"
	Settings Verb = "settings"
)

// PairingEnded is the reason given for what a revoke or unpair sets aside.
const PairingEnded = "the pairing ended before it was committed"

// ErrNotRunning means that a verb needs a daemon and there is none.
var ErrNotRunning = errors.New("no daemon is running for this session; start one with `towline up`")

// Request is one of the owner's commands.
type Request struct {
	Verb Verb
	// Selection names commits, or for Apply and Discard a task. Its Paths narrow every verb that takes paths.
	Selection fsguard.Selection
	// States and Group pick among the changes that are not committed.
	States []fsguard.State
	Group  string
	// WithDiff asks Changes for their contents too.
	WithDiff bool
	// Overwrite lists the paths at which Apply lands the agent's version over a clash.
	Overwrite []string

	// Log is the audit log's directory, for Tasks and Review.
	Log string
	// All asks Tasks for the older ones too.
	All bool
	// Style and JSON say how Review writes.
	Style review.Style
	JSON  bool

	// Approval is what Decide answers.
	Approval      int64
	Allow, Always bool
	// Run allows the like until the daemon stops.
	Run    bool
	Reason string

	// Settings is the change that the verb Settings makes, as JSON.
	Settings []byte
}

// Reply holds whatever its request's verb returns.
type Reply struct {
	Changes []fsguard.Change
	// Others are the uncommitted changes that the request did not pick.
	Others       []fsguard.Change
	Diff         string
	Commits      []fsguard.Commit
	Outcome      fsguard.Outcome
	Explanations []rules.Explanation
	Pairing      string
	// Stale lists the paths that Diff leaves out, since they changed again after they were listed.
	Stale []string
	// Clashes are what Apply had to leave.
	Clashes []fsguard.Clash
	Review  []byte
	Tasks   []review.Task
	// MoreTasks counts those that were left out.
	MoreTasks int
	// Status is the daemon's, as JSON.
	Status []byte
	// Settings is what a change of them did, as JSON.
	Settings []byte
}

// Run carries out a request that needs only the workspace.
func Run(workspace *fsguard.Workspace, req Request) (reply Reply, err error) {
	ledger := workspace.Owner()
	source := review.Source{Ledger: ledger, Log: req.Log}
	req.Selection.Paths, err = withRenames(source, req)
	if err != nil {
		return reply, err
	}
	switch req.Verb {
	case Changes:
		reply, err = pick(ledger, req)
		if err == nil && req.WithDiff {
			reply.Diff, reply.Stale, err = ledger.DiffUnchanged(reply.Changes)
		}
	case Review:
		reply, err = show(source, req)
	case Tasks:
		limit := listedTasks
		if req.All {
			limit = 0
		}
		reply.Tasks, reply.MoreTasks, err = source.Tasks(limit, nil)
	case Apply:
		reply, err = apply(workspace, req)
	case Discard:
		reply, err = pickEach(ledger, req)
		if err == nil && len(reply.Changes) > 0 {
			reply.Outcome, err = DiscardChanges(workspace, reply.Changes)
		}
	case Commits:
		reply.Commits, err = ledger.Commits(listedCommits)
	case Undo:
		reply.Outcome, err = ledger.Undo(req.Selection)
	case Redo:
		reply.Outcome, err = ledger.Redo(req.Selection)
	case Explain:
		reply.Explanations = ExplainPaths(workspace.Rules(), req.Selection.Paths)
	default:
		err = ErrNotRunning
	}
	return reply, err
}

const (
	listedCommits = 50
	listedTasks   = 20
)

// DiscardChanges discards changes, and describes that as other verbs describe their work.
func DiscardChanges(workspace *fsguard.Workspace, changes []fsguard.Change) (outcome fsguard.Outcome, err error) {
	outcome, err = workspace.Drop(changes)
	isAgents := func(change fsguard.Change) bool { return change.State != fsguard.Conflict }
	if outcome.State != "" && !slices.ContainsFunc(changes, isAgents) {
		outcome.State = "dropped" // only the owner's own versions went, which is no news for the agent
	}
	return outcome, err
}

// Effects returns an outcome as results and the audit log give it.
func Effects(outcome fsguard.Outcome) protocol.Effects {
	reported := func(paths []string) []string {
		if len(paths) == 0 {
			return nil
		}
		return paths[:min(len(paths), protocol.MaxReported)]
	}
	return protocol.Effects{
		Changes: string(outcome.State), Commit: outcome.Commit,
		Changed: reported(outcome.Changed), ChangedCount: len(outcome.Changed),
		Held: reported(outcome.Held), Conflicts: reported(outcome.Conflicts),
	}
}

// ExplainPaths explains each path; one that ends in a slash is a directory.
func ExplainPaths(set *rules.Set, paths []string) []rules.Explanation {
	explanations := make([]rules.Explanation, len(paths))
	for i, path := range paths {
		path, isDir := strings.CutSuffix(path, "/")
		explanations[i] = set.Explain(path, isDir)
	}
	return explanations
}

// Committed returns the selected commits, and their changes from the oldest on.
func Committed(ledger fsguard.Ledger, s fsguard.Selection) ([]fsguard.Commit, []fsguard.Change, error) {
	var changes []fsguard.Change
	commits, err := ledger.Select(s)
	for _, commit := range slices.Backward(commits) {
		changes = append(changes, commit.Changes...)
	}
	return commits, changes, err
}

func pick(ledger fsguard.Ledger, req Request) (reply Reply, err error) {
	if s := req.Selection; s.Commit != "" || s.Task != "" || !s.Since.IsZero() {
		reply.Commits, reply.Changes, err = Committed(ledger, s)
	} else {
		var all []fsguard.Change
		all, err = ledger.Changes()
		for _, change := range all {
			if req.picks(change) {
				reply.Changes = append(reply.Changes, change)
			} else {
				reply.Others = append(reply.Others, change)
			}
		}
	}
	if paths := req.Selection.Paths; len(paths) > 0 {
		reply.Changes = fsguard.Under(reply.Changes, paths...)
	}
	return reply, err
}

// LeftOut says that a diff lacks the stale paths, of which there must be one.
func LeftOut(stale []string) string {
	others := ""
	if len(stale) > 1 {
		others = fmt.Sprintf(" and %d more", len(stale)-1)
	}
	return fmt.Sprintf("the diff leaves out %q%s, which changed while it was being made", stale[0], others)
}

// Flag returns the option that picks changes in the given state.
func Flag(state fsguard.State) string {
	switch state {
	case fsguard.SetAside:
		return "--set-aside"
	case fsguard.Conflict:
		return "--conflicts"
	}
	return "no option"
}
