//go:build linux

package ownercmd

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

const listPatience = 5 * time.Second

type listedFolder struct {
	Folder string `json:"folder"`
	// Missing means that the folder was moved, replaced or deleted.
	Missing      bool            `json:"missing"`
	Bytes        int64           `json:"bytes"`
	HistoryBytes int64           `json:"history_bytes"`
	Sessions     []listedSession `json:"sessions"`
}

type listedSession struct {
	Name string `json:"name"`
	// State is running, paused or stopped.
	State string `json:"state"`
	PID   int    `json:"pid,omitzero"`
	Bytes int64  `json:"bytes"`
	// Waiting counts the changes that are not in the folder. It is absent if they cannot be listed.
	Waiting *int `json:"waiting,omitzero"`
}

func lsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List every folder that you have shared, with its state and disk use",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			folders, strays, err := session.Folders()
			if err != nil {
				return err
			}
			listed := []listedFolder{}
			for _, folder := range folders {
				listed = append(listed, listFolder(cmd.Context(), folder))
			}
			for _, dir := range strays {
				if bytes := session.DiskUse(dir); bytes > 0 {
					fmt.Fprintf(cmd.ErrOrStderr(), "towline: %s holds %s, and does not say for which folder\n",
						safetext.Line(dir), diskSize(bytes))
				}
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), listed)
			}
			return printFolders(cmd.OutOrStdout(), listed)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func listFolder(ctx context.Context, folder session.Session) listedFolder {
	listed := listedFolder{
		Folder: folder.Folder, Missing: !folder.InPlace(), HistoryBytes: session.DiskUse(folder.HistoryDir()),
	}
	listed.Bytes = listed.HistoryBytes
	for _, s := range folder.Siblings() {
		row := listedSession{Name: s.Name, State: "stopped", Bytes: session.DiskUse(s.Path("."))}
		if pid, running := owner.Process(s); running {
			row.State, row.PID = "running", pid
			if paused, _ := s.Paused(); paused {
				row.State = "paused"
			}
		}
		if !listed.Missing {
			row.Waiting = countWaiting(ctx, s)
		}
		listed.Bytes += row.Bytes
		listed.Sessions = append(listed.Sessions, row)
	}
	return listed
}

// countWaiting returns nil after a failure, which `status` explains. One stuck daemon must not hold up the list.
func countWaiting(ctx context.Context, s session.Session) *int {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	reply, err := owner.Do(ctx, s, owner.Request{Verb: owner.Changes, States: waitingStates})
	if err != nil {
		return nil
	}
	return new(len(reply.Changes))
}

func printFolders(out io.Writer, folders []listedFolder) error {
	if len(folders) == 0 {
		_, err := fmt.Fprintln(out, "No folder has been shared. `towline up` shares one.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FOLDER\tSESSION\tSTATE\tWAITING\tDISK\tHISTORY")
	var total int64
	anyMissing := false
	for _, folder := range folders {
		total += folder.Bytes
		anyMissing = anyMissing || folder.Missing
		history := diskSize(folder.HistoryBytes)
		for _, s := range folder.Sessions {
			state, waiting := s.State, "?"
			if folder.Missing {
				state += ", folder missing"
			}
			if s.Waiting != nil {
				waiting = fmt.Sprint(*s.Waiting)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
				safetext.Line(folder.Folder), s.Name, state, waiting, diskSize(s.Bytes), history)
			history = "(shared)"
		}
	}
	fmt.Fprintf(table, "\n%s in all. `towline gc` frees what can be made again.\n", diskSize(total))
	if anyMissing {
		fmt.Fprintln(table,
			"For a missing folder, run `towline adopt FOLDER` where it is now, or `towline forget FOLDER`.")
	}
	return table.Flush()
}

func diskSize(bytes int64) string { return units.BytesSize(float64(bytes)) }
