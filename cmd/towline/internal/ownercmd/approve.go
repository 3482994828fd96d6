//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func approveCommand() *cobra.Command {
	req := owner.Request{Verb: owner.Decide, Allow: true}
	cmd := decideCommand("approve [ID]", "Allow a request that waits for you, or list those that do", "Allowed", &req)
	cmd.Flags().BoolVar(&req.Always, "always", false, "allow its like from now on, until the pairing is revoked")
	cmd.Flags().BoolVar(&req.Run, "run", false, "allow a request for access until the daemon stops")
	cmd.MarkFlagsMutuallyExclusive("always", "run")
	return cmd
}

func denyCommand() *cobra.Command {
	req := owner.Request{Verb: owner.Decide}
	cmd := decideCommand("deny [ID]", "Deny a request that waits for you", "Denied", &req)
	cmd.Flags().StringVar(&req.Reason, "reason", "", "tell the agent why, in this `text`")
	return cmd
}

func decideCommand(use, short, done string, req *owner.Request) *cobra.Command {
	var t target
	return t.addFlags(&cobra.Command{
		Use: use, Short: short, Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
			status, _ := t.daemonStatus(cmd)
			for _, approval := range status.Approvals {
				ids = append(ids, cobra.CompletionWithDesc(fmt.Sprint(approval.ID), string(approval.Kind)))
			}
			return ids, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := t.daemonStatus(cmd)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				if req.Always || req.Run || req.Reason != "" {
					return errors.New("give the approval's ID too; `towline approve` lists them")
				}
				return listApprovals(cmd, status.Approvals, t.json)
			}
			req.Approval, _ = strconv.ParseInt(args[0], 10, 64)
			i := slices.IndexFunc(status.Approvals, func(a daemon.Approval) bool { return a.ID == req.Approval })
			if i < 0 {
				return fmt.Errorf("no approval %.40q is waiting; `towline approve` lists those that are", args[0])
			}
			if _, err := t.do(cmd, *req, nil); err != nil {
				return err
			}
			approval := status.Approvals[i]
			if t.json {
				decision := daemon.Decision{Allow: req.Allow, Always: req.Always, Run: req.Run, Reason: req.Reason}
				return printJSON(cmd.OutOrStdout(), map[string]any{"approval": approval, "decision": decision})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", done, safetext.Short(approval.Subject, 160))
			return err
		},
	})
}

func listApprovals(cmd *cobra.Command, waiting []daemon.Approval, asJSON bool) error {
	out := cmd.OutOrStdout()
	for _, approval := range waiting {
		if !asJSON {
			printApproval(out, approval)
			fmt.Fprintln(out)
		} else if err := printJSON(out, approval); err != nil {
			return err
		}
	}
	if len(waiting) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Nothing waits for your approval.")
	} else if !asJSON {
		longer := "--always"
		if slices.ContainsFunc(waiting, func(a daemon.Approval) bool { return a.Kind == daemon.ApproveAccess }) {
			longer = "--run | --always"
		}
		fmt.Fprintf(cmd.ErrOrStderr(),
			"Answer with `towline approve ID [%s]` or `towline deny ID [--reason TEXT]`.\n", longer)
	}
	return nil
}

func pauseCommand() *cobra.Command {
	return pausingCommand(owner.Pause, "Freeze the sandbox, and make new requests wait",
		"Paused. `towline resume` lets the agent go on.")
}

func resumeCommand() *cobra.Command {
	return pausingCommand(owner.Resume, "End a pause", "Resumed.")
}

func pausingCommand(verb owner.Verb, short, done string) *cobra.Command {
	var t target
	return t.addFlags(&cobra.Command{
		Use: string(verb), Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := t.do(cmd, owner.Request{Verb: verb}, nil); err != nil {
				return err
			}
			if t.json {
				return printJSON(cmd.OutOrStdout(), map[string]bool{"paused": verb == owner.Pause})
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), done)
			return err
		},
	})
}
