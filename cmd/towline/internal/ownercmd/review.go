//go:build linux

package ownercmd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func reviewCommand() *cobra.Command {
	var t target
	var paths []string
	var noPager bool
	req := owner.Request{Verb: owner.Review}
	cmd := &cobra.Command{
		Use:   "review [TASK]",
		Short: "Show a task's net change, as a pull request would",
		Long: "Show what a task comes to: source files with their diffs, held files, generated directories, " +
			"git's commits and the commands that were run.\nWithout a task it shows all that waits for you, " +
			"or else the latest task.",
		Example: "  towline review\n  towline review mcp-k3f7qa --stat\n  towline review --path dist",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				req.Selection.Task = args[0]
			}
			if req.Selection.Task != "" && req.Selection.Commit != "" {
				return errors.New("give only one of a task and --id")
			}
			out := cmd.OutOrStdout()
			req.JSON, req.Style.Colour = t.json, bool(paletteFor(out))
			reply, err := t.doWithLog(cmd, req, paths)
			switch {
			case err != nil:
			case t.json:
				err = printJSON(out, json.RawMessage(reply.Review))
			case len(reply.Review) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "No changes.")
			case isTerminal(out) && !noPager:
				err = page(out, reply.Review)
			default:
				_, err = out.Write(reply.Review)
			}
			mentionOthers(cmd.ErrOrStderr(), reply.Others)
			return err
		},
	}
	cmd.Flags().BoolVar(&req.Style.Stat, "stat", false, "leave out the diffs")
	cmd.Flags().StringArrayVar(&paths, "path", nil, "show only this `path`, even if it is folded (repeats)")
	cmd.Flags().StringVar(&req.Selection.Commit, "id", "", "show one `commit`, from towline undo --list")
	cmd.Flags().BoolVar(&noPager, "no-pager", false, "do not use $PAGER or less on a terminal")
	return t.addFlags(cmd)
}

// doWithLog is do, for a verb that also reads the session's audit log.
func (t *target) doWithLog(cmd *cobra.Command, req owner.Request, paths []string) (owner.Reply, error) {
	s, err := t.session()
	if err != nil {
		return owner.Reply{}, err
	}
	req.Log = s.Path(audit.Dir)
	return t.do(cmd, req, paths)
}

// page shows text on a terminal through $PAGER or less, or as it is if that fails.
func page(terminal io.Writer, text []byte) error {
	pager := exec.Command("/bin/sh", "-c", cmp.Or(os.Getenv("PAGER"), "less"))
	// These let colours through, and make less quit if the text fits the screen.
	pager.Env = append(os.Environ(), "LESS=FRX "+os.Getenv("LESS"))
	pager.Stdin, pager.Stdout = bytes.NewReader(text), terminal
	if pager.Run() == nil {
		return nil
	}
	_, err := terminal.Write(text)
	return err
}

func tasksCommand() *cobra.Command {
	var t target
	var all bool
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "List the tasks that have changed something, the latest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reply, err := t.doWithLog(cmd, owner.Request{Verb: owner.Tasks, All: all}, nil)
			switch {
			case err != nil:
			case t.json:
				err = printJSON(cmd.OutOrStdout(), append([]review.Task{}, reply.Tasks...))
			case len(reply.Tasks) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "No task has changed anything.")
			default:
				err = printTasks(cmd.OutOrStdout(), reply.Tasks)
			}
			if reply.MoreTasks > 0 {
				older := count(reply.MoreTasks, "older task")
				fmt.Fprintf(cmd.ErrOrStderr(), "And %s; see `towline tasks --all`.\n", older)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list older tasks too")
	return t.addFlags(cmd)
}

func printTasks(out io.Writer, tasks []review.Task) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TASK\tLAST CHANGE\tSTATE\tFILES\tLINES\tALSO")
	for _, task := range tasks {
		var also []string
		if task.Clashes > 0 {
			also = append(also, fmt.Sprint(task.Clashes, " clashing"))
		}
		if task.Folded > 0 {
			also = append(also, count(task.Folded, "folded file"))
		}
		if task.Commits > 0 {
			also = append(also, count(task.Commits, "git commit"))
		}
		when := "unknown"
		if !task.Updated.IsZero() {
			when = task.Updated.Local().Format("2006-01-02 15:04")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t+%d -%d\t%s\n", safetext.Line(task.Label), when,
			review.StateName(task.State), task.Files, task.Added, task.Removed, strings.Join(also, ", "))
	}
	return table.Flush()
}
