//go:build linux

package ownercmd

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/text/safetext"
)

const followEvery = 100 * time.Millisecond

func logCommand() *cobra.Command {
	var t target
	var follow bool
	var since string
	cmd := t.addFlags(&cobra.Command{
		Use:   "log",
		Short: "Show the audit log of requests, decisions and commits",
		Long: "Show the audit log of requests, decisions and commits, the oldest first.\n" +
			"Long commands are cut and the polls of streams left out; --json has everything.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := t.session()
			if err != nil {
				return err
			}
			var from time.Time
			if since != "" {
				from, err = parseSince(since, time.Now())
				if err != nil {
					return err
				}
			}
			log := audit.NewReader(s.Path(audit.Dir))
			defer log.Close()
			out, colours := bufio.NewWriter(cmd.OutOrStdout()), paletteFor(cmd.OutOrStdout())
			defer out.Flush()
			for cmd.Context().Err() == nil {
				line, err := log.Next()
				if err == io.EOF {
					if err := out.Flush(); err != nil || !follow {
						return err
					}
					time.Sleep(followEvery)
					continue
				} else if err != nil {
					return err
				}
				var event daemon.Event
				err = json.Unmarshal(line, &event)
				if err != nil || event.Time.Before(from) {
					continue // a crash may have cut a line short
				}
				if t.json {
					fmt.Fprint(out, escapeJSON(string(line)))
				} else {
					printLogged(out, event, colours)
				}
			}
			return nil
		},
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on showing events as they happen")
	cmd.Flags().StringVar(&since, "since", "", "start at this `time`: 30m, 2h, 14:05 or 2026-01-31T14:05")
	return cmd
}

func printLogged(out io.Writer, event daemon.Event, colours palette) {
	line := describeEvent(event, colours)
	// The terminal of `up` has only a secret's first use for each host. Here the owner looks for all.
	if line == "" || event.Minor() && event.Kind != daemon.EventSecret {
		return
	}
	if event.Commit != "" {
		line = strings.TrimRight(line, " ") + colours.paint(faint, " (commit "+safetext.Line(event.Commit)+")")
	}
	fmt.Fprintln(out, colours.paint(faint, event.Time.Local().Format(time.DateTime)), line)
}
