//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func adoptCommand() *cobra.Command {
	var dir string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "adopt [OLD-PATH]",
		Short: "Take over the sessions and history of a folder that has moved here",
		Long: "Run this in the folder's new place. Its pairings, waiting changes and history then follow it.\n" +
			"OLD-PATH, as `towline ls` shows it, is needed only if the folder is not recognised.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			here, err := session.Locate("", dir, "")
			if err != nil {
				return err
			}
			old, now, err := findAdopted(here.Folder, args)
			if err != nil {
				return err
			}
			if err := refuseServices(old.Siblings()); err != nil {
				return err
			}
			if err := old.MoveTo(now); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), map[string]string{"from": old.Folder, "folder": now})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(),
				"%s now has the sessions and history of %s. `towline up` resumes it.\n",
				safetext.Line(now), safetext.Line(old.Folder))
			return err
		},
	}
	cmd.Flags().StringVarP(&dir, "dir", "C", ".", "act as if started in this `folder`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// findAdopted returns a session of the folder's old path, and its path now.
func findAdopted(here string, args []string) (old session.Session, now string, err error) {
	old, now, recognised := session.FindMoved(here)
	if len(args) == 0 {
		if !recognised {
			err = errors.New("no state is known to be this folder's; " +
				"give its old path, which `towline ls` shows as missing")
		}
		return old, now, err
	}
	named, err := session.Locate("", args[0], "")
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return old, now, err
	case len(named.Names()) == 0:
		return old, now, fmt.Errorf("there is no state for %s; `towline ls` shows what there is", named.Folder)
	case named.InPlace():
		return old, now, fmt.Errorf("%s is still there, and keeps its state", named.Folder)
	case recognised && old.Folder == named.Folder:
		return old, now, nil
	}
	return named, here, nil
}

// explainMove replaces the error for a folder that was never shared, if it was under another path.
func explainMove(s session.Session, err error) error {
	if !errors.Is(err, session.ErrNeverShared) {
		return err
	}
	if advice := adviseOnMove(s.Folder); advice != "" {
		return fmt.Errorf("%s %w under this path. %s", s.Folder, session.ErrNeverShared, advice)
	}
	return err
}

// movedWarnings is for the start of a session, which may be about to leave its folder's old state behind.
func movedWarnings(s session.Session) []string {
	if len(s.Names()) > 0 {
		return nil
	}
	old, now, found := session.FindMoved(s.Folder)
	if !found || now != s.Folder {
		return nil
	}
	return []string{fmt.Sprintf("this folder was shared as %s, and starts afresh here; to go on with its pairing, "+
		"waiting changes and history, run `towline stop`, `towline forget` and `towline adopt`", old.Folder)}
}

// adviseOnMove returns what to do about a folder that has moved to dir, or "" if none seems to have.
func adviseOnMove(dir string) string {
	if old, now, found := session.FindMoved(dir); found {
		how := "`towline adopt` takes them over"
		for _, s := range old.Siblings() {
			if isRunning(s) {
				how = fmt.Sprintf("`towline stop %s` ends its daemon, and then `towline adopt` takes them over",
					old.Folder)
			}
		}
		return fmt.Sprintf("%s was moved from %s, which has its pairing, waiting changes and history; %s",
			now, old.Folder, how)
	}
	// A folder that was copied, as between filesystems, cannot be recognised.
	folders, _, _ := session.Folders()
	var missing []string
	for _, old := range slices.DeleteFunc(folders, session.Session.InPlace) {
		missing = append(missing, old.Folder)
	}
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("Run `towline up` to share it; or, if it was moved from %s, `towline adopt` with that path",
		some(missing, 3))
}
