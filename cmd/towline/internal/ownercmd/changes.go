//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// picker is the options that pick among the changes that are not committed.
type picker struct {
	target
	setAside, conflicts bool
	group               string
}

func (p *picker) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&p.setAside, "set-aside", false,
		"take the changes that were set aside, such as those of a command that timed out")
	cmd.Flags().StringVar(&p.group, "group", "", "take only the changes set aside under this `name`")
	cmd.Flags().BoolVar(&p.conflicts, "conflicts", false, "take your own versions that a commit displaced")
	return p.target.addFlags(cmd)
}

func (p *picker) request(verb owner.Verb) owner.Request {
	req := owner.Request{Verb: verb, Group: p.group}
	if p.setAside || p.group != "" {
		req.States = append(req.States, fsguard.SetAside)
	}
	if p.conflicts {
		req.States = append(req.States, fsguard.Conflict)
	}
	if req.States == nil {
		req.States = []fsguard.State{fsguard.Pending, fsguard.Kept, fsguard.Held}
	}
	return req
}

// commitPicker is the options that pick commits.
type commitPicker struct{ commit, task, since string }

func (c *commitPicker) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.task, "task", "", "every commit with this task `label`")
	cmd.Flags().StringVar(&c.since, "since", "", "every commit since this `time`: 30m, 2h, 14:05 or 2026-01-31T14:05")
}

func (c *commitPicker) selection() (s fsguard.Selection, err error) {
	given := 0
	for _, option := range []string{c.commit, c.task, c.since} {
		if option != "" {
			given++
		}
	}
	if given > 1 {
		return s, errors.New("give only one of a commit, --task and --since")
	}
	s.Commit, s.Task = c.commit, c.task
	if c.since != "" {
		s.Since, err = parseSince(c.since, time.Now())
	}
	return s, err
}

func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	layouts := []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly,
	}
	for _, layout := range layouts {
		for _, spelled := range []string{text, now.Format(time.DateOnly) + " " + text} {
			if at, err := time.ParseInLocation(layout, spelled, now.Location()); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("--since %q is not a time; "+
		"write a span such as 30m or 2h, a time of today such as 14:05, or a date such as 2026-01-31T14:05", text)
}

func diffCommand() *cobra.Command {
	var p picker
	var commits commitPicker
	var stat bool
	cmd := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show the changes that wait for you, or those of a commit",
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			req := p.request(owner.Changes)
			req.WithDiff = !stat
			req.Selection, err = commits.selection()
			if err != nil {
				return err
			}
			reply, err := p.do(cmd, req, paths)
			if err != nil {
				return err
			}
			var incomplete error
			if len(reply.Stale) > 0 {
				incomplete = errors.New(owner.LeftOut(reply.Stale))
			}
			out := cmd.OutOrStdout()
			switch {
			case p.json:
				changes := append([]fsguard.Change{}, reply.Changes...) // [] rather than null
				return errors.Join(printJSON(out, map[string]any{"changes": changes, "diff": reply.Diff}), incomplete)
			case len(reply.Changes) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "No changes.")
			case stat:
				printChanges(out, reply.Changes)
			default:
				printDiff(out, reply.Diff)
				printChanges(cmd.ErrOrStderr(), withReasons(reply.Changes))
			}
			mentionOthers(cmd.ErrOrStderr(), reply.Others)
			return incomplete
		},
	}
	cmd.Flags().BoolVar(&stat, "stat", false, "list the paths without their contents")
	// Not --commit, whose variable belongs to `up`.
	cmd.Flags().StringVar(&commits.commit, "id", "", "the `commit` with this id, from towline undo --list")
	commits.addFlags(cmd)
	return p.addFlags(cmd)
}

func applyCommand() *cobra.Command {
	var p picker
	var task string
	var overwrite []string
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Move waiting changes into the folder",
		Long: "Move the pending and held changes into the folder: all of them, a task's, " +
			"or those under the given paths.\nIf you have changed a file too and the two do not merge, " +
			"that file stays, the rest land, and the command fails.",
		RunE: func(cmd *cobra.Command, paths []string) error {
			s, err := p.session()
			if err != nil {
				return err
			}
			req := p.request(owner.Apply)
			req.Selection.Task = task
			req.Overwrite, err = p.paths(s, overwrite)
			if err != nil {
				return err
			}
			if task == "" || len(paths) > 0 {
				paths = append(paths, overwrite...)
			}
			reply, err := p.do(cmd, req, paths)
			err = p.report(cmd, "Applied", "apply", reply.Outcome, err)
			if !p.json {
				printClashes(cmd.ErrOrStderr(), reply.Clashes)
				mentionOthers(cmd.ErrOrStderr(), reply.Others)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&task, "task", "", "take only the changes of the task with this `label`")
	cmd.PreRunE = refuseEmpty
	cmd.Flags().StringArrayVar(&overwrite, "overwrite", nil,
		"land the agent's version of this `path` over a clash, and keep yours as a conflict copy (repeats)")
	return p.addFlags(cmd)
}

// refuseEmpty keeps a shell's unset variable, given as a task or a path to overwrite, from standing for everything.
func refuseEmpty(cmd *cobra.Command, _ []string) error {
	if task := cmd.Flag("task"); task.Changed && task.Value.String() == "" {
		return errors.New("--task is empty; `towline tasks` lists the labels")
	}
	paths, _ := cmd.Flags().GetStringArray("overwrite") // discard has no such option
	if cmd.Flags().Changed("overwrite") && (len(paths) == 0 || slices.Contains(paths, "")) {
		return errors.New("--overwrite is empty; give it a path")
	}
	return nil
}

func printClashes(out io.Writer, clashes []fsguard.Clash) {
	const most = 10
	for _, c := range clashes[:min(len(clashes), most)] {
		clash := review.Clash{Row: review.Row{Path: c.Change.Path}, Group: c.Change.Group, CanOverwrite: c.CanOverwrite}
		fmt.Fprintf(out, "%s: %s\n%s", safetext.Line(clash.Path), safetext.Line(c.Reason), clash.Choices())
	}
	if len(clashes) > 0 {
		fmt.Fprintln(out, "`towline review` shows both sides of every clash.")
	}
}

func discardCommand() *cobra.Command {
	var p picker
	var task string
	cmd := &cobra.Command{
		Use:   "discard [PATH...]",
		Short: "Throw waiting changes away",
		Long: "Throw away the pending and held changes: all of them, a task's, or those under the given paths. " +
			"The folder is not touched.",
		RunE: func(cmd *cobra.Command, paths []string) error {
			req := p.request(owner.Discard)
			req.Selection.Task = task
			reply, err := p.do(cmd, req, paths)
			if err == nil && !p.json && task != "" {
				defer mentionOthers(cmd.ErrOrStderr(), reply.Others)
			}
			return p.report(cmd, "Discarded", "discard", reply.Outcome, err)
		},
	}
	cmd.Flags().StringVar(&task, "task", "", "take only the changes of the task with this `label`")
	cmd.PreRunE = refuseEmpty
	return p.addFlags(cmd)
}

func undoCommand() *cobra.Command {
	var t target
	var list bool
	cmd := t.historyCommand(owner.Undo, "Restored")
	cmd.Short = "Take back the latest request's commit, a named one, or a whole task"
	cmd.Long = "Take commits back out of the folder. Your own later edits are kept; " +
		"where they do not merge, nothing is undone and the file is named.\n" +
		"If some of it is no longer kept, the rest is restored, what is missing is listed, and the command fails."
	undo := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if list {
			return listCommits(cmd, &t)
		}
		return undo(cmd, args)
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the latest commits instead")
	return cmd
}

func redoCommand() *cobra.Command {
	cmd := new(target).historyCommand(owner.Redo, "Brought back")
	cmd.Short = "Bring back what the latest undo took, or what was undone of a commit or a task"
	return cmd
}

// historyCommand is what undo and redo have in common.
func (t *target) historyCommand(verb owner.Verb, did string) *cobra.Command {
	var commits commitPicker
	var paths []string
	cmd := &cobra.Command{
		Use:  string(verb) + " [COMMIT]",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				commits.commit = args[0]
			}
			selection, err := commits.selection()
			if err != nil {
				return err
			}
			reply, err := t.do(cmd, owner.Request{Verb: verb, Selection: selection}, paths)
			if err != nil && selection.Task == review.Unlabelled {
				return fmt.Errorf("%w; changes without a label go by a commit or --since", err)
			}
			if err := t.report(cmd, did, string(verb), reply.Outcome, err); err != nil {
				return err
			}
			return t.reportMissing(cmd, reply.Outcome)
		},
	}
	commits.addFlags(cmd)
	cmd.Flags().StringArrayVar(&paths, "path", nil, "take only what is under this `path` (repeats)")
	return t.addFlags(cmd)
}

func listCommits(cmd *cobra.Command, t *target) error {
	reply, err := t.do(cmd, owner.Request{Verb: owner.Commits}, nil)
	if err != nil {
		return err
	}
	if t.json {
		return printJSON(cmd.OutOrStdout(), append([]fsguard.Commit{}, reply.Commits...))
	}
	if len(reply.Commits) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "No commits.")
	}
	for _, commit := range reply.Commits {
		notes := count(len(commit.Changes), "path")
		if commit.Task != "" {
			notes += ", task " + safetext.Short(commit.Task, 40)
		}
		if commit.Background {
			notes += ", background"
		}
		if commit.Undone {
			notes += ", undone"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s  %s  (%s)  %s\n", commit.ID, commit.Time.Local().Format(time.DateTime),
			notes, safetext.Short(commit.Summary, 80))
	}
	return nil
}

func (t *target) report(cmd *cobra.Command, did, verb string, outcome fsguard.Outcome, err error) error {
	out := cmd.OutOrStdout()
	switch {
	case err != nil && len(outcome.Changed) == 0:
		return err
	case t.json:
		result := map[string]any{
			"commit":  outcome.Commit,
			"changed": append([]string{}, outcome.Changed...),
			"notes":   append([]string{}, outcome.Notes...),
		}
		if outcome.Incomplete != "" {
			result["missing"] = append([]string{}, outcome.Missing...)
		}
		if err != nil {
			result["clashes"] = append([]string{}, outcome.Conflicts...)
		}
		return errors.Join(err, printJSON(out, result))
	case len(outcome.Changed) == 0 && len(outcome.Notes) == 0 && outcome.Incomplete == "":
		fmt.Fprintf(out, "Nothing to %s.\n", verb)
	case len(outcome.Changed) > 0 && outcome.State != fsguard.SetAside:
		names := some(sourceFirst(outcome.Changed), 10)
		fmt.Fprintf(out, "%s %s: %s\n", did, count(len(outcome.Changed), "path"), names)
	}
	for _, note := range outcome.Notes {
		fmt.Fprintln(out, safetext.Line(note))
	}
	if err == nil && len(outcome.SetAside) > 0 {
		return fmt.Errorf("%s could not land, and stay set aside: %s", count(len(outcome.SetAside), "path"),
			some(outcome.SetAside, 10))
	}
	return err
}

// sourceFirst folds the paths that are noise by their names alone.
func sourceFirst(paths []string) []string {
	if summary := review.Summarize(nil, "", paths); summary != nil {
		return summary
	}
	return paths
}

// reportMissing lists all that an undo had to leave, and fails if it was not whole.
func (t *target) reportMissing(cmd *cobra.Command, outcome fsguard.Outcome) error {
	if outcome.Incomplete == "" {
		return nil
	}
	if !t.json {
		for _, path := range outcome.Missing {
			fmt.Fprintln(cmd.OutOrStdout(), "not restored:", safetext.Line(path))
		}
	}
	return errors.New(outcome.Incomplete)
}

func withReasons(changes []fsguard.Change) (explained []fsguard.Change) {
	for _, change := range changes {
		if change.State == fsguard.Held || change.State == fsguard.Conflict {
			explained = append(explained, change)
		}
	}
	return explained
}

func printChanges(out io.Writer, changes []fsguard.Change) {
	for _, change := range changes {
		line := fmt.Sprintf("%-9s %-8s %s", change.State, change.Kind, safetext.Line(change.Path))
		if change.IsDir {
			line += "/"
		}
		if change.State == fsguard.SetAside {
			line += "  [--group " + change.Group + "]"
		}
		if change.Reason != "" {
			line += "  (" + safetext.Line(change.Reason) + ")"
		}
		fmt.Fprintln(out, line)
	}
}

// printDiff keeps the bytes exact for patch and git apply, and escapes them for a person.
func printDiff(out io.Writer, diff string) {
	if !isTerminal(out) {
		fmt.Fprint(out, diff)
		return
	}
	colours := paletteFor(out)
	for line := range strings.Lines(diff) {
		line = safetext.Block(strings.TrimSuffix(line, "\n"))
		for _, kind := range [][2]string{{"diff ", bold}, {"+", green}, {"-", red}, {"@@", cyan}} {
			if strings.HasPrefix(line, kind[0]) {
				line = colours.paint(kind[1], line)
				break
			}
		}
		fmt.Fprintln(out, line)
	}
}

func mentionOthers(out io.Writer, others []fsguard.Change) {
	counts := map[fsguard.State]int{}
	for _, change := range others {
		counts[change.State]++
	}
	if n := counts[fsguard.SetAside]; n > 0 {
		fmt.Fprintf(out, "Set aside: %s; see `towline diff --set-aside`.\n", count(n, "change"))
	}
	if n := counts[fsguard.Conflict]; n > 0 {
		fmt.Fprintf(out, "Kept after a conflict: %s; see `towline diff --conflicts`.\n", count(n, "version"))
	}
}
