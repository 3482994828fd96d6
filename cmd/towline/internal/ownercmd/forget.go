//go:build linux

package ownercmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// namedLosses is how many paths of each kind forget prints. Its JSON has them all.
const namedLosses = 20

// forgetting is what forget would drop, and its JSON.
type forgetting struct {
	Folder   string   `json:"folder"`
	Sessions []string `json:"sessions"`
	// History means that no session is left, so that the history goes too.
	History bool  `json:"history"`
	Bytes   int64 `json:"bytes"`
	// Waiting are the paths of the agent's changes that are not in the folder.
	Waiting []string `json:"waiting"`
	// OnlyCopies are the paths of the owner's versions that exist nowhere else.
	OnlyCopies []string `json:"only_copies"`
	// Unlisted says why there may be more of both.
	Unlisted  []string `json:"unlisted"`
	Forgotten bool     `json:"forgotten"`
}

func forgetCommand() *cobra.Command {
	var t target
	var yes bool
	cmd := t.addFlags(&cobra.Command{
		Use:   "forget [DIR]",
		Short: "Drop all that Towline keeps for a folder, after asking",
		Long: "Drops the folder's history and sessions, with their pairings, waiting changes, sandboxes and logs.\n" +
			"With --name it drops one session. It first names what exists nowhere else. The folder is not touched.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t.dir = folderArgument(args, t.dir)
			sessions, err := t.sessionsToForget(len(args) == 1)
			if err != nil {
				return err
			}
			// They stay locked while the owner thinks, so that what was named is all that goes.
			held, err := session.LockAll(sessions)
			if err != nil {
				return err
			}
			defer held.Close()
			f := surveyForgetting(sessions)
			if !t.json || !yes {
				f.print(t.talk(cmd))
			}
			if yes || confirm(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr(), "Forget it?") {
				err = f.carryOut(sessions)
			} else {
				err = errors.New("nothing was dropped; answer yes, or give --yes")
			}
			if t.json {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), f))
			}
			if f.Forgotten {
				fmt.Fprintf(cmd.OutOrStdout(), "Forgotten. Freed %s.\n", diskSize(f.Bytes))
			}
			return err
		},
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// talk returns where text for a person goes.
func (t *target) talk(cmd *cobra.Command) io.Writer {
	if t.json {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

func (t *target) sessionsToForget(named bool) ([]session.Session, error) {
	sessions, err := t.sessions()
	if err != nil {
		return nil, err
	}
	if exact, _ := session.Locate("", t.dir, ""); named && exact.Folder != sessions[0].Folder {
		return nil, fmt.Errorf("%s is only a part of the shared folder %s; name that one", t.dir, sessions[0].Folder)
	}
	return sessions, refuseServices(sessions)
}

// refuseServices fails if systemd would start one of the sessions again under the folder's path.
func refuseServices(sessions []session.Session) error {
	for _, s := range sessions {
		unit, err := unitPath(s.Folder, s.Name)
		if err != nil {
			return err
		}
		if _, err := os.Stat(unit); err == nil {
			return fmt.Errorf("a service shares %s; first run `towline service uninstall --name %s` with that folder",
				s.Folder, s.Name)
		}
	}
	return nil
}

func surveyForgetting(sessions []session.Session) *forgetting {
	folder := sessions[0]
	f := &forgetting{
		Folder: folder.Folder, History: len(sessions) == len(folder.Names()),
		Waiting: []string{}, OnlyCopies: []string{}, Unlisted: []string{},
	}
	if f.History {
		f.Bytes = session.DiskUse(folder.HistoryDir())
	}
	inPlace := folder.InPlace()
	if !inPlace {
		f.Unlisted = append(f.Unlisted, "the folder was moved, replaced or deleted; "+
			"`towline adopt` takes its state to where it is now")
	}
	if f.History && folder.HasOtherHistories() {
		f.Unlisted = append(f.Unlisted, "the state also has the history of another folder that had this path")
	}
	for _, s := range sessions {
		f.Sessions = append(f.Sessions, s.Name)
		f.Bytes += session.DiskUse(s.Path("."))
		if _, err := s.Policy(); !inPlace || errors.Is(err, fs.ErrNotExist) {
			continue // without a policy it has never started
		}
		if err := owner.WithWorkspace(s, f.addLosses); err != nil {
			f.Unlisted = append(f.Unlisted, fmt.Sprintf("session %s cannot be read: %v", s.Name, err))
		}
	}
	for _, paths := range []*[]string{&f.Waiting, &f.OnlyCopies} {
		for i, path := range *paths {
			(*paths)[i] = foldGitFiles(path)
		}
		slices.Sort(*paths)
		*paths = slices.Compact(*paths)
	}
	return f
}

// foldGitFiles names a repository once, since its files would crowd the owner's own out of the list.
func foldGitFiles(path string) string {
	if parent, _, inside := strings.Cut("/"+path, "/.git/"); inside {
		return strings.TrimPrefix(parent+"/.git", "/")
	}
	return path
}

func (f *forgetting) addLosses(workspace *fsguard.Workspace) error {
	changes, err := workspace.Owner().Changes()
	if err != nil {
		return err
	}
	for _, change := range changes {
		if change.State != fsguard.Conflict {
			f.Waiting = append(f.Waiting, change.Path)
		} else if f.History {
			f.OnlyCopies = append(f.OnlyCopies, change.Path)
		}
	}
	if !f.History {
		return nil
	}
	_, onlyCopies, err := workspace.HistoryHoldings()
	f.OnlyCopies = append(f.OnlyCopies, onlyCopies...)
	return err
}

func (f *forgetting) print(out io.Writer) {
	what := "the pairing, sandbox and log of session " + strings.Join(f.Sessions, ", ")
	if f.History {
		what += ", and the history for undo"
	}
	fmt.Fprintf(out, "For %s, this drops %s (%s).\n", safetext.Line(f.Folder), what, diskSize(f.Bytes))
	if len(f.Waiting) > 0 {
		fmt.Fprintf(out, "  Changes that never reached the folder (towline diff): %s\n", some(f.Waiting, namedLosses))
	}
	if len(f.OnlyCopies) > 0 {
		fmt.Fprintf(out, "  The only copies of your versions that the agent replaced or deleted (towline undo): %s\n",
			some(f.OnlyCopies, namedLosses))
	}
	for _, why := range f.Unlisted {
		fmt.Fprintf(out, "  There may be waiting changes and only copies that cannot be named: %s.\n",
			safetext.Line(why))
	}
	if len(f.Waiting)+len(f.OnlyCopies)+len(f.Unlisted) == 0 {
		fmt.Fprintln(out, "  No change waits, and none of it is the only copy of a file of yours.")
	}
}

func (f *forgetting) carryOut(sessions []session.Session) (err error) {
	folder := sessions[0]
	switch {
	case !f.History:
		err = folder.Remove()
	case len(folder.Names()) != len(sessions):
		err = errors.New("a new session has started on the folder meanwhile, so nothing was dropped")
	default:
		err = folder.RemoveFolder()
	}
	f.Forgotten = err == nil
	return err
}

// confirm asks a question, and takes anything but yes for no.
func confirm(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answers := make(chan string, 1)
	// A read cannot be interrupted. It ends with the program.
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(in, 1024)).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !isTerminal(in) || ctx.Err() != nil {
		fmt.Fprintln(out)
	}
	return answer == "y" || answer == "yes"
}
