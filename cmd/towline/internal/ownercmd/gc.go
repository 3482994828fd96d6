//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// collection is one run of gc, and its JSON.
type collection struct {
	DryRun bool `json:"dry_run"`
	// Bytes is the sum of the parts'.
	Bytes int64       `json:"bytes"`
	Parts []freedPart `json:"parts"`
	// Running names the sessions that were left alone.
	Running []sessionName `json:"running"`

	// out hears of each part before it is freed.
	out io.Writer
}

type freedPart struct {
	// The name is empty for the folder's history.
	sessionName
	What  string `json:"what"`
	Bytes int64  `json:"bytes"`
}

func gcCommand() *cobra.Command {
	c := collection{Parts: []freedPart{}, Running: []sessionName{}}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "gc [DIR]",
		Short: "Free the disk that can be filled again: caches, /tmp and old build output",
		Long: "Frees what can be made again, for DIR or else every folder, and names each part first.\n" +
			"It never takes changes that wait or the only copy of a file of yours, and leaves running sessions alone.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			folders, _, err := session.Folders()
			if len(args) == 1 {
				folders = make([]session.Session, 1)
				folders[0], err = session.FindFolder(args[0], "")
				err = explainMove(folders[0], err)
			}
			if err != nil {
				return err
			}
			c.out = cmd.OutOrStdout()
			if asJSON {
				c.out = io.Discard
			}
			for _, folder := range folders {
				err = errors.Join(err, c.collectFolder(folder))
			}
			if asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), c))
			}
			c.printSum()
			return err
		},
	}
	cmd.Flags().BoolVarP(&c.DryRun, "dry-run", "n", false, "only say what would be freed")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *collection) collectFolder(folder session.Session) (err error) {
	siblings := folder.Siblings()
	// Opening the history could upgrade it under a daemon of an older release.
	historyToDo := folder.InPlace() && !slices.ContainsFunc(siblings, isRunning)
	for _, s := range siblings {
		_, policyErr := s.Policy()
		withHistory := historyToDo && policyErr == nil
		historyToDo = historyToDo && !withHistory
		if failure := c.collectSession(s, withHistory); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s, session %s: %w", s.Folder, s.Name, failure))
		}
	}
	return err
}

func isRunning(s session.Session) bool {
	_, running := owner.Process(s)
	return running
}

func (c *collection) collectSession(s session.Session, withHistory bool) error {
	lock, err := s.Lock()
	if errors.Is(err, session.ErrRunning) {
		c.Running = append(c.Running, sessionName{s.Folder, s.Name})
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	spares, err := s.Spares()
	if err != nil {
		return err
	}
	for _, spare := range spares {
		part := freedPart{sessionName{s.Folder, s.Name}, spare.What, spare.Bytes}
		if err := c.free(part, func() error { return s.Drop(spare) }); err != nil {
			return err
		}
	}
	if !withHistory {
		return nil
	}
	return owner.WithWorkspace(s, func(workspace *fsguard.Workspace) error {
		bytes, _, err := workspace.HistoryHoldings()
		if err != nil || bytes == 0 {
			return err
		}
		part := freedPart{sessionName{Folder: s.Folder}, "old dependencies and build output, kept for undo", bytes}
		return c.free(part, workspace.DropSpareHistory)
	})
}

func (c *collection) free(part freedPart, drop func() error) error {
	if len(c.Parts) == 0 || c.Parts[len(c.Parts)-1].Folder != part.Folder {
		fmt.Fprintln(c.out, safetext.Line(part.Folder))
	}
	what := part.What
	if part.Name != "" && part.Name != session.DefaultName {
		what += " (session " + part.Name + ")"
	}
	fmt.Fprintf(c.out, "  %9s  %s\n", diskSize(part.Bytes), what)
	if !c.DryRun {
		if err := drop(); err != nil {
			return err
		}
	}
	c.Parts = append(c.Parts, part)
	c.Bytes += part.Bytes
	return nil
}

func (c *collection) printSum() {
	for _, s := range c.Running {
		fmt.Fprintf(c.out, "%s (session %s) is running, and was left alone; `towline stop` ends it.\n",
			safetext.Line(s.Folder), s.Name)
	}
	switch {
	case c.Bytes == 0:
		fmt.Fprintln(c.out, "There is nothing to free. `towline forget` drops all of a folder's state.")
	case c.DryRun:
		fmt.Fprintf(c.out, "`towline gc` would free %s.\n", diskSize(c.Bytes))
	default:
		fmt.Fprintf(c.out, "Freed %s. Waiting changes and the only copies of your files were kept.\n",
			diskSize(c.Bytes))
	}
}
